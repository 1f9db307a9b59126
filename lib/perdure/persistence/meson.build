persistence_deps = [actor_dep]
persistence_lib = static_library(
  'perdure-persistence',
  files(
    'detail/decisions.cpp',
    'detail/delivery_sender.cpp',
    'detail/delivery_sender_holds.cpp',
    'detail/delivery_sender_releases.cpp',
    'detail/draft.cpp',
    'detail/durable_cell.cpp',
    'detail/durable_cell_consume.cpp',
    'detail/durable_cell_state.cpp',
    'detail/durable_shard.cpp',
    'detail/enumerator_pins.cpp',
    'detail/event_cursor.cpp',
    'detail/event_decoder.cpp',
    'detail/ledger_manager.cpp',
    'detail/offsets.cpp',
    'detail/recovery.cpp',
    'detail/recovery_check.cpp',
    'detail/snapshot_stamp.cpp',
    'detail/state_type.cpp',
    'detail/timer_driver.cpp',
    'detail/unloader.cpp',
    'detail/waker.cpp',
    'detail/write_batcher.cpp',
    'persistent_actor.cpp',
    'unconfirmed.cpp',
    'write.cpp',
  ),
  dependencies: persistence_deps,
)
persistence_dep = declare_dependency(link_with: persistence_lib, dependencies: persistence_deps)
modules += persistence_lib
