# The cases that every journal must pass, and BlockingJournal, which other tests of journals use too.
conformance_dep = declare_dependency(
  link_with: static_library(
    'test-conformance',
    'blocking_journal.cpp',
    'index_cases.cpp',
    'lineage_cases.cpp',
    'operation_cases.cpp',
    'record_cases.cpp',
    'snapshot_cases.cpp',
    'suite.cpp',
    dependencies: [catch_dep, journal_dep],
  ),
  dependencies: journal_dep,
)
