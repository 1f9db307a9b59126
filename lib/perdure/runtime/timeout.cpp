#include "perdure/runtime/timeout.hpp"

#include <fmt/format.h>

#include "perdure/runtime/detail/scheduler.hpp"

namespace perdure::detail {
namespace {

class TimeLimit final : public Timer {
 public:
  explicit TimeLimit(ChildTasks& limited) : limited_(limited) {}

 private:
  void expired() override { limited_.cancel(); }
  ChildTasks& limited_;
};

}  // namespace

Task<bool> runWithin(Duration limit, Task<void> task) {
  ChildTasks child;
  child.spawn(std::move(task));
  TimeLimit timer(child);
  Scheduler::here().startTimer(timer, limit);
  co_await child.join();
  co_return !timer.pending() && !current.fiber->cancelled();
}

tl::unexpected<Error> timedOutOrCancelled(Duration limit, bool expired) {
  if (!expired) return fail(ErrorCode::Cancelled, Cancelled().what());
  const std::chrono::duration<double> seconds = limit;
  return fail(ErrorCode::TimedOut, fmt::format("not finished within {} s", seconds.count()));
}

}  // namespace perdure::detail
