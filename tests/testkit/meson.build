test(
  'testkit',
  executable(
    'testkit_test',
    'backup_test.cpp',
    'network_test.cpp',
    'simulation_test.cpp',
    'world_test.cpp',
    dependencies: [test_dep, testkit_dep],
  ),
)
