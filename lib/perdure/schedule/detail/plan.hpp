// Which of a schedule's due firings happen now, as a function of its options and the time.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "perdure/schedule/definition.hpp"
#include "perdure/schedule/detail/calendar.hpp"

namespace perdure::detail::scheduling {

struct Plan {
  /// When each was due, oldest first.
  std::vector<Timestamp> firings;
  /// The latest that is left out for good.
  std::optional<Timestamp> skipped;
  /// The first that is neither. It is due already if it has to wait.
  Timestamp next;
};

/// `next` is the oldest firing that is still owed, and is not after `now`. `busy` says that the
/// last firing has not finished, and `room` how many may be made at once.
Plan planFirings(const Calendar& calendar, const ScheduleOptions& options, Timestamp next,
                 Timestamp now, bool busy, std::size_t room);

}  // namespace perdure::detail::scheduling
