// What follows an event in one round, up to the write that leaves the run at rest.
#include <fmt/format.h>

#include <algorithm>

#include "perdure/core/detail/probe.hpp"
#include "perdure/system/system.hpp"
#include "perdure/workflow/detail/keys.hpp"
#include "perdure/workflow/detail/run_actor.hpp"
#include "perdure/workflow/detail/status.hpp"

namespace perdure::workflow_detail {
namespace {

constexpr std::string_view goOnTimer = "on";
/// A run that ends or waits sooner than this never handles its GoOn (`workflow`).
constexpr auto goOnAfter = std::chrono::milliseconds(100);
/// After this many events a round lets a commit and other actors have their turn.
constexpr int eventsPerRound = 1024;
/// Up to here a replay at each wait costs about as much as the load itself (`workflow-long`).
constexpr std::size_t shortHistoryEntries = 64;
/// A run that is due sooner than this stays loaded.
constexpr auto shortWait = std::chrono::milliseconds(500);
constexpr std::size_t maxReasonSize = 4096;

Task<Result<void>> failWith(Error error) { co_return fail(std::move(error)); }

// A task that has made no write, so that none is taken for the effect of the timer.
Task<Result<void>> answer(Responder<void> responder) {
  responder.reply({});
  co_return {};
}

}  // namespace

void RunActor::checkStarted(const Write& write) {
  if (Result<void> started = write.started(); !started) throw WriteFailed(started.error());
}

Record RunActor::arming() { return schedule<GoOn>(goOnTimer, now() + goOnAfter); }

void RunActor::advance() {
  try {
    for (int left = eventsPerRound; state().isOpen() && !state().pause && makeProgress();) {
      if (--left != 0) continue;
      if (!std::exchange(advancesLater_, true)) background(advanceLater());
      break;
    }
    settle();
  } catch (const WriteFailed& failure) {
    // The round is half done. A refusal would not restart the actor by itself.
    background(failWith(failure.error()));
  }
}

Task<Result<void>> RunActor::advanceLater() {
  co_await flush();
  advancesLater_ = false;
  advance();
  co_return {};
}

bool RunActor::makeProgress() {
  if (execution_ == nullptr) {
    execution_ = std::make_unique<Execution>(host_->definition, id(), state());
    mustTakeUp_ = true;
  }
  Execution& code = *execution_;
  code.catchUp();
  if (code.defect()) return pause(code.defect()->reason, code.defect()->step);

  if (!code.newPatches.empty()) {
    record(event<Patched>(code.newPatches.front()));
    code.newPatches.pop();
  } else if (!code.newNotes.empty()) {
    const Noted note = code.newNotes.pop();
    record(event<Noted>(note));
  } else if (!code.unseen.empty()) {
    return dismiss(step(code.unseen.pop()));
  } else if (std::exchange(mustTakeUp_, false)) {
    takeUpOpenSteps();
  } else if (!code.cancelled.empty()) {
    cancelStep(step(code.cancelled.pop()));
  } else if (!state().stuck.empty()) {
    const auto& [number, reason] = *state().stuck.begin();
    return pause(reason, step(number).name);
  } else if (!code.fresh.empty()) {
    if (!hasRoomInHistory()) return false;
    beginStep(*code.fresh.front());
  } else if (const Execution::Ending* ending = code.ending()) {
    conclude(*ending);
  } else {
    return startQueuedCall() || endNextWait();
  }
  return true;
}

// Of a signal and a time that has come, the earlier goes first, as if the run had never been away.
bool RunActor::endNextWait() {
  const History& history = state();
  if (history.timers.empty() && history.receives.empty()) return false;
  const Timestamp time = now();
  const auto timer = history.timers.begin();
  const bool due = timer != history.timers.end() && timer->first <= time;

  const PendingSignal* oldest = nullptr;
  std::uint32_t receiver = 0;
  for (const std::uint32_t number : history.receives) {
    if (history.signals.empty()) break;
    const auto pending = history.signals.find(step(number).name);
    if (pending == history.signals.end() || execution_->mayGiveBack(pending->first)) continue;
    if (oldest != nullptr && oldest->number <= pending->second.front().number) continue;
    oldest = &pending->second.front();
    receiver = number;
  }
  if (oldest != nullptr &&
      (!due || oldest->time <= std::max(timer->first, step(timer->second).began))) {
    record(event<Finished>(time, receiver, Outcome(), false, true));
    return true;
  }
  if (!due) return false;
  const std::uint32_t number = timer->second;
  if (step(number).kind == StepKind::Sleep || step(number).kind == StepKind::Receive) {
    finish(number, Outcome());
  } else if (hasRoomInHistory()) {
    retry(number);
  }
  return true;
}

bool RunActor::pause(std::string_view reason, std::string_view stepName,
                     std::optional<std::uint32_t> stranded) {
  detail::probe<"workflow: a run pauses">();
  record(event<Paused>(now(), abridged(reason, maxReasonSize), std::string(stepName), stranded));
  system().log(LogLevel::Warning, fmt::format("{} is paused: {}", title(), state().pause->reason));
  return false;
}

bool RunActor::dismiss(const Step& unseen) {
  if (unseen.dismissed) return true;
  if (unseen.kind == StepKind::Receive) {
    detail::probe<"workflow: a receive gives its signal back">();
    record(event<Returned>(unseen.number));
    return true;
  }
  detail::probe<"workflow: an effect cannot be given to the code">();
  execution_->unseen.push(unseen.number);  // an attempt may keep this Execution through a cancel
  return pause(fmt::format("{} {} effect, but all or any cannot give its outcome to the code, and "
                           "no compensation covers it. Undo it by its key {} if need be, and then "
                           "resume the run. To avoid this, cover it, or await it in a function of "
                           "its own",
                           unseen.describe(), unseen.error ? "may have taken" : "has taken",
                           toText(unseen.digest)),
               unseen.name, unseen.number);
}

bool RunActor::hasRoomInHistory() {
  // Undoing is bounded by what was done, and is never held up.
  if (state().cancelRequested || execution_->compensates()) return true;
  const std::string warning = nearsLimit(state(), host_->options, warningShare);
  if (warning.empty()) return true;
  if (const std::string full = nearsLimit(state(), host_->options, 1); !full.empty()) {
    return pause(full);
  }
  if (!std::exchange(warned_, true)) system().log(LogLevel::Warning, title() + ": " + warning);
  return true;
}

void RunActor::conclude(const Execution::Ending& ending) {
  if (ending.state == RunState::Running) return continueAsNew(*ending.result);
  end(ending.state, ending.result ? Outcome(*ending.result) : Outcome(ending.result.error(), now()),
      false);
}

void RunActor::end(RunState as, Outcome outcome, bool killed) {
  const History& history = state();
  Batch deliveries;
  for (const Parent& parent : history.parents) {
    deliveries.add(deliver<ChildEnded>(parent.run, parent.step, parent.key, outcome));
  }
  for (const Step& each : killed ? std::span(history.steps) : std::span<const Step>()) {
    if (each.child && each.isOpen()) deliveries.add(deliver<Control>(*each.child, Action::Kill));
  }
  record(event<Ended>(now(), as, std::move(outcome), killed), deliveries);
  for (Responder<Outcome>& waiter : std::exchange(waiters_, {})) {
    waiter.reply(history.ended->outcome);
  }
  if (std::exchange(sweeps_, false)) cancelTimer("sweep");
}

// A purge has to write the pending signals again, so it waits until it frees more than that.
void RunActor::continueAsNew(AnyValue input) {
  detail::probe<"workflow: a run continues as new">();
  const History& history = state();
  const std::uint64_t generation = history.started->generation + 1;
  const Digest root = valueOrThrow(rootOf(host_->kind, id(), generation, input));
  dropExecution();
  ++epoch_;
  warned_ = false;
  const bool purges = history.storedEntries > shortHistoryEntries / 2 + 2 * history.signalCount ||
                      history.storedBytes > (std::size_t{1} << 20U) + 2 * history.signalBytes +
                                                1024 * history.signalCount;
  if (!purges) return record(event<Started>(now(), std::move(input), root, generation));

  Batch batch;
  batch.add(purgeHistory());
  // A second start is still compared with the first input.
  batch.add(event<Started>(now(), history.startInput()));
  batch.add(event<Started>(now(), std::move(input), root, generation));
  for (const Parent& parent : history.parents) batch.add(event<Adopted>(parent));
  std::vector<const PendingSignal*> signals;
  for (const auto& [type, pending] : history.signals) {
    for (const PendingSignal& each : pending) signals.push_back(&each);
  }
  std::ranges::sort(signals, {}, &PendingSignal::number);
  for (const PendingSignal* each : signals) batch.add(event<Signalled>(each->time, each->value));
  batch.add(listing(RunState::Running));
  record(batch);
  listed_ = RunState::Running;
  listedTrouble_.reset();
}

void RunActor::dropExecution() {
  invariant(attempts_ == 0, "the code's frames outlive the attempts that may refer to them");
  execution_.reset();
  queuedCalls_.clear();
}

Record RunActor::listing(RunState as) {
  return indexAs(runIndex, toString(as),
                 encode(Listed{now(), abridged(troubleOf(state()), maxListedReasonSize)}));
}

void RunActor::listTrouble(Batch& changes) {
  const std::optional<StuckRun> run = stuckRunOf(state());
  std::string value = run ? encode(*run) : std::string();
  if (listedTrouble_ == value) return;
  changes.add(run ? indexAs(stuckIndex, stuckKey(run->since, host_->kind), value)
                  : unindex(stuckIndex));
  listedTrouble_ = std::move(value);
}

std::optional<Timestamp> RunActor::nextDue() const {
  const History& history = state();
  if (history.ended) {
    if (host_->options.retention == Duration::max()) return std::nullopt;
    return history.ended->time + std::chrono::ceil<Timestamp::duration>(host_->options.retention);
  }
  if (history.pause || history.timers.empty()) return std::nullopt;
  return history.timers.begin()->first;
}

void RunActor::settle() {
  const History& history = state();
  const bool stopped = !history.isOpen() || history.pause;
  if (stopped && attempts_ == 0) dropExecution();
  // An attempt that outlasts a pause is found again by the resume.
  const bool underWay = !stopped && (history.busy != 0 || advancesLater_);

  if (armed_ && history.started) {
    const RunState as = underWay ? RunState::Running : history.state();
    const std::optional<Timestamp> due = nextDue();
    Batch changes;
    if (listed_ != as || as == RunState::Paused) changes.add(listing(as));
    if (history.hadTrouble) listTrouble(changes);
    if (!due_ || *due_ != due)
      changes.add(due ? schedule<Due>(dueTimer, *due) : unschedule(dueTimer));
    if (!underWay) changes.add(unschedule(goOnTimer));
    if (!changes.empty()) checkStarted(persistAsync(changes));
    listed_ = as;
    due_.emplace(due);
    armed_ = underWay;
  }
  if (underWay) return;
  releaseGoOn();
  watchWaiters();
  chooseUnloading();
}

void RunActor::releaseGoOn() {
  if (goOn_) background(answer(*std::exchange(goOn_, std::nullopt)));
}

void RunActor::chooseUnloading() {
  const History& history = state();
  const bool goesOn = history.isOpen() && !history.pause;
  const bool isLong = goesOn && history.storedEntries > shortHistoryEntries;
  resident_ = host_->reside(resident_, isLong ? history.bytes + history.signalBytes : 0);
  const bool dueSoon =
      goesOn && !history.timers.empty() && history.timers.begin()->first < now() + shortWait;
  setUnloading(resident_ != 0      ? Unloading::Never
               : isLong || dueSoon ? Unloading::Usual
                                   : Unloading::AtOnce);
}

}  // namespace perdure::workflow_detail
