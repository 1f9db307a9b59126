order_node = executable('order-node', 'order_node.cpp', cpp_args: '-O0', dependencies: perdure_dep)
test(
  'deploy',
  executable(
    'deploy_test',
    'check_test.cpp',
    'processes_test.cpp',
    cpp_args: '-DORDER_NODE="@0@"'.format(order_node.full_path()),
    dependencies: [test_dep, perdure_dep, postgres_server_dep],
  ),
  depends: order_node,
  timeout: 300,
)
