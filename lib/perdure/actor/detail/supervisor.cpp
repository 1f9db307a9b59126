#include "perdure/actor/detail/supervisor.hpp"

#include <fmt/format.h>

#include <vector>

#include "perdure/actor/detail/cell_extras.hpp"
#include "perdure/actor/detail/kind.hpp"
#include "perdure/actor/detail/shard.hpp"
#include "perdure/core/detail/logger.hpp"
#include "perdure/core/detail/probe.hpp"

namespace perdure::detail {
namespace {

/// Tasks that have not ended this long after they were told to are destroyed.
constexpr Duration taskGrace = std::chrono::seconds(5);
/// An entity that has failed refuses messages for this long, and then gets a fresh start.
constexpr Duration failedEntityRest = std::chrono::minutes(1);

/// For the message whose Responder a task held when it failed with `error`.
Error failureAfter(const Handling& served, const Error& error) {
  return {served.progress.firstWrite != 0 ? ErrorCode::OutcomeUnknown : ErrorCode::Unavailable,
          fmt::format("{} failed in the background: {}", served.describe(), error.message)};
}

}  // namespace

Task<Result<void>> Supervisor::startUp(Cell& cell) {
  PERDURE_CHECK(co_await cell.load());
  cell.loaded();
  if (Cell::Extras* extras = cell.extras_.get()) {
    for (auto& task : extras->earlyTasks) {
      cell.startTask(Handling::Role::Background, std::move(task));
    }
    extras->earlyTasks.clear();
  }
  co_return co_await cell.actor().onStart();
}

[[gnu::noinline]] void Supervisor::step() {
  switch (life_.phase()) {
    case Phase::New:
      invariant(!cell_.hasActor() && cell_.tasks_.empty(),
                "nothing of the last incarnation is left when the next one starts");
      life_.moveTo(Phase::Starting);
      return cell_.begin(Handling::Role::Start).startNow([&] {
        return invocationOf<void>(startUp(cell_));
      });
    case Phase::Stopping:
      if (cell_.tasks_.anyRunning()) return;
      life_.moveTo(Phase::InOnStop);
      return cell_.begin(Handling::Role::Stop).startNow([&] {
        return invocationOf<void>(cell_.actor().onStop());
      });
    case Phase::Ending:
      if (cell_.tasks_.anyRunning() || !cell_.finishWrites()) return;
      endIncarnation();
      return life_.stopRequested ? afterStop() : afterFault();
    case Phase::Ended:
      if (life_.closing) removeCell(systemStopped());
      return;
    case Phase::Failed:
      if (life_.closing || (cell_.isEntity() && !cell_.extras().lifeTimer.pending())) {
        removeCell(systemStopped());
      }
      return;
    case Phase::Starting:
    case Phase::Running:
    case Phase::InOnStop:
      return;
  }
}

[[gnu::noinline]] void Supervisor::taskEnded(Handling& handling, const Answer& answer) {
  const Error* error = handling.failure ? handling.failure.get() : answer.error.get();
  const auto blame = [&](std::string_view where) {
    fault({error->code, fmt::format("{} failed {}: {}", cell_.name(), where, error->message)},
          error->code == ErrorCode::Full ? Blame::Journal : Blame::Actor);
  };
  switch (handling.role) {
    case Handling::Role::Start:
      if (error != nullptr) return blame("to start");
      if (life_.phase() != Phase::Starting) return;
      life_.moveTo(Phase::Running);
      return cell_.shard().faults().started(*cell_.target(),
                                            cell_.shard().limits().maxRestartAfter);
    case Handling::Role::Stop:
      return error != nullptr ? blame("in onStop") : windDown(Phase::Ending);
    case Handling::Role::Background:
      if (error == nullptr || handling.cancelled()) return;
      if (Handling* served = handling.served()) served->fail(failureAfter(*served, *error));
      return blame("in the background");
    case Handling::Role::Internal:
      if (error != nullptr) cell_.shard().logger().warning(error->message);
      return;
    case Handling::Role::Message:
      brokenInvariant("the cell answers for its handlers, and the supervisor for its other tasks");
  }
}

[[gnu::noinline]] void Supervisor::stop() {
  life_.stopRequested = true;
  windDown(Phase::Stopping);
}

[[gnu::noinline]] void Supervisor::fault(Error error, Blame blame) {
  if (life_.hasEnded()) return;
  Cell::Extras& extras = cell_.extras();
  if (extras.fault) return;
  if (blame != Blame::Nobody) cell_.shard().faults().add(*cell_.target(), error);
  extras.fault = std::move(error);
  extras.blame = blame;
  windDown(Phase::Ending);
}

void Supervisor::restart() {
  invariant(cell_.isEntity() || !life_.hasFailed(),
            "a spawned actor that has failed is spawned anew");
  Cell::Extras& extras = cell_.extras();
  extras.restartPolicy.recovered();
  if (life_.phase() == Phase::New || life_.closing) return;
  if (!life_.hasEnded()) {
    return fault({ErrorCode::Unavailable, cell_.name() + " was told to restart"}, Blame::Nobody);
  }
  life_.moveTo(Phase::Ended);
  extras.fault.reset();
  cell_.shard().scheduler().startTimer(extras.lifeTimer, Duration());
}

void Supervisor::windDown(Phase phase) {
  life_.moveTo(phase);
  bool needsGrace = false;
  cell_.tasks_.forEachRunning([&](Handling& each) {
    if (each.role == Handling::Role::Background) each.cancel();
    needsGrace = needsGrace || each.role != Handling::Role::Stop;
  });
  if (needsGrace) cell_.shard().scheduler().startTimer(cell_.extras().lifeTimer, taskGrace);
  cell_.advance();
}

void Supervisor::timerExpired() {
  Scheduler& scheduler = cell_.shard().scheduler();
  const Gate& gate = cell_.gate();
  if (life_.phase() == Phase::Ended) {
    life_.moveTo(Phase::New);
    cell_.extras().restartPolicy.restarted(scheduler.now());
  } else if (life_.phase() == Phase::Ending && !gate.isDecided(gate.issued())) {
    // Its handlers may be waiting for a slow disk, which is not their fault.
    probe<"actor: a slow write extends the grace of an ending incarnation">();
    destroyTasks(Doomed::BackgroundTasks);
    scheduler.startTimer(cell_.extras().lifeTimer, taskGrace);
  } else if (!life_.hasFailed()) {
    destroyTasks(life_.phase() == Phase::Ending ? Doomed::AllTasks : Doomed::BackgroundTasks);
  }
  cell_.advance();
}

void Supervisor::destroyTasks(Doomed which) {
  std::vector<Handling*> doomed;
  cell_.tasks_.forEachRunning([&](Handling& each) {
    if (which == Doomed::AllTasks || each.role == Handling::Role::Background) {
      doomed.push_back(&each);
    }
  });
  for (Handling* handling : doomed) {
    probe<"actor: a task is destroyed where it stands">();
    handling->noteCutShort();
    handling->fail({ErrorCode::OutcomeUnknown, cell_.name() + " ended before the handler did"});
    if (handling->request != nullptr && !handling->hasResponder) cell_.answer(*handling, {});
    cell_.endTask(*handling);
  }
}

void Supervisor::endIncarnation() {
  life_.moveTo(Phase::Ended);
  CellQueues& queues = cell_.queues();
  // What is left is kept by Responders and child tasks, which may outlive the user's object.
  while (Handling* handling = cell_.tasks_.takeLeftover()) {
    probe<"actor: a Responder or a child task outlives its incarnation">();
    const std::uint64_t firstWrite = cell_.firstWriteOf(*handling);
    if (queues.gate.failure() != nullptr) handling->fail(queues.gate.failureFor(firstWrite));
    handling->progress.firstWrite = firstWrite;
    handling->cell = nullptr;
  }
  if (cell_.extras_ != nullptr) cell_.extras_->earlyTasks.clear();
  cell_.actor_.reset();
  cell_.discard();
  queues.mailbox.dropNotes();
  if (Cell::Extras* extras = cell_.extras_.get()) {
    extras->timers.cancelAll();
    extras->inbox.reset();
    extras->lifeTimer.cancelTimer();
  }
  queues.gate.reset();
  queues.waiters.reset();
  queues.responders = 0;
}

void Supervisor::afterStop() {
  Shard& shard = cell_.shard();
  life_.stopRequested = false;
  const std::optional<Error> error =
      cell_.extras_ != nullptr ? std::exchange(cell_.extras_->fault, std::nullopt) : std::nullopt;
  if (error) shard.logger().error(error->message);
  if (!cell_.isEntity() && !life_.moving) {
    shard.router()->removeSpawned(cell_.target()->key(), cell_.kind());
  }
  tellJoiners(error ? &*error : nullptr);
  if (cell_.queues().mailbox.empty()) return shard.remove(cell_);
  if (!cell_.isEntity()) return removeCell({ErrorCode::Stopped, cell_.name() + " has stopped"});
  probe<"actor: a message reaches an entity while it stops">();
  life_.moveTo(Phase::New);
  cell_.advance();
}

void Supervisor::afterFault() {
  Shard& shard = cell_.shard();
  Cell::Extras& extras = cell_.extras();
  invariant(extras.fault.has_value(), "an incarnation ends only by a stop or a fault");
  Error error = *std::exchange(extras.fault, std::nullopt);
  const std::optional<Duration> backOff =
      extras.restartPolicy.afterFault(extras.blame, shard.scheduler().now(), shard.limits());
  if (!backOff && extras.blame == Blame::Hopeless) return giveUp(std::move(error));
  if (!backOff) {
    return giveUp({ErrorCode::Stopped, fmt::format("gave up after {} restarts in a row: {}",
                                                   shard.limits().maxRestarts, error.message)});
  }
  probe<"actor: it restarts">();
  const Duration pause = shard.scheduler().random().jitter(*backOff);
  shard.counters().restarts.add();
  shard.logger().warning(fmt::format("{}; restarting it in {} ms", error.message,
                                     pause / std::chrono::milliseconds(1)));
  shard.faults().startsAfter(*cell_.target(), pause);
  shard.scheduler().startTimer(extras.lifeTimer, pause);
  cell_.advance();
}

void Supervisor::giveUp(Error error) {
  probe<"actor: it is given up">();
  Shard& shard = cell_.shard();
  life_.moveTo(Phase::Failed);
  shard.counters().failures.add();
  shard.logger().error(error.message);
  cell_.extras().fault = error;
  shard.faults().gaveUp(*cell_.target(), error);
  tellJoiners(&error);
  if (cell_.isEntity()) {
    shard.faults().startsAfter(*cell_.target(), failedEntityRest);
    shard.scheduler().startTimer(cell_.extras().lifeTimer, failedEntityRest);
  } else {
    shard.router()->removeSpawned(cell_.target()->key(), cell_.kind());
  }
  cell_.advance();
  // Last, because a dead-letter hook that spawns this name again destroys the cell.
  cell_.queues().mailbox.refuseAll(error, shard.mailboxRules());
}

void Supervisor::tellJoiners(const Error* error) {
  if (cell_.extras_ != nullptr) cell_.extras_->joiners.tell(error);
}

void Supervisor::removeCell(const Error& forQueued) {
  tellJoiners(&forQueued);
  List<Envelope> queued;
  cell_.queues().mailbox.takeMessages(queued, cell_.shard().mailboxRules());
  // The cell goes first, because a dead-letter hook may write to this name or spawn it again.
  cell_.shard().remove(cell_);
  while (Envelope* envelope = queued.popFront()) envelope->refuse(forQueued);
}

void Supervisor::close() {
  life_.closing = true;
  cell_.shard().scheduler().schedule(cell_);
}

void Supervisor::dismiss(List<Envelope>& unhandled) {
  life_.moving = life_.moving || !life_.stopRequested;
  cell_.queues().mailbox.takeMessages(unhandled, cell_.shard().mailboxRules());
  if (life_.moving && cell_.extras_ != nullptr) cell_.extras_->joiners.moveTo(unhandled);
  close();
}

void Supervisor::abort(const Error& why) {
  life_.moveTo(Phase::Ended);
  Gate& gate = cell_.gate();
  if (!gate.isDurable(gate.issued())) {
    probe<"actor: it is aborted during a write">();
    gate.failUndecided({ErrorCode::OutcomeUnknown, "during a write, " + why.message});
  }
  gate.fail(gate.issue(), why);
  destroyTasks(Doomed::AllTasks);
  endIncarnation();
  tellJoiners(&why);
  cell_.queues().mailbox.refuseAll(why, cell_.shard().mailboxRules());
}

}  // namespace perdure::detail
