#pragma once

#include "perdure/core/time.hpp"
#include "perdure/runtime/task.hpp"

namespace perdure {

/// Waits at least `duration` on the monotonic clock. Throws `Cancelled` if the task is cancelled.
Task<void> sleep(Duration duration);

}  // namespace perdure
