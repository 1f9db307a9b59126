bank_example = executable('bank', 'bank.cpp', dependencies: perdure_dep)
