openssl_dep = dependency('openssl', version: '>=3', required: get_option('tls'))
# For the tests and the benchmarks.
make_certificates = meson.project_source_root() / 'examples/make-certificates'

remote_deps = [actor_dep, xxhash_dep, openssl_dep]
remote_lib = static_library(
  'perdure-remote',
  files(
    'detail/connection.cpp',
    'detail/frame.cpp',
    'detail/hello.cpp',
    'detail/inbound.cpp',
    'detail/items.cpp',
    'detail/mesh.cpp',
    'detail/outbound.cpp',
    'detail/peer_stores.cpp',
    'detail/plain_stream.cpp',
    'detail/remoting.cpp',
    'detail/trusted_users.cpp',
    openssl_dep.found() ? 'detail/tls_stream.cpp' : 'detail/no_tls.cpp',
  ),
  dependencies: remote_deps,
)
remote_dep = declare_dependency(link_with: remote_lib, dependencies: remote_deps)
modules += remote_lib
