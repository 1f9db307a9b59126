shop_example = executable('shop', 'shop.cpp', dependencies: perdure_dep)
payments_example = executable('payments', 'payments.cpp', dependencies: perdure_dep)
