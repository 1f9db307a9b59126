actor_deps = [delivery_dep]
actor_lib = static_library(
  'perdure-actor',
  files(
    'actor.cpp',
    'actor_ref.cpp',
    'any_value.cpp',
    'detach.cpp',
    'detail/actor_timers.cpp',
    'detail/body.cpp',
    'detail/cell.cpp',
    'detail/envelope.cpp',
    'detail/exchange.cpp',
    'detail/gate.cpp',
    'detail/handling.cpp',
    'detail/handling_pool.cpp',
    'detail/joiners.cpp',
    'detail/kind.cpp',
    'detail/mailbox.cpp',
    'detail/reading.cpp',
    'detail/restart_policy.cpp',
    'detail/router.cpp',
    'detail/shard.cpp',
    'detail/shedding.cpp',
    'detail/supervisor.cpp',
    'detail/target.cpp',
    'memory_account.cpp',
    'responder.cpp',
  ),
  dependencies: actor_deps,
  kwargs: module_options,
)
actor_dep = declare_dependency(link_with: actor_lib, dependencies: actor_deps)
modules += actor_lib
