// When a schedule fires.
#pragma once

#include <string>

#include "perdure/core/record.hpp"
#include "perdure/core/time.hpp"

#pragma GCC visibility push(default)

namespace perdure {

/// An interval or a cron expression. It is a plain value, and is checked where it is used.
struct Timing {
  /// At each multiple of `interval` since 1970 began in UTC, plus `offset`. An interval is a whole
  /// number of milliseconds, and at most 100 years.
  static Timing every(Duration interval, Duration offset = {});
  /// At the local times that match `expression`, in a zone such as "Europe/Berlin", or else in UTC.
  /// A time that the zone skips fires when the clocks jump, and one that it repeats fires the first
  /// time.
  static Timing cron(std::string expression, std::string zone = {});

  /// The first firing after `time`. Invalid, with the cause, if the timing is malformed. A call
  /// that names a zone may read the system's zone files.
  Result<Timestamp> nextAfter(Timestamp time) const;

  bool operator==(const Timing&) const = default;

  /// Zero for a cron expression.
  Duration interval{};
  Duration offset{};
  std::string expression{};
  std::string zone{};
  PERDURE_RECORD("perdure.schedule.timing", interval, offset, expression, zone);
};

/// Such as "every 90s" or "0 2 * * * in Europe/Berlin".
std::string toString(const Timing& timing);

}  // namespace perdure

#pragma GCC visibility pop
