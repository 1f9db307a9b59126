subdir('postgres')

journal_deps = [runtime_dep, lmdb_dep, libpq_dep]
journal_lib = static_library(
  'perdure-journal',
  files(
    'detail/leases.cpp',
    'detail/open_journal.cpp',
    'detail/watchers.cpp',
    'detail/write_batch.cpp',
  ),
  postgres_sources,
  dependencies: journal_deps,
)
journal_dep = declare_dependency(link_with: journal_lib, dependencies: journal_deps)
modules += journal_lib

# Apart from the rest of the test kit, so that the journal's own tests can use it.
simstore_lib = static_library(
  'perdure-simstore',
  files('../testkit/detail/sim_store.cpp'),
  dependencies: journal_dep,
)
simstore_dep = declare_dependency(link_with: simstore_lib, dependencies: journal_dep)
modules += simstore_lib
