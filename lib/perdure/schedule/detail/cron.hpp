// Cron expressions, on a calendar that has no zone.
//
// The dialects agree on five fields and differ in the rest. This takes what they agree on, and what
// only one of them gives a meaning. Where two would read a text differently, it refuses the text
// and says how to write it: a job on the wrong day is worse than an error at the start.
#pragma once

#include <bitset>
#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "perdure/core/result.hpp"

namespace perdure::detail {

struct Cron {
  using Values = std::bitset<64>;

  /// Invalid, naming the field and the cause, also if no date could ever match.
  static Result<Cron> parse(std::string_view expression);

  /// Empty only if none matches within a whole cycle of the calendar.
  std::optional<std::chrono::local_seconds> after(std::chrono::local_seconds time) const;

  Values seconds, minutes, hours, months;
  /// Bit 0 is the last day of the month.
  Values days;
  /// Bit 7 * n + w is weekday w, from Sunday: any for n = 0, the month's nth for n = 1 to 5, and
  /// its last for n = 6.
  Values weekdays;
  /// As in Vixie cron, a date needs to match only one of those two if neither begins with `*`.
  bool eitherDay = false;
  /// From a prefix `CRON_TZ=` or `TZ=`.
  std::string zone;

 private:
  bool matches(std::chrono::local_days day) const;
  std::optional<std::chrono::seconds> timeOfDayFrom(std::chrono::seconds earliest) const;
};

}  // namespace perdure::detail
