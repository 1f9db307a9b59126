#pragma once

#include <chrono>

#pragma GCC visibility push(default)

namespace perdure {

/// The monotonic clock, which `sleep` and `timeout` follow and a simulation controls. Only the
/// difference between two readings in one process means anything. Call it on a scheduler's thread.
std::chrono::steady_clock::time_point monotonicNow();

}  // namespace perdure

#pragma GCC visibility pop
