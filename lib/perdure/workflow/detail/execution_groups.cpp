// How an `all` or an `any` ends without abandoning an effect.
//
// An `any` returns one value, but an attempt that is under way cannot be taken back, so several
// members may succeed. Each strand therefore keeps its Stakes. The winner is the first that ended,
// unless that can lose without a trace and another cannot. Then the losers' signals go back, their
// compensations run, and an effect that neither the code nor a compensation gets pauses the run.
// All of this follows from the order of the inputs, so a replay decides the same.
#include <algorithm>
#include <utility>

#include "perdure/workflow/detail/execution.hpp"

namespace perdure::workflow_detail {
namespace {

bool holdsUncoveredEffect(const Stakes& stakes) {
  return std::ranges::any_of(
      stakes.held, [](const HeldOutcome& each) { return !each.isSignal && each.cover == 0; });
}

template <class T>
void append(std::vector<T>& to, const std::vector<T>& from) {
  to.insert(to.end(), from.begin(), from.end());
}

}  // namespace

void Execution::stake(Strand& strand, const Wait& wait, const Step& step) {
  Stakes& stakes = strand.stakes;
  stakes.cutShort = stakes.cutShort || wait.withdrawn;
  const bool isSignal = step.kind == StepKind::Receive && !step.value.empty();
  const bool isEffect = step.kind != StepKind::Receive && step.kind != StepKind::Sleep &&
                        (step.state == StepState::Succeeded || step.inDoubt);
  if (!isSignal && !isEffect) return;
  const std::uint64_t cover = wait.cover != nullptr ? wait.cover->ordinal : 0;
  if (wait.withdrawn || strand.flow->caller == nullptr) {
    stakes.held.push_back({step.number, cover, isSignal});
  } else {
    stakes.acted = true;
  }
  if (isEffect) stakes.keepsEffect = cover == 0;
}

void Execution::handOver(Strand& strand, const FlowPromiseBase& flow) {
  if (flow.exception) return dropOutcomes(strand.stakes);
  if (flow.caller == nullptr) return;
  strand.stakes.held.clear();
  strand.stakes.acted = true;
}

void Execution::dropOutcomes(Stakes& stakes) {
  for (const HeldOutcome& each : std::exchange(stakes.held, {})) {
    if (each.isSignal || each.cover == 0) {
      unseen.push(each.step);
    } else if (const auto cover = findCompensation(each.cover); cover != compensations_.end()) {
      (*cover)->owed = true;
      stakes.compensations.push_back(each.cover);
    }
  }
}

void Execution::strandEnded(Strand& strand, const FlowPromiseBase& flow) {
  std::erase_if(looseCovers_, [&](const LooseCover& each) { return each.registeredBy == &strand; });
  Group* group = strand.group;
  if (group == nullptr) return;
  const bool wasCancelled = strand.cancelled && isCancellation(flow.exception);
  const bool threw = flow.exception && !wasCancelled;
  group->ended_.push_back(static_cast<std::size_t>(&strand - group->members_.data()));
  if (threw && !group->exception_) group->exception_ = flow.exception;
  group->anyCancelled_ = group->anyCancelled_ || wasCancelled;
  group->anyUnseen_ = group->anyUnseen_ || (flow.isLibrarys && !flow.exception);
  if (!group->closing_ && (threw || group->until_ == Group::Until::First)) {
    group->closing_ = true;
    undecided_.push_back(group);
    for (Strand& member : group->members_) cancel(member);
  }
  if (group->ended_.size() == group->members_.size()) closeGroup(*group);
}

bool Execution::mayGiveBack(std::string_view signal) const {
  for (const Group* group : undecided_) {
    for (const Strand& member : group->members_) {
      for (const HeldOutcome& each : member.stakes.held) {
        if (each.isSignal && history_.steps[each.step].name == signal) return true;
      }
    }
  }
  return false;
}

std::size_t Execution::winnerOf(const Group& group) {
  const auto stakesOf = [&](std::size_t member) -> const Stakes& {
    return group.members_[member].stakes;
  };
  const auto returned = [&](std::size_t member) { return !group.flows_[member]->exception; };
  const std::size_t first = group.ended_.front();
  if (returned(first) && (stakesOf(first).acted || holdsUncoveredEffect(stakesOf(first)))) {
    return first;
  }
  for (const std::size_t member : group.ended_) {
    if (holdsUncoveredEffect(stakesOf(member))) return member;
  }
  // A function that only wraps a step fares as that step would.
  for (const std::size_t member : group.ended_) {
    const Stakes& stakes = stakesOf(member);
    if (returned(member) && stakes.keepsEffect && !stakes.cutShort) return member;
  }
  return first;
}

void Execution::closeGroup(Group& group) {
  const bool hasLosers = group.until_ == Group::Until::First && !group.exception_;
  if (hasLosers) group.winner_ = winnerOf(group);
  Stakes& outer = group.strand->stakes;
  for (std::size_t member = 0; member < group.members_.size(); ++member) {
    Stakes& stakes = group.members_[member].stakes;
    outer.acted = outer.acted || stakes.acted;
    if (hasLosers && member != group.winner_) {
      dropOutcomes(stakes);
      append(group.undoing_, stakes.compensations);
      continue;
    }
    append(outer.held, stakes.held);
    if (group.strand->group != nullptr) append(outer.compensations, stakes.compensations);
    outer.keepsEffect = outer.keepsEffect || stakes.keepsEffect;
    outer.cutShort = outer.cutShort || stakes.cutShort;
  }
  // A cancelled run makes all its compensations at its end, in one order.
  if (main_.cancelled) group.undoing_.clear();
  std::ranges::sort(group.undoing_);
  undoNext(group);
}

void Execution::undoNext(Group& group) {
  for (; !group.undoing_.empty(); group.undoing_.pop_back()) {
    const auto next = findCompensation(group.undoing_.back());
    if (next == compensations_.end()) continue;
    (*next)->undoesFor = &group;
    return open(**next);
  }
  std::erase(undecided_, &group);
  group.strand->awaited = nullptr;
  ready_.push(group.strand);
}

}  // namespace perdure::workflow_detail
