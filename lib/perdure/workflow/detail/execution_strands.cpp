// How an Execution resumes and cancels the strands of the code, and what they call.
#include <fmt/format.h>

#include <cstring>
#include <stdexcept>
#include <utility>

#include "perdure/runtime/random_number.hpp"
#include "perdure/workflow/detail/execution.hpp"
#include "perdure/workflow/detail/keys.hpp"

namespace perdure::workflow_detail {
namespace {

/// A cancelled strand that has caught Cancelled this often would keep its thread for ever.
constexpr std::uint32_t maxRefusals = 100'000;

bool liesIn(std::uintptr_t address, const void* begin, std::uintptr_t size) {
  return address - reinterpret_cast<std::uintptr_t>(begin) < size;
}

}  // namespace

void Execution::checkName(std::string_view name) {
  if (!name.empty() && name.size() <= maxStepNameSize) return;
  throw std::invalid_argument(fmt::format("a name has 1 to {} bytes, and '{}' has {}",
                                          maxStepNameSize, name.substr(0, 40), name.size()));
}

// A loop, because symmetric transfer is no tail call in debug and sanitizer builds.
void Execution::runStrands() {
  stackTop_ = __builtin_frame_address(0);
  while (!ready_.empty() && !defect_) {
    running_ = ready_.pop();
    do {
      goesOn_ = false;
      running_->flow->resume();
    } while (goesOn_);
  }
  running_ = nullptr;
  checkCovers();
  if (main_.flow == nullptr && !defect_) conclude();
}

// A cover that missed its step would be given the key of none, and undo nothing.
void Execution::checkCovers() {
  for (const LooseCover& loose : std::exchange(looseCovers_, {})) {
    if (defect_ || loose.registeredBy->cancelled) continue;
    defect_ = Defect{
        loose.step,
        fmt::format(
            "compensation '{}' covers the step '{}', which is not what its own branch awaits next",
            loose.compensation->name, loose.step)};
  }
}

Strand& Execution::runningStrand(const char* call) const {
  if (running_ != nullptr) return *running_;
  throw std::logic_error(
      fmt::format("{} is for a Flow, and not for a step or a constructor", call));
}

Branch::Uses& Execution::name(Wait& wait, Branch& branch) {
  if (wait.kind != StepKind::Receive) checkName(wait.name);
  Branch::Uses& uses = branch.names[wait.name];
  wait.branch = branch.path;
  wait.occurrence = ++uses.count;
  return uses;
}

void Execution::await(Wait& wait) {
  Strand& strand = *wait.strand;
  if (strand.cancelled) {
    wait.withdrawn = strand.stakes.cutShort = true;
    // Its cover has not missed it: another argument of `all` or `any` has ended at once.
    std::erase_if(looseCovers_, [&](const LooseCover& each) {
      return each.step == wait.name && each.compensation->branch == strand.branch->path;
    });
    if (++strand.refusals < maxRefusals) return goOn();
    defect_ = Defect{wait.name, "the code keeps catching Cancelled and waiting again: let it pass"};
    return;
  }
  wait.cover = std::exchange(name(wait, *strand.branch).cover, nullptr);
  if (wait.cover != nullptr) {
    std::erase_if(looseCovers_,
                  [&](const LooseCover& each) { return each.compensation == wait.cover; });
  }
  strand.wait = &wait;
  open(wait);
}

void Execution::await(Group& group) {
  Strand& parent = *group.strand;
  parent.awaited = &group;
  group.members_.resize(group.flows_.size());
  group.ended_.reserve(group.flows_.size());
  for (std::size_t i = 0; i < group.flows_.size(); ++i) {
    Strand& member = group.members_[i];
    member.execution = this;
    member.group = &group;
    member.cancelled = parent.cancelled;
    member.flow = group.flows_[i];
    member.flow->strand = &member;
    member.branch = parent.branch;
    if (!member.flow->isLibrarys) {
      Branch& outer = *parent.branch;
      member.ownBranch = std::make_unique<Branch>();
      member.branch = member.ownBranch.get();
      member.branch->path =
          fmt::format("{}{}{}", outer.path, outer.path.empty() ? "" : ".", ++outer.branches);
      noteBranch(member.branch->path, *member.flow);
    }
    ready_.push(&member);
  }
  if (parent.cancelled && ++parent.refusals >= maxRefusals) {
    defect_ = Defect{{}, "the code keeps catching Cancelled and waiting again: let it pass"};
  }
}

void Execution::cancel(Strand& strand) {
  if (std::exchange(strand.cancelled, true)) return;
  if (Wait* wait = strand.wait) {
    wait->cancelled = true;
    if (wait->step != noStep) cancelled.push(wait->step);
  }
  if (strand.awaited == nullptr) return;
  for (Strand& member : strand.awaited->members_) cancel(member);
}

std::uint64_t Execution::random() {
  // A step is not replayed, so it must not move the code's sequence on.
  if (running_ == nullptr) return onScheduler() ? randomNumber() : 0;
  Branch& branch = *running_->branch;
  ++note_.draws;
  return keyOf(root_, branch.path, {}, ++branch.randomNumbers).low;
}

bool Execution::refersToLocal(std::span<const std::byte> captures) const {
  const void* stackBottom = __builtin_frame_address(0);
  const auto stackSize =
      reinterpret_cast<std::uintptr_t>(stackTop_) - reinterpret_cast<std::uintptr_t>(stackBottom);
  for (std::uintptr_t word = 0; captures.size() >= sizeof word;
       captures = captures.subspan(sizeof word)) {
    std::memcpy(&word, captures.data(), sizeof word);
    if (liesIn(word, stackBottom, stackSize)) return true;
    for (const Strand* strand = running_; strand != nullptr;
         strand = strand->group != nullptr ? strand->group->strand : nullptr) {
      for (const FlowPromiseBase* flow = strand->flow; flow != nullptr; flow = flow->caller) {
        if (liesIn(word, flow->frame, flow->frameSize)) return true;
      }
    }
  }
  return false;
}

void Execution::addCompensation(WaitPtr compensation, std::string_view covered,
                                std::span<const std::byte> captures) {
  Strand& strand = runningStrand("compensate");
  Branch& branch = *strand.branch;
  if (refersToLocal(captures)) {
    throw std::logic_error(fmt::format(
        "compensation '{}' refers to a local, which will be gone when it runs: capture by value",
        compensation->name));
  }
  name(*compensation, branch);
  compensation->root = root_;
  compensation->ordinal = ++lastOrdinal_;
  if (strand.group != nullptr) strand.stakes.compensations.push_back(lastOrdinal_);
  if (covered.empty()) strand.stakes.keepsEffect = false;
  noteCompensation(*compensation, covered);
  if (!covered.empty()) {
    Branch::Uses& uses = branch.names[std::string(covered)];
    uses.cover = compensation.get();
    looseCovers_.push_back({uses.cover, running_, std::string(covered)});
    compensation->coveredKey = keyOf(root_, branch.path, covered, uses.count + 1);
  }
  compensations_.push_back(std::move(compensation));
}

}  // namespace perdure::workflow_detail
