#pragma once

#include <cctz/time_zone.h>

#include <optional>

#include "perdure/schedule/detail/cron.hpp"
#include "perdure/schedule/timing.hpp"

namespace perdure::detail {

/// The moments at which a Timing fires.
class Calendar {
 public:
  /// Invalid if it is malformed. If it has an expression, this may read files; no later call does.
  static Result<Calendar> of(const Timing& timing);

  /// `Timestamp::max()` past the year 9999.
  Timestamp after(Timestamp time) const;
  /// The last that is not after `time`, or `first` if there is none between the two.
  Timestamp latest(Timestamp first, Timestamp time) const;

 private:
  Timestamp afterByCron(Timestamp time) const;

  Timestamp::duration interval_{};
  Timestamp::duration offset_{};
  std::optional<Cron> cron_;
  /// UTC needs no zone files.
  cctz::time_zone zone_ = cctz::utc_time_zone();
};

}  // namespace perdure::detail
