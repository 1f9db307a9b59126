runtime_tests = executable(
  'runtime-tests',
  'channel_test.cpp',
  'connect_test.cpp',
  'driver_test.cpp',
  'machine_test.cpp',
  'socket_test.cpp',
  'task_test.cpp',
  'unix_socket_test.cpp',
  # driver_test.cpp stands in for older kernels, and counts allocations.
  link_args: ['-Wl,--wrap=io_uring_queue_init_params', '-Wl,--wrap=_Znwm'],
  dependencies: [test_dep, runtime_dep],
)

# What these test depends on the code that the compiler makes of a coroutine, so they run twice.
foreach level : ['0', '2']
  test(
    'coroutines-O' + level,
    executable(
      'coroutine-tests-O' + level,
      'coroutine_test.cpp',
      cpp_args: ['-O' + level],
      dependencies: [test_dep, runtime_dep],
    ),
  )
endforeach

foreach name, run : {
  'runtime': {'args': ['~[threaded]~[.]'], 'suite': []},
  'runtime-threads': {'args': ['[threaded]'], 'suite': ['threaded']},
}
  test(name, runtime_tests, args: run['args'], suite: run['suite'], timeout: 120)
  test(
    name + '-epoll',
    without_io_uring,
    args: [runtime_tests, run['args']],
    env: {'PERDURE_IO': ''},
    suite: run['suite'],
    timeout: 120,
  )
endforeach
