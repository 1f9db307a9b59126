core_deps = [base_dep, fmt_dep, xxhash_dep]
core_lib = static_library(
  'perdure-core',
  files(
    'detail/logger.cpp',
    'detail/text.cpp',
    'result.cpp',
  ),
  dependencies: core_deps,
)
core_dep = declare_dependency(link_with: core_lib, dependencies: core_deps)
modules += core_lib
