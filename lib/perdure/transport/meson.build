openssl_dep = dependency('openssl', version: '>=3', required: get_option('tls'))
# For the tests and the benchmarks.
make_certificates = meson.project_source_root() / 'examples/make-certificates'

transport_deps = [runtime_dep, openssl_dep]
transport_lib = static_library(
  'perdure-transport',
  files(
    'detail/plain_stream.cpp',
    'detail/trusted_users.cpp',
    openssl_dep.found() ? 'detail/tls_stream.cpp' : 'detail/no_tls.cpp',
  ),
  dependencies: transport_deps,
  kwargs: module_options,
)
transport_dep = declare_dependency(link_with: transport_lib, dependencies: transport_deps)
modules += transport_lib
