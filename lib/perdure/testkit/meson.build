testkit_deps = [journal_dep, workflow_dep]
testkit_lib = static_library(
  'perdure-testkit',
  files(
    'crash_trial.cpp',
    'detail/sim_clock.cpp',
    'detail/sim_faults.cpp',
    'detail/sim_file.cpp',
    'detail/sim_machine.cpp',
    'detail/sim_network.cpp',
    'detail/sim_node.cpp',
    'detail/sim_store.cpp',
    'detail/sim_trace.cpp',
    'detail/sim_world.cpp',
    'simulation.cpp',
  ),
  dependencies: testkit_deps,
  kwargs: module_options,
)
testkit_dep = declare_dependency(link_with: testkit_lib, dependencies: testkit_deps)
modules += testkit_lib
