test(
  'idempotency',
  executable(
    'idempotency_test',
    'handling_test.cpp',
    'keeping_test.cpp',
    cpp_args: '-DPERDURE_COMMAND="@0@"'.format(perdure_command.full_path()),
    dependencies: [test_dep, perdure_dep, conformance_dep, nlohmann_dep, postgres_server_dep],
  ),
  depends: perdure_command,
  timeout: 300,
)
