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
    'remoting_test.cpp',
    'transport_test.cpp',
    cpp_args: remote_test_args,
    dependencies: [test_dep, perdure_dep],
  ),
  suite: 'threaded',
  timeout: 300,
)
