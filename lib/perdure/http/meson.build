http_deps = [workflow_dep, json_dep, fmt_dep, xxhash_dep]
http_lib = static_library(
  'perdure-http',
  files(
    'client.cpp',
    'detail/client_connection.cpp',
    'detail/connection.cpp',
    'detail/exposed.cpp',
    'detail/exposed_runs.cpp',
    'detail/guards.cpp',
    'detail/json_body.cpp',
    'detail/openapi.cpp',
    'detail/output.cpp',
    'detail/request_metrics.cpp',
    'detail/route_table.cpp',
    'detail/service.cpp',
    'detail/syntax.cpp',
    'detail/url.cpp',
    'detail/wire.cpp',
    'request.cpp',
    'response.cpp',
    'routes.cpp',
    'server.cpp',
  ),
  cpp_args: quiet_fmt,
  dependencies: http_deps,
  kwargs: module_options,
)
http_dep = declare_dependency(link_with: http_lib, dependencies: http_deps)
modules += http_lib
