remote_test_args = [
  '-DPERDURE_MAKE_CERTIFICATES="@0@"'.format(
    meson.project_source_root() / 'examples/make-certificates',
  ),
]
if openssl_dep.found()
  remote_test_args += '-DPERDURE_HAS_TLS'
endif

test(
  'remote',
  executable(
    'remote-test',
    'transport_test.cpp',
    cpp_args: remote_test_args,
    dependencies: [test_dep, remote_dep, testkit_dep],
  ),
  timeout: 300,
)
