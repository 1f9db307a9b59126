// The life of a step, a call and a child, from its beginning to its outcome.
//
// A call is a delivery, and all that its sender hears of a confirmation is that the destination has
// nothing unconfirmed any more. So a run has one call at a time under way to each destination.
#include <fmt/format.h>

#include <algorithm>

#include "perdure/core/detail/probe.hpp"
#include "perdure/runtime/sleep.hpp"
#include "perdure/runtime/timeout.hpp"
#include "perdure/workflow/detail/keys.hpp"
#include "perdure/workflow/detail/run_actor.hpp"
#include "perdure/workflow/detail/status.hpp"

namespace perdure::workflow_detail {
namespace {

constexpr std::uint32_t attemptsUntilPause = 70;
constexpr std::uint32_t deathsUntilPause = 5;
constexpr std::size_t maxFailureSize = 2048;

bool leavesDoubt(ErrorCode code) {
  return code == ErrorCode::OutcomeUnknown || code == ErrorCode::TimedOut ||
         code == ErrorCode::Cancelled;
}

Timestamp later(Timestamp time, Duration by) {
  return time + std::chrono::ceil<Timestamp::duration>(std::min<Duration>(
                    std::max(by, Duration()), Duration::max() - std::chrono::seconds(1)));
}

Duration backOff(const StepOptions& options, std::uint32_t failures, std::uint64_t random) {
  constexpr Duration longest = std::chrono::years(100);
  Duration pause = std::clamp(options.retryAfter, Duration(), longest);
  const Duration ceiling = std::clamp(options.maxRetryAfter, pause, longest);
  for (std::uint32_t doubled = 1; doubled < std::min(failures, 64U); ++doubled) {
    pause = std::min(2 * pause, ceiling);
  }
  return pause + Duration(random % static_cast<std::uint64_t>(pause.count() / 4 + 1));
}

std::string childId(std::string_view name, const Digest& key) {
  return fmt::format("{}-{}", name, toText(key));
}

Error about(const Step& step, const Error& error) {
  return {error.code, fmt::format("{}: {}", step.describe(), error.message)};
}

}  // namespace

void RunActor::beginStep(Wait& wait) {
  const auto number = static_cast<std::uint32_t>(state().steps.size());
  auto began = event<Began>(now(), wait.kind, wait.root.has_value(), wait.branch, wait.name,
                            wait.occurrence, execution_->keyFor(wait), wait.target);
  Began& fields = began.value();
  if (wait.cancelled) {
    record(began, event<Finished>(fields.time, number, Outcome(), true));
    return execution_->begun(number);
  }
  if (wait.kind == StepKind::Child || wait.kind == StepKind::DetachedChild) {
    return beginChild(wait, began);
  }
  std::optional<Permits> permits;
  if (wait.kind == StepKind::Step && host_->knows(wait.resource)) {
    permits = host_->tryAcquire(wait.resource);
  }
  if (wait.kind == StepKind::Step || wait.kind == StepKind::Call) {
    fields.state = permits ? StepState::Running : StepState::Queued;
  }
  fields.due = wait.after ? later(fields.time, *wait.after) : wait.until;
  record(began);
  execution_->begun(number);
  if (permits) return launch(number, std::move(*permits));
  if (fields.state == StepState::Queued) queue(number);
}

void RunActor::beginChild(Wait& wait, Event<Began>& began) {
  const auto number = static_cast<std::uint32_t>(state().steps.size());
  Began& fields = began.value();
  const ActorRef<RunProtocol> child = wait.childNamed(childId(wait.name, fields.key));
  const Result<void> usable =
      wait.defect ? fail(*wait.defect) : checkSize("its input", wait.input.size());
  const Result<std::string> address = usable.and_then([&] { return addressOf(child); });
  if (!address) {
    const Error error(address.error().code,
                      fmt::format("child '{}': {}", wait.name, address.error().message));
    record(began, event<Finished>(fields.time, number, Outcome(error, fields.time)));
    return execution_->begun(number);
  }
  fields.target = *address;
  std::optional<Parent> parent;
  if (wait.kind == StepKind::Child) {
    fields.child = child;
    parent = Parent{self(), number, fields.key};
  } else {
    fields.state = StepState::Running;
  }
  record(began, deliver<Start>(child, wait.input, parent));
  execution_->begun(number);
  if (!parent) watchDeliveries();
}

void RunActor::takeUpOpenSteps() {
  queuedCalls_.clear();
  for (const Step& each : state().steps) {
    if (each.state == StepState::Queued) {
      queue(each.number);
    } else if (each.state == StepState::Running && each.kind != StepKind::Step) {
      watchDeliveries();
    } else if (each.state == StepState::Running && !execution_->waitOf(each.number)->attempting) {
      detail::probe<"workflow: a recovery finds an attempt that was under way">();
      attemptFailed(each, {ErrorCode::OutcomeUnknown, "the run was stopped during this attempt"},
                    host_->life(random()));
    }
  }
}

void RunActor::cancelStep(const Step& cancelled) {
  if (!cancelled.isOpen() || cancelled.state == StepState::Running || cancelled.owedAttempt) return;
  if (cancelled.child) return record(deliver<Control>(*cancelled.child, Action::Cancel));
  if (!cancelled.inDoubt || execution_->waitOf(cancelled.number)->cover != nullptr) {
    return record(event<Finished>(now(), cancelled.number, Outcome(), true));
  }
  detail::probe<"workflow: a step is cancelled while its outcome is unknown">();
  record(event<Stuck>(
      cancelled.number,
      fmt::format("{} is cancelled, but an attempt may have taken effect, and no compensation "
                  "covers it. Resume the run to try it again, or kill the run. Its last error "
                  "was {}",
                  cancelled.describe(), toString(cancelled.failures.back().error()))));
}

void RunActor::retry(std::uint32_t number) {
  const Wait& wait = *execution_->waitOf(number);
  if (wait.kind == StepKind::Step && host_->knows(wait.resource)) {
    if (std::optional<Permits> permits = host_->tryAcquire(wait.resource)) {
      record(event<Attempted>(number));
      return launch(number, std::move(*permits));
    }
  }
  record(event<Queued>(number));
  queue(number);
}

void RunActor::queue(std::uint32_t number) {
  const Step& queued = step(number);
  const Wait& wait = *execution_->waitOf(number);
  if (queued.kind == StepKind::Call) {
    queuedCalls_[queued.target].push_back(number);
    freedTargets_.push(queued.target);
  } else if (!host_->knows(wait.resource)) {
    record(event<Stuck>(number, fmt::format("{} names the resource '{}', which is not in "
                                            "WorkflowOptions::resources",
                                            queued.describe(), abridged(wait.resource, 256))));
  } else if (awaitingRoom_.emplace(epoch_, number).second) {
    detail::probe<"workflow: a step waits for room">();
    background(attemptWhenRoom(epoch_, number, wait.resource));
  }
}

bool RunActor::startQueuedCall() {
  if (freedTargets_.empty()) return false;
  const auto calls = queuedCalls_.find(freedTargets_.pop());
  if (calls == queuedCalls_.end() || state().deliveries.contains(calls->first)) return true;
  const std::uint32_t number = calls->second.front();
  freedTargets_.push(calls->first);
  calls->second.pop_front();
  if (calls->second.empty()) queuedCalls_.erase(calls);
  if (step(number).state != StepState::Queued) return true;

  const Wait& wait = *execution_->waitOf(number);
  const Result<Record> delivery = wait.defect ? fail(*wait.defect) : wait.delivery();
  if (!delivery) {
    failForGood(step(number), about(step(number), delivery.error()));
    return true;
  }
  record(event<Attempted>(number), *delivery);
  watchDeliveries();
  return true;
}

Task<Result<void>> RunActor::attemptWhenRoom(std::uint64_t epoch, std::uint32_t number,
                                             std::string resource) {
  Permits permits = co_await host_->acquire(std::move(resource));
  awaitingRoom_.erase({epoch, number});
  // After a pause, the resume queues it again.
  if (epoch != epoch_ || execution_ == nullptr || !state().isOpen() || state().pause) co_return {};
  const Step& queued = step(number);
  if (queued.state != StepState::Queued) co_return {};
  if (execution_->waitOf(number)->cancelled && !queued.owedAttempt) co_return {};
  record(event<Attempted>(number));
  launch(number, std::move(permits));
  co_return {};
}

void RunActor::launch(std::uint32_t number, Permits permits) {
  ++attempts_;
  execution_->waitOf(number)->attempting = true;
  background(attempt(number, std::move(permits)));
}

Task<Result<void>> RunActor::attempt(std::uint32_t number, Permits permits) {
  co_await flush();
  Wait& wait = *execution_->waitOf(number);
  const Attempt given{toText(step(number).digest), static_cast<int>(step(number).attempts),
                      wait.coveredKey ? toText(*wait.coveredKey) : std::string()};
  Result<AnyValue> result;
  try {
    Task<Result<AnyValue>> task = wait.attempt(given);
    if (const Duration limit = wait.options.timeout;
        limit > Duration() && limit != Duration::max()) {
      task = timeout(limit, std::move(task));
    }
    result = co_await task;
  } catch (...) {
    result = fail(ErrorCode::OutcomeUnknown, "it threw: " + describe(std::current_exception()));
  }
  permits = {};
  // If the actor is stopping, the error may be due to that. This then throws, and nothing is
  // stored.
  if (!result) co_await yield();
  wait.attempting = false;
  --attempts_;
  attemptEnded(step(number), std::move(result));
  advance();
  co_return {};
}

void RunActor::attemptEnded(const Step& ended, Result<AnyValue> result) {
  const Result<void> fits = result ? checkSize("its value", result->size())
                                   : checkSize("its error", result.error().message.size());
  if (!fits) return failForGood(ended, about(ended, fits.error()));
  if (result) return finish(ended.number, Outcome(std::move(*result)));
  if (result.error().code == ErrorCode::Rejected || state().ended) {
    return failForGood(ended, std::move(result).error());
  }
  attemptFailed(ended, result.error(), 0);
}

void RunActor::attemptFailed(const Step& failed, const Error& error, std::uint64_t foundBy) {
  const Wait& wait = *execution_->waitOf(failed.number);
  const Timestamp time = now();
  const std::uint32_t tried = failed.attempts - failed.attemptsBeforeResume;
  const auto limit = static_cast<std::uint32_t>(std::max(wait.options.maxAttempts, 0));
  const Error cut(error.code, abridged(error.message, maxFailureSize));
  const bool inDoubt = leavesDoubt(error.code);
  const Timestamp retry = foundBy != 0 ? time : later(time, backOff(wait.options, tried, random()));
  const auto noted =
      event<AttemptFailed>(failed.number, StoredError(cut, time), inDoubt, retry, foundBy);

  const bool exhausted = limit != 0 ? tried >= limit : tried >= attemptsUntilPause;
  // The code of a cancelled step may be past acting on an unknown outcome.
  const bool doubted = inDoubt || failed.inDoubt;
  if (exhausted && limit != 0 && !failed.compensates && !(wait.cancelled && doubted)) {
    const Error given = !doubted
                            ? error
                            : Error(ErrorCode::OutcomeUnknown,
                                    fmt::format("{} may have taken effect. Its last error was {}",
                                                failed.describe(), toString(cut)));
    return record(noted, event<Finished>(time, failed.number, Outcome(given, time)));
  }
  const bool deadly =
      foundBy != 0 && foundBy != failed.lastFoundBy && failed.deaths + 1 >= deathsUntilPause;
  if (deadly) {
    record(noted, event<Stuck>(failed.number,
                               fmt::format("the process has died or stopped {} times during {}",
                                           deathsUntilPause, failed.describe())));
  } else if (exhausted) {
    record(noted, event<Stuck>(failed.number,
                               fmt::format("{} has failed {} times, last with {}",
                                           failed.describe(), failed.attempts, toString(cut))));
  } else {
    record(noted);
  }
  if (wait.cancelled) execution_->cancelled.push(failed.number);
}

void RunActor::failForGood(const Step& failed, Error error) {
  if (failed.kind != StepKind::Step) freedTargets_.push(failed.target);
  if (!failed.compensates) return finish(failed.number, Outcome(std::move(error), now()));
  error.message = abridged(error.message, maxFailureSize);
  record(event<AttemptFailed>(failed.number, StoredError(error, now())),
         event<Stuck>(failed.number,
                      fmt::format("{} has failed with {}", failed.describe(), toString(error))));
}

void RunActor::finish(std::uint32_t number, Outcome outcome) {
  record(event<Finished>(now(), number, std::move(outcome)));
}

void RunActor::watchDeliveries() {
  if (!std::exchange(watchesDeliveries_, true)) background(awaitConfirmations());
}

Task<Result<void>> RunActor::awaitConfirmations() {
  while (!state().deliveries.empty()) {
    std::vector<std::string> unconfirmed = unconfirmedDestinations();
    std::ranges::sort(unconfirmed);
    std::vector<std::uint32_t> confirmed;
    for (const auto& [target, number] : state().deliveries) {
      if (!std::ranges::binary_search(unconfirmed, target)) confirmed.push_back(number);
    }
    for (const std::uint32_t number : confirmed) {
      const Step& done = step(number);
      freedTargets_.push(done.target);
      finish(number, done.kind == StepKind::Call
                         ? Outcome()
                         : Outcome(AnyValue::of(childId(done.name, done.digest))));
    }
    if (confirmed.empty()) {
      co_await deliveriesChanged();
    } else {
      advance();
    }
  }
  watchesDeliveries_ = false;
  co_return {};
}

const Step* RunActor::stepOf(const Unconfirmed& delivery) const {
  const History& history = state();
  const auto call = history.deliveries.find(delivery.destination());
  if (call != history.deliveries.end()) return &step(call->second);
  const std::optional<Start> start = delivery.message<Start>();
  if (!start || !start->parent || start->parent->step >= history.steps.size()) return nullptr;
  const Step& child = step(start->parent->step);
  return child.isOpen() && child.digest == start->parent->key ? &child : nullptr;
}

Task<Result<void>> RunActor::onRejected(Unconfirmed delivery) {
  if (const Step* rejected = stepOf(delivery)) {
    failForGood(*rejected, {ErrorCode::Rejected, delivery.lastError()->message});
    advance();
  }
  co_return {};
}

Task<Result<void>> RunActor::onUnconfirmed(Unconfirmed delivery) {
  if (const Step* late = stepOf(delivery)) {
    Error error = delivery.lastError().value_or(Error(ErrorCode::TimedOut, "no answer"));
    error.message = abridged(error.message, maxFailureSize);
    record(event<AttemptFailed>(late->number, StoredError(std::move(error), now())));
    advance();
  }
  return PersistentActor::onUnconfirmed(std::move(delivery));
}

Task<Result<void>> RunActor::onHeld(Unconfirmed delivery) {
  const Step* held = stepOf(delivery);
  if (held == nullptr || !state().isOpen() || state().pause) co_return {};
  pause(fmt::format("the delivery of {} is held: decide on it, and resume the run. {}",
                    held->describe(), delivery.lastError() ? delivery.lastError()->message : ""),
        held->name);
  advance();
  co_return {};
}

}  // namespace perdure::workflow_detail
