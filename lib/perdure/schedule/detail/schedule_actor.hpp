// One schedule, as a persistent actor.
//
// Its state names the oldest firing that is still owed, and one durable timer wakes it then. A
// firing is a delivery, stored in the write that moves that mark past it. So a firing happens
// exactly once, on whichever node has the actor, and a backlog of any length takes no room.
//
// No handler waits after its write, since a timer whose handler is stopped there would be held.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "perdure/persistence/persistent_actor.hpp"
#include "perdure/schedule/detail/calendar.hpp"
#include "perdure/schedule/detail/fired_times.hpp"
#include "perdure/schedule/detail/protocol.hpp"
#include "perdure/workflow/run_ref.hpp"

namespace perdure::detail::scheduling {

inline constexpr std::string_view kindName = "perdure.schedule";
/// Lists each schedule under its name.
inline constexpr std::string_view indexName = "perdure.schedules";

struct Progress {
  bool paused = false;
  /// The oldest firing that has neither happened nor been skipped.
  Timestamp next{};
  /// None of these fires again, even if the clock goes back.
  FiredTimes fired;
  /// What the clock showed when the timer was last set, within `clockTolerance`.
  Timestamp clock{};
  /// `clock` and `next` as they were before the clock went back, until it is there again.
  std::optional<std::pair<Timestamp, Timestamp>> beforeRewind;
  std::uint64_t firings = 0;
  std::optional<Timestamp> lastFiring;
  std::optional<Timestamp> lastSkipped;
  /// When the last firing really happened.
  Timestamp firedAt{};
  ActorRef<workflow::RunProtocol> lastRun;
  std::string lastRejection;
  PERDURE_RECORD("perdure.schedule.progress", paused, next, fired, clock, beforeRewind, firings,
                 lastFiring, lastSkipped, firedAt, lastRun, lastRejection);
};

struct ScheduleState {
  using Events = perdure::Events<Definition, Progress>;
  std::optional<Definition> definition;
  Progress progress;

  void apply(const Definition& event) { definition = event; }
  void apply(const Progress& event) { progress = event; }
  PERDURE_RECORD("perdure.schedule.state", definition, progress);
};

class ScheduleActor final : public PersistentActor<ScheduleState, Protocol> {
 public:
  PersistenceOptions options() const override {
    return {.snapshotEvery = 100, .deleteEventsOnSnapshot = true};
  }
  Task<Result<void>> onRejected(Unconfirmed delivery) override;

  Task<Result<void>> handle(Definition definition);
  Task<Result<void>> handle(SetPaused request);
  Task<Result<void>> handle(Trigger);
  Task<void> handle(Remove);
  Task<Result<ScheduleStatus>> handle(Show);
  Task<Result<void>> handle(Rewind request);
  Task<Result<void>> handle(Tick);

 private:
  Result<void> checkDeclared() const;
  Task<Result<void>> loadCalendar();
  /// Whether the last firing has not finished. An error if that cannot be told now.
  Task<Result<bool>> isBusy();
  Result<void> addFiring(Batch& batch, Progress& progress, Timestamp due, bool triggered);
  /// Stores `progress` and the timer that it calls for, with `batch`.
  void store(Batch batch, Progress progress, Timestamp wake);
  /// Whether the clock was ahead when the timer was set. If so, it owes the firings after `since`.
  bool rewind(Progress& progress, const Calendar& calendar, Timestamp since);
  /// When to look again at a firing that has to wait.
  Timestamp nextLook() const;

  std::optional<Calendar> calendar_;
  /// Whether `isBusy` has been called since the actor was loaded.
  bool looked_ = false;
};

}  // namespace perdure::detail::scheduling
