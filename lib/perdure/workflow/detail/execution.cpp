#include "perdure/workflow/detail/execution.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "perdure/workflow/detail/keys.hpp"

namespace perdure::workflow_detail {
namespace {

constinit thread_local Execution* constructing = nullptr;

constexpr std::string_view continuesAsNew = "the run continues as new";

std::string describeWait(const Wait& wait) {
  return describeStep(wait.kind, wait.root.has_value(), wait.branch, wait.name, wait.occurrence);
}

}  // namespace

std::optional<Defect> replay(const Definition& definition, std::string_view id,
                             const History& history) {
  if (!history.started) return std::nullopt;
  for (const auto& [type, pending] : history.signals) {
    if (history.ended) break;
    for (const PendingSignal& signal : pending) {
      if (const auto taken = definition.takeSignal(signal.value); !taken) {
        return Defect{type, "a pending signal cannot be read: " + taken.error().message};
      }
    }
  }
  Execution execution(definition, id, history);
  execution.catchUp();
  if (execution.defect() || (history.ended && history.ended->killed)) return execution.defect();
  while (!history.pause && !execution.unseen.empty()) {
    const Step& step = history.steps[execution.unseen.pop()];
    if (step.dismissed || step.kind == StepKind::Receive) continue;
    return Defect{step.name, fmt::format("{} has taken effect, and the code no longer takes its "
                                         "outcome from all or any",
                                         step.describe())};
  }
  if (!history.ended) return std::nullopt;
  if (!execution.fresh.empty()) {
    const Wait& next = *execution.fresh.front();
    return Defect{next.name,
                  fmt::format("the run has ended, but the code goes on to {}", describeWait(next))};
  }
  const Execution::Ending* ending = execution.ending();
  if (ending != nullptr && ending->state == history.ended->state) return std::nullopt;
  return Defect{{},
                fmt::format("the run has ended as {}, but the code ends in another way",
                            toString(history.ended->state))};
}

Execution::Execution(const Definition& definition, std::string_view id, const History& history)
    : definition_(definition),
      history_(history),
      id_(id),
      root_(history.started->root),
      now_(history.started->time) {
  main_.execution = this;
  main_.branch = &mainBranch_;
}

Execution::~Execution() = default;

Execution& Execution::underConstruction() {
  invariant(constructing != nullptr,
            "a workflow is made through hostWorkflow, not constructed directly");
  return *std::exchange(constructing, nullptr);
}

void Execution::catchUp() {
  if (defect_) return;
  const bool replays = workflow_ == nullptr;
  if (replays) {
    start();
    closeNote();
  }
  while (!defect_ && given_ < history_.inputs.size()) {
    give(history_.inputs[given_++]);
    closeNote();
  }
  if (replays && !defect_) checkOpenSteps();
  stored_.clear();
  if (thrown_ && !defect_) defect_ = Defect{{}, *thrown_};
  // A step that does not match says more about the cause than these.
  if (replays && !defect_) checkBranches();
  if (replays && !defect_) defect_ = std::move(difference_);
}

void Execution::start() {
  for (const Step& step : history_.steps) {
    stored_.emplace(StepId(step.branch, step.name, step.occurrence, step.kind, step.compensates),
                    step.number);
  }
  waits_.resize(history_.steps.size());
  if (history_.ended && !history_.ended->killed) {
    replayedBefore_ = history_.inputs.size() + 1;
  } else if (!history_.steps.empty()) {
    replayedBefore_ = history_.steps.back().inputsBefore + 1;
  }
  if (!history_.notes.empty()) {
    replayedBefore_ = std::max<std::size_t>(replayedBefore_, history_.notes.back().inputs + 1);
  }
  try {
    constructing = this;
    workflow_ = definition_.construct();
  } catch (...) {
    constructing = nullptr;
    defect_ = Defect{{}, "its constructor threw: " + describe(std::current_exception())};
    return;
  }
  flow_.emplace(definition_.run(*workflow_, history_.started->input));
  main_.flow = &FlowAccess::promise(*flow_);
  main_.flow->strand = &main_;
  ready_.push(&main_);
  runStrands();
}

void Execution::give(const Input& input) {
  now_ = std::max(now_, input.time);
  switch (input.type) {
    case Input::Type::Outcome:
      return giveOutcome(history_.steps[input.step]);
    case Input::Type::Fork:
      root_ = history_.forks[input.step].root;
      return;
    case Input::Type::Cancel:
      cancel(main_);
      // A failed run is compensating already. Any other ending is not stored yet, and gives way.
      if (main_.flow == nullptr && !compensates()) conclude();
      return;
  }
}

void Execution::giveOutcome(const Step& step) {
  Wait* wait = std::exchange(waits_[step.number], nullptr);
  if (wait == nullptr) return mismatch(step);
  if (step.compensates) return compensated(*wait);
  if (step.state == StepState::Succeeded) {
    if (const Result<void> accepted = wait->accept(step.value); !accepted) {
      waits_[step.number] = wait;
      defect_ = Defect{step.name, fmt::format("the code cannot read the value of {}: {}",
                                              step.describe(), accepted.error().message)};
      return;
    }
  }
  const bool childWasCancelled = step.kind == StepKind::Child && wait->cancelled && step.error &&
                                 step.error->code == ErrorCode::Cancelled;
  wait->withdrawn = step.state == StepState::Withdrawn || childWasCancelled;
  if (step.error) wait->error = step.error->error();
  if (wait->cover != nullptr) {
    // They differ from those of its registration if a fork came between.
    wait->cover->root = root_;
    wait->cover->coveredKey = step.digest;
  }
  stake(*wait->strand, *wait, step);
  wait->strand->wait = nullptr;
  ready_.push(wait->strand);
  runStrands();
}

void Execution::checkOpenSteps() {
  for (const Step& step : history_.steps) {
    if (!step.isOpen()) continue;
    const Wait* wait = waits_[step.number];
    if (wait == nullptr) return mismatch(step);
    if (step.kind == StepKind::Receive && step.due && !wait->after) {
      defect_ = Defect{
          step.name,
          fmt::format(
              "the code no longer matches the history: {} began with a limit, and now has none",
              step.describe())};
      return;
    }
  }
}

void Execution::mismatch(const Step& step) {
  std::string instead = "has ended";
  if (thrown_) {
    instead = "has stopped, since " + *thrown_;
  } else if (!fresh.empty()) {
    instead = "awaits " + describeWait(*fresh.front());
  } else if (const auto open = std::ranges::find_if(waits_, std::identity());
             open != waits_.end()) {
    instead = "awaits " + describeWait(**open);
  }
  defect_ = Defect{step.name, fmt::format("the code no longer matches the history: where that has "
                                          "{}, the code {}",
                                          step.describe(), instead)};
}

Digest Execution::keyFor(const Wait& wait) const {
  return keyOf(wait.root.value_or(root_), wait.branch, wait.name, wait.occurrence);
}

void Execution::open(Wait& wait) {
  const auto found = stored_.find(
      StepId(wait.branch, wait.name, wait.occurrence, wait.kind, wait.root.has_value()));
  if (found == stored_.end()) return fresh.push(&wait);
  wait.step = found->second;
  waits_[wait.step] = &wait;
}

void Execution::begun(std::uint32_t step) {
  invariant(step == waits_.size(), "each step that begins has a wait");
  Wait* wait = waits_.emplace_back(fresh.pop());
  wait->step = step;
}

void Execution::conclude() {
  if (std::exchange(thrown_, std::nullopt) || ending_) {
    ending_.reset();
  } else {
    try {
      Result<AnyValue> result = FlowAccess::promise(*flow_).take();
      const bool continues = nextInput_ && !result && result.error().message == continuesAsNew;
      if (continues) result = std::move(*nextInput_);
      valueOrThrow(result ? checkSize(continues ? "the next input" : "the result", result->size())
                          : checkSize("the error", result.error().message.size()));
      const RunState state = continues ? RunState::Running
                             : result  ? RunState::Completed
                                       : RunState::Failed;
      ending_ = Ending{state, std::move(result)};
    } catch (...) {
      if (!main_.cancelled) thrown_ = "run threw: " + describe(std::current_exception());
    }
  }
  if (main_.cancelled) {
    ending_ = Ending{RunState::Cancelled, fail(ErrorCode::Cancelled, "the run was cancelled")};
  }
  compensateNext();
}

void Execution::compensateNext() {
  if (!ending_ || compensating_ != nullptr) return;
  for (const WaitPtr& each : std::views::reverse(compensations_)) {
    if (!compensates() && !each->owed) continue;
    compensating_ = each.get();
    return open(*each);
  }
}

std::vector<WaitPtr>::iterator Execution::findCompensation(std::uint64_t ordinal) {
  const auto found = std::ranges::lower_bound(compensations_, ordinal, {}, &Wait::ordinal);
  return found != compensations_.end() && (*found)->ordinal == ordinal ? found
                                                                       : compensations_.end();
}

void Execution::compensated(const Wait& compensation) {
  Group* group = compensation.undoesFor;
  compensations_.erase(findCompensation(compensation.ordinal));
  if (group == nullptr) {
    compensating_ = nullptr;
    return compensateNext();
  }
  undoNext(*group);
  runStrands();
}

bool Execution::patched(std::string_view name) {
  runningStrand("patched");
  if (const auto known = patches_.find(name); known != patches_.end()) return known->second;
  checkName(name);
  const bool stored = history_.patches.contains(name);
  const bool isNew = !stored && given_ >= replayedBefore_;
  if (isNew) newPatches.push(std::string(name));
  return patches_.emplace(name, stored || isNew).first->second;
}

tl::unexpected<Error> Execution::continueAsNew(AnyValue input) {
  runningStrand("continueAsNew");
  nextInput_ = std::move(input);
  return fail(ErrorCode::Stopped, std::string(continuesAsNew));
}

}  // namespace perdure::workflow_detail
