testkit_deps = [simstore_dep, system_dep]
testkit_lib = static_library(
  'perdure-testkit',
  files(
    'detail/sim_clock.cpp',
    'detail/sim_faults.cpp',
    'detail/sim_host.cpp',
    'detail/sim_network.cpp',
    'detail/sim_node.cpp',
    'detail/sim_trace.cpp',
    'detail/sim_world.cpp',
    'simulation.cpp',
  ),
  dependencies: testkit_deps,
  kwargs: module_options,
)
testkit_dep = declare_dependency(link_with: testkit_lib, dependencies: testkit_deps)
modules += testkit_lib

conformance_lib = static_library(
  'perdure-conformance',
  files(
    'detail/journal_conformance.cpp',
    'detail/journal_conformance_indexes.cpp',
    'detail/journal_conformance_lineage.cpp',
    'detail/journal_conformance_records.cpp',
    'detail/journal_conformance_snapshots.cpp',
    'detail/journal_probe.cpp',
  ),
  dependencies: journal_dep,
)
conformance_dep = declare_dependency(link_with: conformance_lib, dependencies: journal_dep)
modules += conformance_lib
