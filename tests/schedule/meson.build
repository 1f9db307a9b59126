test(
  'schedule',
  executable(
    'schedule_test',
    'schedule_test.cpp',
    'timing_test.cpp',
    dependencies: [test_dep, perdure_dep],
  ),
  timeout: 300,
)
