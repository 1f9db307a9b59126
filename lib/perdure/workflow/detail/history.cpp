#include "perdure/workflow/detail/history.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

namespace perdure::workflow_detail {
namespace {

constexpr std::size_t failuresKept = 8;
/// Roughly what an entry takes in memory, beside its values.
constexpr std::size_t entryOverhead = 224;
/// Most runs need no more, and are spared the growing of two vectors (`workflow`).
constexpr std::size_t usualSteps = 4;

bool isBusy(const Step& step) {
  return step.state == StepState::Queued || step.state == StepState::Running;
}

bool isBeingDelivered(const Step& step) {
  return step.state == StepState::Running && step.kind != StepKind::Step;
}

std::size_t sizeOf(const Outcome& outcome) {
  return outcome.value.size() + (outcome.error ? outcome.error->message.size() : 0);
}

}  // namespace

std::string describeStep(StepKind kind, bool compensates, std::string_view branch,
                         std::string_view name, std::uint32_t occurrence) {
  std::string text = compensates ? "compensation" : std::string(toString(kind));
  if (kind != StepKind::Sleep) text += fmt::format(" '{}'", name);
  if (occurrence != 1) text += fmt::format(" no. {}", occurrence);
  if (!branch.empty()) text += fmt::format(" in branch {}", branch);
  return text;
}

std::string Step::describe() const {
  return describeStep(kind, compensates, branch, name, occurrence);
}

RunState History::state() const {
  if (ended) return ended->state;
  if (pause) return RunState::Paused;
  return busy != 0 ? RunState::Running : RunState::Waiting;
}

void History::count(std::size_t payload) {
  ++entries;
  ++storedEntries;
  bytes += entryOverhead + payload;
  storedBytes += entryOverhead + payload;
}

void History::beginTrouble(Timestamp time) {
  hadTrouble = true;
  if (!troubleSince) troubleSince = time;
}

void History::endTroubleIfOver() {
  if (ended || (!pause && failing.empty())) troubleSince.reset();
}

void History::enlist(const Step& step) {
  if (step.state == StepState::Waiting && step.due) timers.emplace(*step.due, step.number);
  if (step.kind == StepKind::Receive && step.isOpen()) receives.insert(step.number);
  if (isBeingDelivered(step)) deliveries.emplace(step.target, step.number);
  busy += isBusy(step) ? 1 : 0;
}

void History::move(Step& step, StepState to, std::optional<Timestamp> due) {
  if (!step.isOpen()) throw std::out_of_range(step.describe() + " goes on after its end");
  if (step.due) timers.erase({*step.due, step.number});
  if (isBeingDelivered(step)) deliveries.erase(step.target);
  receives.erase(step.number);
  stuck.erase(step.number);
  busy -= isBusy(step) ? 1 : 0;
  step.state = to;
  step.due = due;
  enlist(step);
}

void History::apply(const Started& event) {
  if (started) {
    if (firstInput.empty()) firstInput = std::move(started->input);
    static_cast<Generation&>(*this) = {};
  }
  started = event;
  steps.reserve(usualSteps);
  inputs.reserve(usualSteps);
  count(event.input.size());
}

void History::apply(const Adopted& event) {
  parents.push_back(event.parent);
  count(0);
}

void History::apply(const Signalled& event) {
  signals[std::string(event.signal.typeName())].push_back({++lastSignal, event.time, event.signal});
  ++signalCount;
  signalBytes += event.signal.size();
  count(event.signal.size());
}

AnyValue History::takeSignal(Step& receive) {
  std::deque<PendingSignal>& queue = signals.at(receive.name);
  receive.signal = queue.front().number;
  AnyValue value = std::move(queue.front().value);
  queue.pop_front();
  if (queue.empty()) signals.erase(receive.name);
  --signalCount;
  signalBytes -= value.size();
  return value;
}

void History::apply(const Began& event) {
  Step& step = steps.emplace_back();
  step.number = static_cast<std::uint32_t>(steps.size() - 1);
  step.kind = event.kind;
  step.compensates = event.compensates;
  step.branch = event.branch;
  step.name = event.name;
  step.occurrence = event.occurrence;
  step.digest = event.key;
  step.target = event.target;
  step.child = event.child;
  step.state = event.state;
  step.began = event.time;
  step.due = event.due;
  step.attempts = event.state == StepState::Running ? 1 : 0;
  step.inputsBefore = static_cast<std::uint32_t>(inputs.size());
  enlist(step);
  count(event.branch.size() + event.name.size() + event.target.size());
}

void History::apply(const Queued& event) {
  move(steps.at(event.step), StepState::Queued);
  count(0);
}

void History::apply(const Attempted& event) {
  Step& step = steps.at(event.step);
  move(step, StepState::Running);
  ++step.attempts;
  count(0);
}

void History::apply(const AttemptFailed& event) {
  Step& step = steps.at(event.step);
  if (event.retry) move(step, StepState::Waiting, event.retry);
  if (step.failures.size() == failuresKept) step.failures.erase(step.failures.begin());
  step.failures.push_back(event.error);
  step.inDoubt = step.inDoubt || event.inDoubt;
  step.owedAttempt = event.foundBy != 0;
  if (event.foundBy == 0) {
    step.deaths = 0;
  } else if (event.foundBy != step.lastFoundBy) {
    ++step.deaths;
  }
  step.lastFoundBy = event.foundBy;
  // Nothing tells a run when a child's start has got through after all.
  if (step.kind != StepKind::Child && !ended) {
    failing.insert(event.step);
    beginTrouble(event.error.time);
  }
  count(event.error.message.size());
}

void History::apply(const Stuck& event) {
  Step& step = steps.at(event.step);
  move(step, StepState::Stuck);
  step.owedAttempt = false;
  stuck.emplace(event.step, event.reason);
  count(event.reason.size());
}

void History::apply(const Finished& event) {
  Step& step = steps.at(event.step);
  move(step, event.withdrawn       ? StepState::Withdrawn
             : event.outcome.error ? StepState::Failed
                                   : StepState::Succeeded);
  step.ended = event.time;
  step.value = event.takesSignal ? takeSignal(step) : event.outcome.value;
  step.error = event.outcome.error;
  if (step.error) {
    step.inDoubt = step.kind == StepKind::Step && step.error->code == ErrorCode::OutcomeUnknown;
  } else if (!event.withdrawn) {
    step.inDoubt = false;
  }
  failing.erase(event.step);
  endTroubleIfOver();
  inputs.push_back({Input::Type::Outcome, event.step, event.time});
  count(sizeOf(event.outcome));
}

void History::apply(const Patched& event) {
  patches.emplace(event.name, inputs.size());
  count(event.name.size());
}

// It is no entry of its own, so that the limit is one on what a user can count.
void History::apply(const Noted& event) {
  notes.push_back(event);
  const std::size_t size = sizeof event + event.names.size() + 16 * event.branches.size();
  bytes += size;
  storedBytes += size;
}

void History::apply(const Returned& event) {
  Step& step = steps.at(event.step);
  step.dismissed = true;
  count(0);
  if (event.copied) return;
  std::deque<PendingSignal>& queue = signals[step.name];
  queue.insert(std::ranges::upper_bound(queue, step.signal, {}, &PendingSignal::number),
               {step.signal, step.ended.value_or(step.began), step.value});
  ++signalCount;
  signalBytes += step.value.size();
}

void History::apply(const Paused& event) {
  pause = event;
  beginTrouble(event.time);
  count(event.reason.size());
}

void History::apply(const Resumed& event) {
  if (pause && pause->stranded && !event.endsBackOffs) steps.at(*pause->stranded).dismissed = true;
  pause.reset();
  endTroubleIfOver();
  for (Step& step : steps) {
    if (step.state == StepState::Stuck) {
      step.attemptsBeforeResume = step.attempts;
      step.deaths = 0;
      step.owedAttempt = true;
      move(step, StepState::Waiting, event.time);
    } else if (event.endsBackOffs && step.kind == StepKind::Step && step.due) {
      move(step, StepState::Waiting, std::min(*step.due, event.time));
    }
  }
  count(0);
}

void History::apply(const CancelRequested& event) {
  cancelRequested = true;
  pause.reset();
  endTroubleIfOver();
  inputs.push_back({Input::Type::Cancel, 0, event.time});
  count(0);
}

void History::apply(const Forked& event) {
  inputs.push_back({Input::Type::Fork, static_cast<std::uint32_t>(forks.size()), event.time});
  forks.push_back(event);
  count(0);
}

void History::apply(const Ended& event) {
  ended = event;
  pause.reset();
  endTroubleIfOver();
  count(sizeOf(event.outcome));
}

}  // namespace perdure::workflow_detail
