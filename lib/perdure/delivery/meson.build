delivery_deps = [journal_dep]
delivery_lib = static_library(
  'perdure-delivery',
  files(
    'delivery_id.cpp',
    'detail/inbox.cpp',
    'detail/key_index.cpp',
    'detail/key_records.cpp',
    'detail/ledger.cpp',
    'detail/ledger_log.cpp',
    'detail/outbox.cpp',
    'detail/timer_table.cpp',
  ),
  dependencies: delivery_deps,
  kwargs: module_options,
)
delivery_dep = declare_dependency(link_with: delivery_lib, dependencies: delivery_deps)
modules += delivery_lib
