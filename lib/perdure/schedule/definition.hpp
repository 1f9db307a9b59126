// What a schedule does, and how it stands.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "perdure/core/record.hpp"
#include "perdure/schedule/timing.hpp"

#pragma GCC visibility push(default)

namespace perdure {

/// What becomes of firings that could not happen in time, as when the program was down.
enum class Missed : std::uint8_t {
  /// Each happens, oldest first.
  All,
  /// Only the latest happens.
  One,
  /// Only the latest happens, and only if it is no later than `ScheduleOptions::lateAfter`.
  Skip,
};

/// What a firing does while the last one's run has not ended, or its message is not settled.
enum class Overlap : std::uint8_t {
  Allow,
  Skip,
  /// It waits. `Missed` decides about those that gather meanwhile.
  Wait,
};

struct ScheduleOptions {
  Missed missed = Missed::All;
  Overlap overlap = Overlap::Allow;
  Duration lateAfter = std::chrono::minutes(1);

  bool operator==(const ScheduleOptions&) const = default;
  PERDURE_RECORD("perdure.schedule.options", missed, overlap, lateAfter);
};

/// The message of `ScheduleAction::notify`.
struct Firing {
  std::string schedule;
  /// When it was due, which may be long ago. For a trigger, when that was made.
  Timestamp due{};
  PERDURE_RECORD("perdure.schedule.firing", schedule, due);
};

struct ScheduleStatus {
  std::string name;
  Timing timing;
  ScheduleOptions options;
  /// "peer/kind/name" without the parts that are empty, and without the name for a workflow.
  std::string destination;
  bool paused = false;
  /// Empty while it is paused, and in the past while it is behind.
  std::optional<Timestamp> next;
  /// Triggers included.
  std::uint64_t firings = 0;
  /// When these were due.
  std::optional<Timestamp> lastFiring;
  std::optional<Timestamp> lastSkipped;
  /// The id of the run that it started last, if any.
  std::string lastRun;
  /// Why the latest firing that was rejected was.
  std::string lastRejection;
  PERDURE_RECORD("perdure.schedule.status", name, timing, options, destination, paused, next,
                 firings, lastFiring, lastSkipped, lastRun, lastRejection);
};

}  // namespace perdure

#pragma GCC visibility pop
