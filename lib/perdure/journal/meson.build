journal_deps = [runtime_dep, lmdb_dep]
journal_lib = static_library(
  'perdure-journal',
  files(
    'detail/leases.cpp',
    'detail/write_batch.cpp',
  ),
  dependencies: journal_deps,
)
journal_dep = declare_dependency(link_with: journal_lib, dependencies: journal_deps)
modules += journal_lib
