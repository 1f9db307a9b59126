test(
  'testkit',
  executable(
    'testkit_test',
    'world_test.cpp',
    dependencies: [test_dep, testkit_dep],
  ),
)
