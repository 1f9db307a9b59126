test(
  'releases',
  executable(
    'releases-test',
    'additions.cpp',
    'store_test.cpp',
    cpp_args: [
      '-DFIXTURES="@0@"'.format(meson.current_source_dir()),
      '-DPERDURE_COMMAND="@0@"'.format(perdure_command.full_path()),
    ],
    dependencies: [test_dep, perdure_dep, postgres_server_dep],
  ),
  depends: perdure_command,
  timeout: 120,
)
