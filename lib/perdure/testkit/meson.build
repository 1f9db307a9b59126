testkit_deps = [simstore_dep]
testkit_lib = static_library(
  'perdure-testkit',
  files(
    'detail/sim_clock.cpp',
    'detail/sim_host.cpp',
    'detail/sim_network.cpp',
    'detail/sim_trace.cpp',
    'detail/sim_world.cpp',
  ),
  dependencies: testkit_deps,
)
testkit_dep = declare_dependency(link_with: testkit_lib, dependencies: testkit_deps)
modules += testkit_lib
