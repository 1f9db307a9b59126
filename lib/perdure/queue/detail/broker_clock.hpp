// Leases and delays must not follow the wall clock while the broker runs, because that clock can be
// set. Yet they are stored, and only the wall clock can say how long a broker was down. So a broker
// has a clock of its own, which runs with the monotonic one, and stores how far the wall clock is
// ahead of it whenever that changes. A restart takes the broker's time from the wall clock and that
// distance.
#pragma once

#include <algorithm>
#include <chrono>
#include <optional>

#include "perdure/queue/detail/broker_context.hpp"
#include "perdure/runtime/clock.hpp"

namespace perdure::queue::detail {

class BrokerClock {
 public:
  /// A wall clock that went back while the broker was down counts as having stood still.
  explicit BrokerClock(const BrokerContext& context)
      : context_(context),
        started_(std::max(context.wallClock() - context.backlog().wallAhead(),
                          context.backlog().latest())) {}

  Timestamp now() const {
    return started_ + std::chrono::floor<Timestamp::duration>(monotonicNow() - monotonicStart_);
  }

  /// What to store if the wall clock has been set since the last such event.
  std::optional<ClockSet> unrecordedSetting() const {
    // The wall clock is read between two readings, since the thread may be held up at any point.
    const auto before = now();
    const auto wall = context_.wallClock();
    const auto after = now();
    const auto expected = wall - context_.backlog().wallAhead();
    if (expected >= before - tolerance && expected <= after + tolerance) return std::nullopt;
    return ClockSet{wall - after};
  }

 private:
  static constexpr std::chrono::milliseconds tolerance{100};

  const BrokerContext& context_;
  Timestamp started_;
  std::chrono::steady_clock::time_point monotonicStart_ = monotonicNow();
};

}  // namespace perdure::queue::detail
