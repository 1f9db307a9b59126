test(
  'projection',
  executable(
    'projection_test',
    'postgres_test.cpp',
    'projection_test.cpp',
    dependencies: [test_dep, perdure_dep, postgres_server_dep],
  ),
  timeout: 300,
)
