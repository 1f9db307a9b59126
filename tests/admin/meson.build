if not (with_http and cctz_dep.found())
  subdir_done()
endif

test(
  'admin',
  executable(
    'admin_test',
    'access_test.cpp',
    'api_test.cpp',
    'at_rest_test.cpp',
    'backup_test.cpp',
    'command_test.cpp',
    'served.cpp',
    'stored_rig.cpp',
    'stored_test.cpp',
    cpp_args: http_tool_args + [
      '-DFIXTURES="@0@"'.format(meson.current_source_dir() / '../releases'),
      '-DPERDURE_COMMAND="@0@"'.format(perdure_command.full_path()),
    ],
    dependencies: [test_dep, conformance_dep, perdure_dep, postgres_server_dep],
  ),
  depends: perdure_command,
  suite: 'networked',
  timeout: 300,
)
