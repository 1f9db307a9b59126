subdir('at_least_once')
subdir('bank')
subdir('exactly_once')
subdir('projection')
subdir('saga')
subdir('shop')
subdir('tutorial')
subdir('wordcount')

# tests/install checks that these would link against the shared library.
example_programs = [
  at_least_once_example,
  bank_example,
  deposit_example,
  exactly_once_example,
  payments_example,
  projection_example,
  saga_example,
  shop_example,
  wordcount_example,
] + tutorial_programs
