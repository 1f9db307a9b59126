// How a cell starts, restarts and stops.
#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "perdure/actor/detail/cell_extras.hpp"
#include "perdure/actor/detail/kind.hpp"
#include "perdure/actor/detail/shard.hpp"
#include "perdure/core/detail/logger.hpp"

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

void Cell::construct() { actor_ = kind_->construct(); }

Task<Result<void>> Cell::load() {
  construct();
  co_return {};
}

Task<Result<void>> Cell::startUp() {
  PERDURE_CHECK(co_await load());
  loaded();
  if (extras_ != nullptr) {
    for (auto& task : extras_->earlyTasks) runBeside(Handling::Role::Background, std::move(task));
    extras_->earlyTasks.clear();
  }
  co_return co_await actor_->onStart();
}

[[gnu::noinline]] void Cell::live() {
  switch (phase_) {
    case Phase::New:
      phase_ = Phase::Starting;
      return begin(Handling::Role::Start).startNow([&] { return invocationOf<void>(startUp()); });
    case Phase::Finishing:
      if (running_ != 0) return;
      phase_ = Phase::InOnStop;
      return begin(Handling::Role::Stop).startNow([&] {
        return invocationOf<void>(actor_->onStop());
      });
    case Phase::Ending:
      if (running_ != 0 || !finishWrites()) return;
      endIncarnation();
      return stopping_ ? afterStop() : afterFault();
    case Phase::Resting:
      if (closing_) leave(systemStopped());
      return;
    case Phase::Failed:
      if (closing_ || (isEntity() && !extras_->lifeTimer.pending())) leave(systemStopped());
      return;
    case Phase::Starting:
    case Phase::Running:
    case Phase::InOnStop:
      return;
  }
}

[[gnu::noinline]] void Cell::lifeTaskEnded(Handling& handling, const Answer& answer) {
  const Error* error = handling.failure ? handling.failure.get() : answer.error.get();
  const auto blame = [&](std::string_view where) {
    fault({error->code, fmt::format("{} failed {}: {}", name(), where, error->message)},
          error->code == ErrorCode::Full ? Blame::Journal : Blame::Actor);
  };
  switch (handling.role) {
    case Handling::Role::Start:
      if (error != nullptr) return blame("to start");
      if (phase_ == Phase::Starting) phase_ = Phase::Running;
      return;
    case Handling::Role::Stop:
      return error != nullptr ? blame("in onStop") : windDown(Phase::Ending);
    case Handling::Role::Background:
      if (error == nullptr || handling.cancelled()) return;
      if (Handling* served = handling.served()) served->fail(failureAfter(*served, *error));
      return blame("in the background");
    case Handling::Role::Internal:
      if (error != nullptr) shard_.logger().warning(error->message);
      return;
    case Handling::Role::Message:
      return;
  }
}

[[gnu::noinline]] void Cell::beginStop() {
  stopping_ = true;
  windDown(Phase::Finishing);
}

[[gnu::noinline]] void Cell::fault(Error error, Blame blame) {
  if (phase_ >= Phase::Resting || extras().fault) return;
  extras_->fault = std::move(error);
  extras_->blame = blame;
  windDown(Phase::Ending);
}

void Cell::windDown(Phase phase) {
  phase_ = std::max(phase_, phase);
  bool anyOther = false;
  for (Handling* each = handlings_.front(); each != nullptr; each = handlings_.after(*each)) {
    if (!each->running()) continue;
    if (each->role == Handling::Role::Background) each->cancel();
    anyOther = anyOther || each->role != Handling::Role::Stop;
  }
  if (anyOther) shard_.scheduler().startTimer(extras().lifeTimer, taskGrace);
  advance();
}

void Cell::timeUp() {
  if (phase_ == Phase::Resting) {
    phase_ = Phase::New;
    extras_->restartedAt = shard_.scheduler().now();
  } else if (phase_ == Phase::Ending && !gate().isDecided(gate().issued())) {
    // Its handlers may be waiting for a slow disk, which is not their fault.
    destroyTasks(true);
    shard_.scheduler().startTimer(extras_->lifeTimer, taskGrace);
  } else if (phase_ != Phase::Failed) {
    destroyTasks(phase_ != Phase::Ending);
  }
  advance();
}

void Cell::destroyTasks(bool backgroundOnly) {
  std::vector<Handling*> doomed;
  for (Handling* each = handlings_.front(); each != nullptr; each = handlings_.after(*each)) {
    if (each->running() && (!backgroundOnly || each->role == Handling::Role::Background)) {
      doomed.push_back(each);
    }
  }
  for (Handling* handling : doomed) {
    if (handling->failure == nullptr) handling->progress.cutShort = true;
    handling->fail({ErrorCode::OutcomeUnknown, name() + " ended before the handler did"});
    if (handling->request != nullptr && !handling->hasResponder) answer(*handling, {});
    endTask(*handling);
  }
}

void Cell::endIncarnation() {
  phase_ = Phase::Resting;
  // What is left is kept by Responders and child tasks, which may outlive the user's object.
  while (Handling* handling = handlings_.popFront()) {
    if (gate().failure() != nullptr) handling->fail(gate().failureFor(firstWriteOf(*handling)));
    handling->progress.firstWrite = firstWriteOf(*handling);
    handling->cell = nullptr;
  }
  if (extras_ != nullptr) extras_->earlyTasks.clear();
  actor_.reset();
  discard();
  desk().mailbox.dropNotes();
  if (extras_ != nullptr) {
    while (!extras_->timers.empty()) delete extras_->timers.begin()->second;
    extras_->inbox.reset();
    extras_->lifeTimer.cancelTimer();
  }
  gate().reset();
  desk().holds = desk().yielded = desk().responders = 0;
}

void Cell::afterStop() {
  stopping_ = false;
  const std::optional<Error> error =
      extras_ != nullptr ? std::exchange(extras_->fault, std::nullopt) : std::nullopt;
  if (error) shard_.logger().error(error->message);
  if (!isEntity() && !moving_) shard_.router()->removeSpawned(target_->key(), *kind_);
  tellJoiners(error ? &*error : nullptr);
  if (isEntity() && !desk().mailbox.empty()) {
    phase_ = Phase::New;
    return advance();
  }
  if (desk().mailbox.empty()) return shard_.remove(*this);
  leave({ErrorCode::Stopped, name() + " has stopped"});
}

void Cell::afterFault() {
  const Limits& limits = shard_.limits();
  Extras& life = *extras_;
  Error error = *std::exchange(life.fault, std::nullopt);
  if (shard_.scheduler().now() - life.restartedAt > limits.maxRestartAfter &&
      life.blame == Blame::Actor) {
    life.restarts = life.blamedRestarts = 0;
  }
  if (life.blame == Blame::Hopeless) return giveUp(std::move(error));
  if (life.blame == Blame::Actor && life.blamedRestarts++ >= limits.maxRestarts) {
    return giveUp({ErrorCode::Stopped, fmt::format("gave up after {} restarts in a row: {}",
                                                   limits.maxRestarts, error.message)});
  }
  Duration pause = limits.restartAfter;
  for (unsigned count = life.restarts++; count > 0 && pause < limits.maxRestartAfter; --count) {
    pause *= 2;
  }
  pause = shard_.scheduler().random().jitter(std::min(pause, limits.maxRestartAfter));
  shard_.counters().restarts.add();
  shard_.logger().warning(fmt::format("{}; restarting it in {} ms", error.message,
                                      pause / std::chrono::milliseconds(1)));
  shard_.scheduler().startTimer(life.lifeTimer, pause);
  advance();
}

void Cell::giveUp(Error error) {
  phase_ = Phase::Failed;
  shard_.counters().failures.add();
  shard_.logger().error(error.message);
  extras_->fault = error;
  tellJoiners(&error);
  if (isEntity()) {
    shard_.scheduler().startTimer(extras_->lifeTimer, failedEntityRest);
  } else {
    shard_.router()->removeSpawned(target_->key(), *kind_);
  }
  advance();
  // Last, because a dead-letter hook that spawns this name again destroys the cell.
  desk().mailbox.refuseAll(error, shard_.mailboxRules());
}

void Cell::tellJoiners(const Error* error) {
  while (Envelope* joiner = extras_ != nullptr ? extras_->joiners.popFront() : nullptr) {
    error != nullptr ? joiner->refuse(*error) : joiner->complete();
  }
}

void Cell::leave(const Error& forQueued) {
  tellJoiners(&forQueued);
  List<Envelope> queued;
  desk().mailbox.takeMessages(queued, shard_.mailboxRules());
  // The cell goes first, because a dead-letter hook may write to this name or spawn it again.
  shard_.remove(*this);
  while (Envelope* envelope = queued.popFront()) envelope->refuse(forQueued);
}

void Cell::close() {
  closing_ = true;
  shard_.scheduler().schedule(*this);
}

void Cell::dismiss(List<Envelope>& unhandled) {
  moving_ = moving_ || !stopping_;
  desk().mailbox.takeMessages(unhandled, shard_.mailboxRules());
  if (moving_ && extras_ != nullptr) unhandled.splice(extras_->joiners);
  close();
}

void Cell::abort(const Error& why) {
  phase_ = Phase::Resting;
  if (!gate().isDurable(gate().issued())) {
    gate().failUndecided({ErrorCode::OutcomeUnknown, "during a write, " + why.message});
  }
  gate().fail(gate().issue(), why);
  destroyTasks(false);
  endIncarnation();
  tellJoiners(&why);
  desk().mailbox.refuseAll(why, shard_.mailboxRules());
}

}  // namespace perdure::detail
