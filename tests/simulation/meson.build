# A workload registers itself, so nothing refers to its file: hence link_whole.
workloads_lib = static_library(
  'workloads',
  'bank.cpp',
  'director.cpp',
  'handler_oracle.cpp',
  'handlers.cpp',
  'history.cpp',
  'keys.cpp',
  'mail.cpp',
  'overload.cpp',
  'projections.cpp',
  'queries.cpp',
  'queue.cpp',
  'restores.cpp',
  'retention.cpp',
  'routes.cpp',
  'shared_store.cpp',
  'streams.cpp',
  'timers.cpp',
  'upgrades.cpp',
  'workflow_interpreter.cpp',
  'workflow_oracle.cpp',
  'workflow_program.cpp',
  'workflows.cpp',
  'workload.cpp',
  include_directories: include_directories('..'),
  dependencies: [perdure_dep, fmt_dep],
  cpp_args: get_option('b_sanitize') == 'none' ? quick_to_build : test_args,
)
workloads_dep = declare_dependency(
  link_whole: workloads_lib,
  include_directories: include_directories('..'),
  dependencies: [perdure_dep, fmt_dep],
)

test(
  'simulation',
  executable(
    'simulation_test',
    'cluster_test.cpp',
    'inspection_test.cpp',
    'own_name_test.cpp',
    'regressions_test.cpp',
    'stuck_deliveries_test.cpp',
    'workloads_test.cpp',
    cpp_args: '-DPERDURE_SANITIZED=@0@'.format(get_option('b_sanitize') != 'none'),
    dependencies: [test_dep, workloads_dep],
  ),
  priority: 1,
  timeout: 300,
)

executable(
  'soak',
  'soak.cpp',
  cpp_args: '-O0',
  dependencies: [workloads_dep, dependency('CLI11')],
  build_by_default: false,
)
