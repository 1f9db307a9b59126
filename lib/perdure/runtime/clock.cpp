#include "perdure/runtime/clock.hpp"

#include "perdure/runtime/detail/scheduler.hpp"

namespace perdure {

std::chrono::steady_clock::time_point monotonicNow() {
  return std::chrono::steady_clock::time_point(detail::Scheduler::here().platform().monotonic());
}

}  // namespace perdure
