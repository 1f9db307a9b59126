#include "perdure/runtime/detail/fiber_hold.hpp"

#include <utility>

#include "perdure/runtime/detail/scheduler.hpp"

namespace perdure::detail {

constinit thread_local FiberHold* newestFiberHold = nullptr;

FiberHold::FiberHold()
    : scheduler_(Scheduler::here()), older_(std::exchange(newestFiberHold, this)) {}

FiberHold::~FiberHold() {
  FiberHold** place = &newestFiberHold;
  for (; *place != this; place = &(*place)->older_) {
    invariant(*place != nullptr, "a hold on fibers ends on the thread on which it began");
  }
  *place = older_;
  while (Job* fiber = held_.popFront()) scheduler_.schedule(*fiber);
}

bool FiberHold::anyTakes(Fiber& fiber) {
  for (FiberHold* hold = newestFiberHold; hold != nullptr; hold = hold->older_) {
    if (!hold->covers(fiber)) continue;
    hold->held_.pushBack(fiber);
    return true;
  }
  return false;
}

}  // namespace perdure::detail
