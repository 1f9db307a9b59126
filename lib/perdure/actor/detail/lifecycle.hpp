// The phases that a cell goes through, and the moves between them that are allowed.
//
//   New -> Starting -> Running -> Stopping -> InOnStop -> Ending -> Ended -> New (a restart)
//                                                                        \-> Failed
//
// A fault leads to Ending from any earlier phase, and an abort to Ended from any phase at all.
// Supervisor makes the moves.
#pragma once

#include <cstdint>

#include "perdure/core/detail/invariant.hpp"

namespace perdure::detail {

class Lifecycle {
 public:
  enum class Phase : std::uint8_t {
    New,
    /// It recovers, and `onStart` runs.
    Starting,
    /// The only phase in which it takes messages.
    Running,
    /// It waits for its tasks to end, before `onStop`.
    Stopping,
    InOnStop,
    /// It waits for its tasks to end and its writes to land.
    Ending,
    /// It has no incarnation, and may be waiting to restart.
    Ended,
    /// It has been given up, and refuses every message.
    Failed,
  };

  static constexpr bool allows(Phase from, Phase to) {
    switch (to) {
      case Phase::New:
      case Phase::Failed:
        return from == Phase::Ended;
      case Phase::Starting:
        return from == Phase::New;
      case Phase::Running:
        return from == Phase::Starting;
      case Phase::Stopping:
        return from == Phase::Running;
      case Phase::InOnStop:
        return from == Phase::Stopping;
      case Phase::Ending:
        return from != Phase::Ended && from != Phase::Failed;
      case Phase::Ended:
        return true;
    }
    return false;
  }

  Phase phase() const { return phase_; }
  void moveTo(Phase next) {
    invariant(allows(phase_, next), "a cell makes only the moves that Lifecycle allows");
    phase_ = next;
  }

  bool isRunning() const { return phase_ == Phase::Running; }
  bool hasFailed() const { return phase_ == Phase::Failed; }
  /// Its incarnation is over.
  bool hasEnded() const { return phase_ == Phase::Ended || hasFailed(); }
  /// Its incarnation is over, or will handle no further message.
  bool isEnding() const {
    return phase_ != Phase::New && phase_ != Phase::Starting && !isRunning();
  }

  /// The incarnation is ending because it was told to stop, and so is not restarted.
  bool stopRequested = false;
  /// Nothing more arrives, and the actor stops once its mailbox is empty.
  bool closing = false;
  /// The actor stops here only to start on another node, so it keeps its spawned name.
  bool moving = false;

 private:
  Phase phase_ = Phase::New;
};

}  // namespace perdure::detail
