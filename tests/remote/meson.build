remote_test_args = []
foreach name, path : {
  'AT_LEAST_ONCE': at_least_once_example.full_path(),
  'EXACTLY_ONCE': exactly_once_example.full_path(),
  'MAKE_CERTIFICATES': make_certificates,
  'RECORDINGS': meson.current_source_dir(),
}
  remote_test_args += '-DPERDURE_@0@="@1@"'.format(name, path)
endforeach
if openssl_dep.found()
  remote_test_args += '-DPERDURE_HAS_TLS'
endif

test(
  'remote',
  executable(
    'remote-test',
    'examples_test.cpp',
    'protocol_test.cpp',
    'relay_test.cpp',
    'remoting_test.cpp',
    'transport_test.cpp',
    'trust_test.cpp',
    cpp_args: remote_test_args,
    dependencies: [test_dep, perdure_dep],
  ),
  depends: [at_least_once_example, exactly_once_example],
  suite: 'networked',
  timeout: 300,
)
