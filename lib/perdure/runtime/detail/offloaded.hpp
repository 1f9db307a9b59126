#pragma once

#include <functional>

#include "perdure/runtime/task.hpp"

namespace perdure::detail {

class Platform;
class Workers;

/// `offload`, on other threads than the platform's shared ones.
Task<void> runOnWorkers(Workers& workers, std::function<void()> work);

/// Whether this thread is inside work that a task on `platform` gave to `offload`. Such work must
/// not wait for that platform's schedulers: one that destroys the task waits for the work.
bool isOffloadedFrom(const Platform& platform);

}  // namespace perdure::detail
