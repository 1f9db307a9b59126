// The parts of a cell that most actors never need, which are allocated together when one is.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "perdure/actor/detail/actor_timers.hpp"
#include "perdure/actor/detail/cell.hpp"
#include "perdure/actor/detail/joiners.hpp"
#include "perdure/actor/detail/restart_policy.hpp"
#include "perdure/delivery/detail/inbox.hpp"
#include "perdure/runtime/detail/timer_wheel.hpp"

namespace perdure::detail {

struct Cell::Extras {
  explicit Extras(Cell& cell) : lifeTimer(cell) {}

  ActorTimers timers;
  Joiners joiners;
  /// A plain actor's receipts. A persistent actor has them in its ledger.
  std::unique_ptr<Inbox> inbox;
  /// The background tasks that the constructor asked for. They start once the actor has recovered.
  std::vector<Task<Result<void>>> earlyTasks;

  // The rest is the Supervisor's.
  /// The grace for tasks that are told to end, the pause before a restart, or how long an entity
  /// stays failed.
  MemberTimer<Cell, &Cell::lifeTimerExpired> lifeTimer;
  /// Why the incarnation is ending, or why the actor has failed.
  std::optional<Error> fault;
  Blame blame = Blame::Actor;
  RestartPolicy restartPolicy;
};

}  // namespace perdure::detail
