# Compiled and never run. check.py sees to it that the manual's code is here, or in another source.
manual_lib = static_library(
  'manual',
  'actors_page.cpp',
  'console_page.cpp',
  'delivery_page.cpp',
  'idempotency_page.cpp',
  'http_page.cpp',
  'other_pages.cpp',
  'projections_page.cpp',
  'retention_page.cpp',
  'runtime_page.cpp',
  'schedules_page.cpp',
  'server_page.cpp',
  'workflows_page.cpp',
  dependencies: test_dep,
)
test('manual', find_program('check.py'), args: meson.project_source_root(), suite: 'compile')

test(
  'tutorial',
  executable(
    'tutorial-test',
    'tutorial_test.cpp',
    cpp_args: [
      '-DSHOP="@0@"'.format(tutorial_programs[0].full_path()),
      '-DWAREHOUSE="@0@"'.format(tutorial_programs[1].full_path()),
    ],
    dependencies: [test_dep, core_dep],
  ),
  depends: tutorial_programs,
  timeout: 120,
)
