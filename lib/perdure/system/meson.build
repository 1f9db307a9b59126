system_deps = [persistence_dep, remote_dep]
system_lib = static_library(
  'perdure-system',
  files(
    'check.cpp',
    'check_flag.cpp',
    'detail/at_rest.cpp',
    'detail/check/actor_checker.cpp',
    'detail/check/check_context.cpp',
    'detail/cluster/cluster.cpp',
    'detail/cluster/lease_manager.cpp',
    'detail/cluster/partition_router.cpp',
    'detail/cluster/plan.cpp',
    'detail/cluster/relay_envelope.cpp',
    'detail/entity_directory.cpp',
    'detail/flag.cpp',
    'detail/held_deliveries.cpp',
    'detail/inspection/views.cpp',
    'detail/launch.cpp',
    'detail/memory_budget.cpp',
    'detail/network.cpp',
    'detail/node.cpp',
    'detail/node_runner.cpp',
    'metrics.cpp',
    'run.cpp',
    'system.cpp',
    'system_readers.cpp',
  ),
  dependencies: system_deps,
  kwargs: module_options,
)
system_dep = declare_dependency(link_with: system_lib, dependencies: system_deps)
modules += system_lib
