if not (with_http and cctz_dep.found())
  subdir_done()
endif

test(
  'admin',
  executable(
    'admin_test',
    'at_rest_test.cpp',
    'backup_test.cpp',
    'stored_rig.cpp',
    'stored_test.cpp',
    cpp_args: '-DFIXTURES="@0@"'.format(meson.current_source_dir() / '../releases'),
    dependencies: [test_dep, conformance_dep, perdure_dep, postgres_server_dep],
  ),
  suite: 'networked',
  timeout: 300,
)
