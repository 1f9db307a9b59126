test(
  'lineage',
  executable(
    'lineage_test',
    'generations_test.cpp',
    'migration_test.cpp',
    'offsets_test.cpp',
    'privacy_test.cpp',
    cpp_args: [
      '-DFIXTURES="@0@"'.format(meson.current_source_dir() / '..' / 'releases'),
      '-DPERDURE_COMMAND="@0@"'.format(perdure_command.full_path()),
    ],
    dependencies: [test_dep, perdure_dep, conformance_dep, nlohmann_dep, postgres_server_dep],
  ),
  depends: perdure_command,
  timeout: 300,
)
