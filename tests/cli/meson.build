test(
  'cli',
  executable(
    'cli_test',
    'archive_test.cpp',
    'erasure_test.cpp',
    'journal_test.cpp',
    cpp_args: '-DPERDURE_COMMAND="@0@"'.format(perdure_command.full_path()),
    dependencies: [test_dep, conformance_dep, system_dep, nlohmann_dep, postgres_server_dep],
  ),
  depends: perdure_command,
  timeout: 300,
)
