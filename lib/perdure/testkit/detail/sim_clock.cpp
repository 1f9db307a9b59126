#include "perdure/testkit/detail/sim_clock.hpp"

#include <algorithm>
#include <utility>

#include "perdure/core/detail/invariant.hpp"

namespace perdure::detail {

Duration SimClock::upTo(Duration longest) {
  return Duration(1 + random_.below(longest.count() >> random_.below(8)));
}

void SimClock::after(Duration delay, std::function<void()> event) {
  events_.emplace(now_ + delay, std::move(event));
}

void SimClock::findEarlier(const List<Activity, Activity>& activities, Next& next) {
  for (Activity* each = activities.front(); each != nullptr; each = activities.after(*each)) {
    if (const Duration due = each->due(); due < next.due) next = {due, each};
  }
}

void SimClock::moveTo(Duration due) {
  now_ = std::max(now_, due);
  ++steps_;
  trace_.mix(now_.count());
}

bool SimClock::step(Duration horizon) {
  invariant(!stepping_, "a task cannot make its own simulation run: co_await instead");
  Next next;
  if (!events_.empty()) next.due = events_.begin()->first;
  findEarlier(schedulers_, next);
  findEarlier(workers_, next);
  if (next.due == Activity::idle || next.due > horizon) return false;

  moveTo(next.due);
  stepping_ = true;
  if (next.activity != nullptr) {
    next.activity->step();
  } else {
    events_.extract(events_.begin()).mapped()();
  }
  stepping_ = false;
  return true;
}

void SimClock::runTo(Duration time) {
  while (step(time)) {
  }
  now_ = std::max(now_, time);
}

void SimClock::runSchedulersFor(Duration duration) {
  const Duration end = now_ + duration;
  for (auto left = random_.below(8); left > 0; --left) {
    Next next;
    findEarlier(schedulers_, next);
    if (next.due > end) return;
    moveTo(next.due);
    next.activity->step();
  }
}

}  // namespace perdure::detail
