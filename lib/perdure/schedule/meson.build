# Debian ships this library with no pkg-config file, built with these settings.
date_dep = declare_dependency(
  compile_args: ['-DUSE_OS_TZDB=1', '-DONLY_C_LOCALE=1'],
  dependencies: cpp.find_library('date-tz', has_headers: 'date/tz.h'),
)
schedule_deps = [workflow_dep, fmt_dep, date_dep]
schedule_lib = static_library(
  'perdure-schedule',
  files(
    'detail/calendar.cpp',
    'detail/cron.cpp',
    'detail/cron_parser.cpp',
    'detail/plan.cpp',
    'detail/run_id.cpp',
    'detail/schedule_actor.cpp',
    'schedule.cpp',
    'timing.cpp',
  ),
  # g++ 12 raises a false alarm inside date's parser.
  cpp_args: cpp.get_id() == 'gcc' ? ['-Wno-maybe-uninitialized'] : [],
  dependencies: schedule_deps,
  kwargs: module_options,
)
modules += schedule_lib
