test(
  'queue',
  executable('queue-test', 'state_test.cpp', dependencies: [test_dep, queue_dep]),
  timeout: 300,
)
