runtime_deps = [core_dep, uring_dep]
runtime_lib = static_library(
  'perdure-runtime',
  files(
    'detail/channel_core.cpp',
    'detail/child_tasks.cpp',
    'detail/endpoint.cpp',
    'detail/epoll_driver.cpp',
    'detail/fiber.cpp',
    'detail/io_wait.cpp',
    'detail/native_driver.cpp',
    'detail/native_platform.cpp',
    'detail/pool.cpp',
    'detail/port.cpp',
    'detail/resolve.cpp',
    'detail/scheduler.cpp',
    'detail/thread_workers.cpp',
    'detail/timer_wheel.cpp',
    'detail/uring_driver.cpp',
    'listener.cpp',
    'offload.cpp',
    'sleep.cpp',
    'socket.cpp',
    'task.cpp',
    'task_group.cpp',
    'timeout.cpp',
  ),
  dependencies: runtime_deps,
)
runtime_dep = declare_dependency(link_with: runtime_lib, dependencies: runtime_deps)
modules += runtime_lib
