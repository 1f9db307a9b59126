projection_deps = [system_dep, fmt_dep]
projection_lib = static_library(
  'perdure-projection',
  files(
    'detail/follower.cpp',
    'detail/projector.cpp',
    'detail/projector_commands.cpp',
    'detail/projector_saving.cpp',
    'detail/sink.cpp',
    'postgres.cpp',
    'projection.cpp',
    'status.cpp',
  ),
  files(libpq_dep.found() ? 'detail/postgres_sink.cpp' : 'detail/no_postgres.cpp'),
  dependencies: projection_deps,
  kwargs: module_options,
)
projection_dep = declare_dependency(link_with: projection_lib, dependencies: projection_deps)
modules += projection_lib
