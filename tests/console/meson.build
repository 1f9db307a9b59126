# Chromium drives the console of real processes. Sanitizers would only make that slow.
if get_option('b_sanitize') == 'none'
  troubles = executable('troubles', 'troubles.cpp', cpp_args: '-O0', dependencies: perdure_dep)
  test(
    'console',
    find_program('../../lib/console/test/run.js'),
    args: ['all', meson.project_build_root()],
    depends: [troubles, perdure_command, shop_example, payments_example],
    suite: 'browser',
    is_parallel: false,
    timeout: 300,
  )
endif
