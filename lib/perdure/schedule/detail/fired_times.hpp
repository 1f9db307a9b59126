// The due times that a schedule has fired. A clock that was ahead may have made it pass over
// others, which are still to come once the clock is right, so the latest alone would not do.
#pragma once

#include <utility>
#include <vector>

#include "perdure/core/record.hpp"
#include "perdure/schedule/detail/calendar.hpp"

namespace perdure::detail::scheduling {

/// It stays small by taking times that have not fired for some that have, and never the reverse.
struct FiredTimes {
  bool contains(Timestamp time) const;
  /// `due` if it has not fired, or else the first after it that has not.
  Timestamp firstOpen(const Calendar& calendar, Timestamp due) const;
  /// `due` has not fired.
  void add(const Calendar& calendar, Timestamp due);

  /// The first and the last of each unbroken series, in order.
  std::vector<std::pair<Timestamp, Timestamp>> spans;
  PERDURE_RECORD("perdure.schedule.firedTimes", spans);
};

}  // namespace perdure::detail::scheduling
