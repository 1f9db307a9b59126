#pragma once

#include "perdure/core/result.hpp"
#include "perdure/core/time.hpp"
#include "perdure/runtime/task.hpp"

#pragma GCC visibility push(default)

namespace perdure {

/// Waits at least `duration` on the monotonic clock. Throws `Cancelled` if the task is cancelled.
Task<void> sleep(Duration duration);
/// The same, but it fails with `Cancelled` instead. That is much cheaper than a throw, for a sleep
/// that is usually cut short.
Task<Result<void>> trySleep(Duration duration);

/// Lets the scheduler's other ready tasks run first. A long computation calls it now and then.
/// Throws `Cancelled` if the task is cancelled.
Task<void> yield();

}  // namespace perdure

#pragma GCC visibility pop
