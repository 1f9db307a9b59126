# Leases and routing also run in tests/simulation.
if not is_variable('postgres_server_args')
  subdir_done()
endif

bank_node = executable(
  'bank-node',
  'bank_node.cpp',
  cpp_args: '-O0',
  include_directories: include_directories('..'),
  dependencies: perdure_dep,
)
test(
  'cluster',
  executable(
    'cluster_test',
    'failover_test.cpp',
    'operations_test.cpp',
    cpp_args: '-DBANK_NODE="@0@"'.format(bank_node.full_path()),
    dependencies: [test_dep, perdure_dep, postgres_server_dep],
  ),
  depends: bank_node,
  suite: 'networked',
  timeout: 300,
)
