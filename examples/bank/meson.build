bank_example = executable('bank', 'bank.cpp', dependencies: perdure_dep)
deposit_example = executable('deposit', 'deposit.cpp', dependencies: perdure_dep)
