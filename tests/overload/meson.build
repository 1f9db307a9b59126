test(
  'overload',
  executable(
    'overload_test',
    'budget_test.cpp',
    'shedding_test.cpp',
    'sizing_test.cpp',
    dependencies: [test_dep, perdure_dep],
  ),
  timeout: 120,
)
