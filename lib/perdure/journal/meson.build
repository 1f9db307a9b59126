subdir('detail/postgres')

journal_deps = [runtime_dep, lmdb_dep, libpq_dep]
journal_lib = static_library(
  'perdure-journal',
  files(
    'detail/archive_checker.cpp',
    'detail/archive_file.cpp',
    'detail/block_journal.cpp',
    'detail/blocks/backup.cpp',
    'detail/blocks/block.cpp',
    'detail/blocks/branches.cpp',
    'detail/blocks/bytes.cpp',
    'detail/blocks/chains.cpp',
    'detail/blocks/checkpoints.cpp',
    'detail/blocks/committer.cpp',
    'detail/blocks/head_cache.cpp',
    'detail/blocks/head_lookups.cpp',
    'detail/blocks/heads.cpp',
    'detail/blocks/manifest.cpp',
    'detail/blocks/opening.cpp',
    'detail/blocks/peer_stores.cpp',
    'detail/blocks/queries.cpp',
    'detail/blocks/recent_heads.cpp',
    'detail/blocks/restorer.cpp',
    'detail/blocks/shared_log.cpp',
    'detail/blocks/snapshots.cpp',
    'detail/blocks/source.cpp',
    'detail/blocks/sweep.cpp',
    'detail/blocks/tables.cpp',
    'detail/blocks/tags.cpp',
    'detail/blocks/upkeep.cpp',
    'detail/blocks/verify.cpp',
    'detail/blocks/whole_view.cpp',
    'detail/blocks/writer.cpp',
    'detail/connection_string.cpp',
    'detail/lmdb/environment.cpp',
    'detail/lmdb/files.cpp',
    'detail/lmdb/pages.cpp',
    'detail/lmdb/store.cpp',
    'detail/leases.cpp',
    'detail/lineage.cpp',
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
