subdir('postgres')

journal_deps = [runtime_dep, lmdb_dep, libpq_dep]
journal_lib = static_library(
  'perdure-journal',
  files(
    'archive/archive_checker.cpp',
    'archive/archive_file.cpp',
    'detail/connection_string.cpp',
    'detail/leases.cpp',
    'detail/lineage.cpp',
    'detail/watchers.cpp',
    'detail/write_batch.cpp',
    'embedded/block_journal.cpp',
    'embedded/blocks/backup.cpp',
    'embedded/blocks/block.cpp',
    'embedded/blocks/branches.cpp',
    'embedded/blocks/bytes.cpp',
    'embedded/blocks/chains.cpp',
    'embedded/blocks/checkpoints.cpp',
    'embedded/blocks/commit_builder.cpp',
    'embedded/blocks/group_committer.cpp',
    'embedded/blocks/head_cache.cpp',
    'embedded/blocks/head_lookups.cpp',
    'embedded/blocks/heads.cpp',
    'embedded/blocks/manifest.cpp',
    'embedded/blocks/opening.cpp',
    'embedded/blocks/peer_stores.cpp',
    'embedded/blocks/queries.cpp',
    'embedded/blocks/recent_heads.cpp',
    'embedded/blocks/restorer.cpp',
    'embedded/blocks/shared_log.cpp',
    'embedded/blocks/snapshots.cpp',
    'embedded/blocks/source.cpp',
    'embedded/blocks/sweep.cpp',
    'embedded/blocks/tables.cpp',
    'embedded/blocks/tags.cpp',
    'embedded/blocks/upkeep.cpp',
    'embedded/blocks/verify.cpp',
    'embedded/blocks/whole_view.cpp',
    'embedded/lmdb/environment.cpp',
    'embedded/lmdb/files.cpp',
    'embedded/lmdb/pages.cpp',
    'embedded/lmdb/store.cpp',
    'open/open_journal.cpp',
  ),
  postgres_sources,
  dependencies: journal_deps,
  kwargs: module_options,
)
journal_dep = declare_dependency(link_with: journal_lib, dependencies: journal_deps)
modules += journal_lib

# Apart from the rest of the test kit, so that the journal's own tests can use it.
simstore_lib = static_library(
  'perdure-simstore',
  files('../testkit/detail/sim_store.cpp'),
  dependencies: journal_dep,
  kwargs: module_options,
)
simstore_dep = declare_dependency(link_with: simstore_lib, dependencies: journal_dep)
modules += simstore_lib
