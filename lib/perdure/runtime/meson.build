runtime_deps = [core_dep, uring_dep]
runtime_lib = static_library(
  'perdure-runtime',
  files(
    'detail/fiber.cpp',
    'detail/pool.cpp',
    'detail/port.cpp',
    'detail/scheduler.cpp',
    'detail/timer_wheel.cpp',
    'sleep.cpp',
  ),
  dependencies: runtime_deps,
)
runtime_dep = declare_dependency(link_with: runtime_lib, dependencies: runtime_deps)
modules += runtime_lib
