system_tests = executable(
  'system-tests',
  'allocation_test.cpp',
  'callables_test.cpp',
  'inspecting_test.cpp',
  'signals_test.cpp',
  'system_test.cpp',
  # allocation_test.cpp counts the calls of operator new.
  link_args: ['-Wl,--wrap=_Znwm'],
  dependencies: [test_dep, perdure_dep],
)
test('system', system_tests, suite: 'threaded', timeout: 120)
test(
  'system-epoll',
  without_io_uring,
  args: [system_tests],
  env: {'PERDURE_IO': ''},
  suite: 'threaded',
  timeout: 120,
)
