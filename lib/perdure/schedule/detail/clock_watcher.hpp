// Wakes the schedules whose timers were set by a wall clock that was ahead.
//
// Such a timer is far off once the clock is put right, so its schedule cannot notice by itself.
// Each schedule is therefore listed by the time at which it last set its timer, and this one actor
// looks for those whose time is still to come. It loads no other.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "perdure/actor/actor.hpp"

namespace perdure::detail::scheduling {

inline constexpr std::string_view clockWatcherName = "perdure.scheduleClock";
/// Its keys are made by `clockKey`.
inline constexpr std::string_view clockIndex = "perdure.scheduleClocks";
/// Clocks that differ by less are taken to agree.
inline constexpr auto clockTolerance = std::chrono::minutes(1);

/// They sort as the times do.
std::string clockKey(Timestamp time);

struct Watch {};

class ClockWatcher final : public Actor<Messages<Watch>> {
 public:
  Task<Result<void>> onStart() override;
  Task<void> handle(Watch);

 private:
  Task<Result<void>> wakeSchedules(Timestamp since);

  /// When it last watched.
  Timestamp watched_{};
  /// Since it last read the index.
  int watches_ = 0;
};

}  // namespace perdure::detail::scheduling
