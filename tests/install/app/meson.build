project('bank', 'cpp', default_options: ['cpp_std=c++20'])

perdure = dependency('perdure')
executable('bank', 'bank.cpp', dependencies: perdure)
executable('shop', 'shop.cpp', dependencies: perdure)
