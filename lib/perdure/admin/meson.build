if with_http and cctz_dep.found()
  admin_deps = [http_dep, projection_dep, queue_dep, schedule_dep]
  admin_sources = files(
    'detail/access_files.cpp',
    'detail/acting.cpp',
    'detail/actions.cpp',
    'detail/actor_views.cpp',
    'detail/audit_log.cpp',
    'detail/backup.cpp',
    'detail/catalog.cpp',
    'detail/choosing.cpp',
    'detail/gate.cpp',
    'detail/overview.cpp',
    'detail/prometheus.cpp',
    'detail/query.cpp',
    'detail/routes.cpp',
    'detail/sampler.cpp',
    'detail/search.cpp',
    'detail/start.cpp',
    'detail/stored_actor.cpp',
    'detail/stored_events.cpp',
    'detail/stored_library.cpp',
    'detail/stored_lists.cpp',
    'detail/stored_run.cpp',
    'detail/stored_stuck.cpp',
    'detail/stored_values.cpp',
    'detail/stuck_work.cpp',
    'detail/unhosted_work.cpp',
    'detail/verbs.cpp',
    'detail/workflow_views.cpp',
  )
  admin_sources += custom_target(
    input: console_files,
    output: 'console_files.cpp',
    command: [find_program('embed_files.py'), '@OUTPUT@', '@INPUT@'],
  )
else
  admin_deps = [system_dep]
  admin_sources = files('detail/no_admin.cpp')
endif
admin_lib = static_library(
  'perdure-admin',
  admin_sources,
  cpp_args: quiet_fmt + quick_to_build + ['-DPERDURE_RELEASE="@0@"'.format(meson.project_version())],
  dependencies: admin_deps,
  kwargs: module_options,
)
admin_dep = declare_dependency(link_with: admin_lib, dependencies: admin_deps)
modules += admin_lib
