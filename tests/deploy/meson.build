test(
  'deploy',
  executable(
    'deploy_test',
    'check_test.cpp',
    dependencies: [test_dep, perdure_dep, postgres_server_dep],
  ),
  timeout: 300,
)
