#pragma once

#include <chrono>

#include "perdure/runtime/clock.hpp"
#include "perdure/runtime/sleep.hpp"

namespace perdure::queue::detail {

/// Tells a task that works through many steps when to let the thread's other tasks run.
class TimeSlice {
 public:
  /// Call it after each step.
  bool usedUp() { return ++steps_ >= mostSteps || monotonicNow() - began_ >= longest; }

  Task<void> renew() {
    co_await yield();
    *this = {};
  }

 private:
  /// The count makes a simulation, whose clock stands still meanwhile, take turns as well.
  static constexpr unsigned mostSteps = 256;
  static constexpr Duration longest = std::chrono::milliseconds(1);

  unsigned steps_ = 0;
  std::chrono::steady_clock::time_point began_ = monotonicNow();
};

}  // namespace perdure::queue::detail
