#pragma once

#pragma GCC visibility push(default)

namespace perdure {

/// How schedulers talk to the kernel. Every guarantee holds with either.
enum class IoBackend {
  /// What the environment variable PERDURE_IO names (`io_uring` or `epoll`). If it is not set:
  /// io_uring, or epoll and one warning where the kernel refuses a ring.
  Automatic,
  IoUring,
  Epoll,
};

}  // namespace perdure

#pragma GCC visibility pop
