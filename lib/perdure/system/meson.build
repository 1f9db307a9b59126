system_deps = [persistence_dep, remote_dep]
system_lib = static_library(
  'perdure-system',
  files(
    'detail/cluster/cluster.cpp',
    'detail/cluster/dispatcher.cpp',
    'detail/cluster/hop.cpp',
    'detail/cluster/keeper.cpp',
    'detail/cluster/plan.cpp',
    'detail/directory.cpp',
    'detail/flag.cpp',
    'detail/host.cpp',
    'detail/launch.cpp',
    'detail/network.cpp',
    'detail/node.cpp',
    'metrics.cpp',
    'run.cpp',
    'system.cpp',
  ),
  dependencies: system_deps,
)
system_dep = declare_dependency(link_with: system_lib, dependencies: system_deps)
modules += system_lib
