libpq_dep = dependency('libpq', required: get_option('postgres'))

postgres_sources = files('absent.cpp')
if libpq_dep.found()
  postgres_sources = files(
    'address.cpp',
    'appender.cpp',
    'bookmark_table.cpp',
    'connection.cpp',
    'erasure.cpp',
    'generations.cpp',
    'indexes.cpp',
    'liveness_socket.cpp',
    'maintenance.cpp',
    'notifier.cpp',
    'partitions.cpp',
    'postgres_journal.cpp',
    'purges.cpp',
    'read_only_journal.cpp',
    'reads.cpp',
    'restorer.cpp',
    'session_pool.cpp',
    'source.cpp',
    'sqlstate.cpp',
    'tables.cpp',
    'values.cpp',
  )
endif
