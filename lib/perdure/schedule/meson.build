schedule_deps = [workflow_dep, fmt_dep, cctz_dep]
schedule_lib = static_library(
  'perdure-schedule',
  files(
    'detail/calendar.cpp',
    'detail/clock_watcher.cpp',
    'detail/cron.cpp',
    'detail/cron_parser.cpp',
    'detail/fired_times.cpp',
    'detail/plan.cpp',
    'detail/run_id.cpp',
    'detail/schedule_actor.cpp',
    'detail/stored_schedule.cpp',
    'schedule.cpp',
    'timing.cpp',
  ),
  dependencies: schedule_deps,
  kwargs: module_options,
)
schedule_dep = declare_dependency(link_with: schedule_lib, dependencies: schedule_deps)
modules += schedule_lib
