// An operator's actions on an actor and on its timers.
//
// None waits for the actor's turn. A snapshot only reads the state, between two writes, as an
// automatic one does. A purge would change it under a handler that waits, and under whatever the
// actor has worked out from it. So the actor restarts, and is purged before the next `onStart`.
#include <fmt/format.h>

#include "perdure/persistence/detail/durable_cell.hpp"
#include "perdure/persistence/detail/ledger_manager.hpp"
#include "perdure/persistence/persistent_actor.hpp"
#include "perdure/system/detail/inspection/shard_access.hpp"
#include "perdure/system/detail/inspection/shard_tasks.hpp"

namespace perdure::detail::inspection {
namespace {

Result<void> actOnTimer(DurableCell& cell, const Act& act) {
  const std::string& key = act.item.part;
  const DurableTimer* timer =
      cell.ledgerManagerIfAny() != nullptr ? cell.ledgerManager().ledger.timers.find(key) : nullptr;
  if (timer == nullptr) {
    return fail(ErrorCode::NotFound, fmt::format("{} has no timer \"{}\"", cell.name(), key));
  }
  DurableShard& shard = cell.durableShard();
  if (act.operation == Operation::Retry) {
    if (timer->due > shard.tickTime()) {
      return fail(ErrorCode::Invalid,
                  fmt::format("the timer \"{}\" of {} is not due yet", key, cell.name()));
    }
    cell.ledgerManager().timerDriver.retryNow(*timer);
    return {};
  }
  if (shard.schemaOf(timer->type).name().starts_with("perdure.")) {
    return fail(ErrorCode::Invalid,
                fmt::format("{} would never go on without its timer \"{}\"", cell.name(), key));
  }
  shard.faults().dropped(*cell.target(), timer->id);
  const Record record = Persistence::unschedule(key);
  const WritePart part{.records = {&record, 1}};
  return cell.write({&part, 1}).started();
}

Result<void> checkApplies(const Act& act) {
  const Operation operation = act.operation;
  const bool onActor = operation == Operation::Restart || operation == Operation::Snapshot ||
                       operation == Operation::Purge;
  const bool onTimer = operation == Operation::Retry || operation == Operation::Abandon;
  const Subject subject = act.item.subject;
  if (onActor ? subject == Subject::Actor
              : subject == Subject::Delivery || (onTimer && subject == Subject::Timer)) {
    return {};
  }
  return fail(ErrorCode::Invalid, onTimer ? "only a delivery or a timer can be retried or abandoned"
                                          : "only a delivery can be resent or compensated");
}

}  // namespace

Task<Result<void>> actOn(DurableShard& shard, TargetPtr actor, Act act) {
  PERDURE_CHECK(checkApplies(act));
  if (act.item.subject == Subject::Delivery) co_return co_await actOnDelivery(shard, actor, act);
  if (act.operation == Operation::Restart) co_return co_await restartActor(shard, actor);

  const ActorWork work = [&](DurableCell& cell) -> Result<void> {
    if (act.item.subject == Subject::Timer) return actOnTimer(cell, act);
    if (act.operation == Operation::Purge) shard.faults().forget(*actor);
    return {};
  };
  const VisitFor purpose = act.operation == Operation::Purge      ? VisitFor::Purge
                           : act.operation == Operation::Snapshot ? VisitFor::Snapshot
                                                                  : VisitFor::Change;
  co_return co_await visitActor(shard, actor, purpose, actionPatience, work);
}

}  // namespace perdure::detail::inspection
