core_deps = [base_dep, fmt_dep, xxhash_dep]
core_lib = static_library(
  'perdure-core',
  files(
    'detail/codec.cpp',
    'detail/compatibility.cpp',
    'detail/enum_map.cpp',
    'detail/hidden_members.cpp',
    'detail/inspect.cpp',
    'detail/logger.cpp',
    'detail/probe.cpp',
    'detail/schema.cpp',
    'detail/text.cpp',
    'detail/transcode.cpp',
    'detail/type.cpp',
    'detail/wire.cpp',
    'result.cpp',
  ),
  dependencies: core_deps,
  kwargs: module_options,
)
core_dep = declare_dependency(link_with: core_lib, dependencies: core_deps)
modules += core_lib
