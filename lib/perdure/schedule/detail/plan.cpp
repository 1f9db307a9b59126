#include "perdure/schedule/detail/plan.hpp"

#include <algorithm>

namespace perdure::detail::scheduling {

Plan planFirings(const Calendar& calendar, const ScheduleOptions& options, Timestamp next,
                 Timestamp now, bool busy, std::size_t room) {
  if (options.overlap != Overlap::Allow) room = busy ? 0 : std::min<std::size_t>(room, 1);
  Plan plan{{}, std::nullopt, next};
  // With Overlap::Skip the others would overlap the one that fires.
  if (options.missed != Missed::All || options.overlap == Overlap::Skip) {
    plan.next = calendar.latest(next, now);
    if (plan.next != next) plan.skipped = calendar.latest(next, plan.next - Timestamp::duration(1));
    const bool late = options.missed == Missed::Skip &&
                      now - plan.next > std::chrono::floor<Timestamp::duration>(options.lateAfter);
    if (late || (busy && options.overlap == Overlap::Skip)) {
      plan.skipped = plan.next;
      plan.next = calendar.after(plan.next);
    }
  }
  for (; plan.next <= now && plan.firings.size() < room; plan.next = calendar.after(plan.next)) {
    plan.firings.push_back(plan.next);
  }
  return plan;
}

}  // namespace perdure::detail::scheduling
