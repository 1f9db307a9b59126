test(
  'workflow',
  executable(
    'workflow_test',
    'faults_test.cpp',
    'rig.cpp',
    'steps_test.cpp',
    dependencies: [test_dep, perdure_dep, postgres_server_dep],
  ),
  timeout: 300,
)
