queue_deps = [system_dep, fmt_dep, xxhash_dep]
queue_lib = static_library(
  'perdure-queue',
  files(
    'broker.cpp',
    'detail/backlog.cpp',
    'detail/backlog_audit.cpp',
    'detail/backlog_image.cpp',
    'detail/beanstalk/connection.cpp',
    'detail/beanstalk/parser.cpp',
    'detail/beanstalk/replies.cpp',
    'detail/beanstalk/reservations.cpp',
    'detail/beanstalk/server.cpp',
    'detail/beanstalk/session.cpp',
    'detail/beanstalk/statistics.cpp',
    'detail/beanstalk/tubes.cpp',
    'detail/broker_actor_base.cpp',
    'detail/compactor.cpp',
    'detail/content_store.cpp',
    'detail/content_sweep.cpp',
    'detail/digest.cpp',
    'detail/engine.cpp',
    'detail/history.cpp',
    'detail/validation.cpp',
    'detail/waiters.cpp',
    'detail/withdrawals.cpp',
    'receiver.cpp',
    'sender.cpp',
  ),
  dependencies: queue_deps,
  kwargs: module_options,
)
queue_dep = declare_dependency(link_with: queue_lib, dependencies: queue_deps)
modules += queue_lib
