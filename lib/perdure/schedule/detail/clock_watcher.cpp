#include "perdure/schedule/detail/clock_watcher.hpp"

#include <fmt/format.h>

#include <utility>

#include "perdure/schedule/detail/schedule_actor.hpp"
#include "perdure/system/system.hpp"

namespace perdure::detail::scheduling {
namespace {

/// Each watch costs a simulation of months some time.
constexpr auto watchEvery = std::chrono::minutes(10);
/// The clock of another node may have been ahead, which this one's does not show.
constexpr int watchesPerRead = 6;

}  // namespace

std::string clockKey(Timestamp time) {
  return fmt::format("{:016x}",
                     static_cast<std::uint64_t>(time.time_since_epoch().count()) ^ (1ULL << 63U));
}

Task<Result<void>> ClockWatcher::onStart() {
  watched_ = now();
  watches_ = watchesPerRead;
  startTimer<Watch>("watch", Duration());
  co_return {};
}

Task<void> ClockWatcher::handle(Watch) {
  startTimer<Watch>("watch", watchEvery);
  const Timestamp time = now();
  const bool wentBack = time + clockTolerance < std::exchange(watched_, time);
  if (++watches_ < watchesPerRead && !wentBack) co_return;
  const Result<void> woken = co_await wakeSchedules(wentBack ? time - watchEvery : time);
  watches_ = woken ? 0 : watchesPerRead;
}

Task<Result<void>> ClockWatcher::wakeSchedules(Timestamp since) {
  const auto schedules = system().entities<scheduling::Protocol>(kindName);
  IndexQuery ahead = system().index(clockIndex).from(clockKey(now() + clockTolerance));
  Result<void> outcome;
  for (;;) {
    PERDURE_TRY(const auto page, co_await ahead.read(1000));
    if (page.empty()) co_return outcome;
    for (const IndexEntry& entry : page) {
      const auto schedule = schedules[entry.id];
      Result<void> rewound = co_await schedule.ask<Rewind>(since);
      if (!rewound) outcome = std::move(rewound);
    }
    ahead = ahead.after(page.back());
  }
}

}  // namespace perdure::detail::scheduling
