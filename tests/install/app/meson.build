project('bank', 'cpp', default_options: ['cpp_std=c++20'])

executable('bank', 'bank.cpp', dependencies: dependency('perdure'))
