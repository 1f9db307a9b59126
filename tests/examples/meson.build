example_paths = {
  'BANK': bank_example.full_path(),
  'BUILD_DIR': meson.project_build_root(),
  'DEMO': wordcount_demo,
  'DEPOSIT': deposit_example.full_path(),
  'PROJECTION': projection_example.full_path(),
  'SAGA': saga_example.full_path(),
  'WITHOUT_IO_URING': without_io_uring.full_path(),
  'WORDCOUNT': wordcount_example.full_path(),
}
example_args = []
foreach name, path : example_paths
  example_args += '-D@0@="@1@"'.format(name, path)
endforeach

test(
  'examples',
  executable(
    'examples_test',
    'programs_test.cpp',
    'saga_test.cpp',
    'wordcount_test.cpp',
    cpp_args: example_args,
    include_directories: include_directories('../../examples'),
    dependencies: [test_dep, perdure_dep, postgres_server_dep],
  ),
  depends: [bank_example, deposit_example, projection_example, saga_example, without_io_uring, wordcount_example],
  timeout: 300,
)

test('shop', find_program('shop_test.py'), args: [shop_example, payments_example], timeout: 300)
