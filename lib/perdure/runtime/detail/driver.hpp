#pragma once

#include <functional>
#include <optional>

#include "perdure/core/time.hpp"

namespace perdure::detail {

/// One scheduler's I/O, used on its thread only.
class Driver {
 public:
  virtual ~Driver() = default;

  /// Submits what is queued and handles what has completed, without blocking. Called on every
  /// tick, so it makes no system call while no I/O is pending.
  virtual void poll() = 0;
  /// The same, but blocks until something completes, the waker is called or `limit` has passed.
  virtual void wait(std::optional<Duration> limit) = 0;
  /// Ends the present or the next `wait`. Callable from any thread, also after the driver is gone.
  virtual std::function<void()> waker() = 0;
};

}  // namespace perdure::detail
