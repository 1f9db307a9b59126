remote_deps = [actor_dep, xxhash_dep, transport_dep]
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
    'detail/remoting.cpp',
  ),
  dependencies: remote_deps,
  kwargs: module_options,
)
remote_dep = declare_dependency(link_with: remote_lib, dependencies: remote_deps)
modules += remote_lib
