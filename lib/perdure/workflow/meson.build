workflow_deps = [system_dep, fmt_dep, xxhash_dep]
workflow_lib = static_library(
  'perdure-workflow',
  files(
    'detail/awaiters.cpp',
    'detail/execution.cpp',
    'detail/execution_changes.cpp',
    'detail/execution_groups.cpp',
    'detail/execution_strands.cpp',
    'detail/history.cpp',
    'detail/host.cpp',
    'detail/keys.cpp',
    'detail/run_actor.cpp',
    'detail/run_actor_rounds.cpp',
    'detail/run_actor_steps.cpp',
    'detail/status.cpp',
    'run_ref.cpp',
    'run_status.cpp',
  ),
  dependencies: workflow_deps,
  kwargs: module_options,
)
workflow_dep = declare_dependency(link_with: workflow_lib, dependencies: workflow_deps)
modules += workflow_lib
