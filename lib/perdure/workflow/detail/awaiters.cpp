// The compiled side of strand.hpp, waits.hpp and definition.hpp.
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "perdure/workflow/detail/execution.hpp"

namespace perdure::workflow_detail {
namespace {

/// What a handle of g++ points to.
struct FrameHead {
  void (*resume)(void* frame);
  void (*destroy)(void* frame);
};

FrameHead headOf(std::coroutine_handle<> coroutine) {
  FrameHead head{};
  std::memcpy(&head, coroutine.address(), sizeof head);
  return head;
}

void requireUnstarted(const FlowPromiseBase& flow) {
  if (flow.strand != nullptr) throw std::logic_error("a Flow is awaited only once");
}

Flow<void> sleeping(std::optional<Duration> after, std::optional<Timestamp> until) {
  Wait awaited(StepKind::Sleep, "sleep");
  awaited.after = after;
  awaited.until = until;
  co_await awaited;
}

}  // namespace

Result<void> checkSize(std::string_view what, std::size_t size) {
  if (size <= maxWorkflowValueSize) return {};
  return fail(ErrorCode::TooLarge,
              fmt::format("{} takes {} bytes, and the limit is {}: store it elsewhere, and pass on "
                          "a reference to it",
                          what, size, maxWorkflowValueSize));
}

bool isCancellation(const std::exception_ptr& exception) {
  if (!exception) return false;
  try {
    std::rethrow_exception(exception);
  } catch (const Cancelled&) {
    return true;
  } catch (...) {
    return false;
  }
}

Wait::~Wait() = default;
Task<Result<AnyValue>> Wait::attempt(const Attempt&) {
  brokenInvariant("only a step has attempts");
}
Result<Record> Wait::delivery() const { brokenInvariant("only a call has a message"); }
Result<void> Wait::accept(const AnyValue&) { return {}; }

void Wait::suspend() { strand->execution->await(*this); }

void Wait::await_resume() const {
  if (withdrawn) throw Cancelled();
}

void FlowPromiseBase::resume() const {
  frame == coroutine.address() ? coroutine.resume() : headOf(coroutine).resume(frame);
}

void FlowPromiseBase::destroy() const {
  frame == coroutine.address() ? coroutine.destroy() : headOf(coroutine).destroy(frame);
}

void FlowPromiseBase::enter(FlowPromiseBase& awaiting) {
  requireUnstarted(*this);
  caller = &awaiting;
  strand = awaiting.strand;
  strand->flow = this;
  strand->execution->goOn();
}

void FlowPromiseBase::leave() noexcept {
  strand->flow = caller;
  if (!strand->stakes.held.empty()) strand->execution->handOver(*strand, *this);
  caller != nullptr ? strand->execution->goOn() : strand->execution->strandEnded(*strand, *this);
}

Group::Group(Until until, std::vector<FlowPromiseBase*> flows)
    : until_(until), flows_(std::move(flows)) {
  for (const FlowPromiseBase* flow : flows_) requireUnstarted(*flow);
}

Group::~Group() = default;

void Group::suspend() { strand->execution->await(*this); }

std::size_t Group::await_resume() const {
  if (exception_) std::rethrow_exception(exception_);
  const bool cancelled =
      until_ == Until::First ? flows_[winner_]->exception != nullptr : anyCancelled_ && !anyUnseen_;
  if (cancelled) throw Cancelled();
  return winner_;
}

Result<AnyValue> Definition::takeSignal(AnyValue signal) const {
  const auto type = std::ranges::find(signals, signal.typeName(), &SignalType::first);
  if (type != signals.end()) return type->second.convert(std::move(signal));
  return fail(ErrorCode::Invalid,
              fmt::format("'{}' is not among the workflow's Signals", signal.typeName()));
}

WorkflowBase::WorkflowBase() : execution_(Execution::underConstruction()) {}
WorkflowBase::~WorkflowBase() = default;

const std::string& WorkflowBase::id() const { return execution_.id(); }
Timestamp WorkflowBase::now() const { return execution_.now(); }
std::uint64_t WorkflowBase::random() { return execution_.random(); }
bool WorkflowBase::patched(std::string_view name) { return execution_.patched(name); }

Flow<void> WorkflowAccess::sleep(std::optional<Duration> after, std::optional<Timestamp> until) {
  return FlowAccess::asLibrarys(sleeping(after, until));
}

void WorkflowAccess::compensate(WorkflowBase& workflow, WaitPtr compensation,
                                std::string_view covered, std::span<const std::byte> captures) {
  workflow.execution_.addCompensation(std::move(compensation), covered, captures);
}

tl::unexpected<Error> WorkflowAccess::continueAsNew(WorkflowBase& workflow,
                                                    Result<AnyValue> input) {
  return workflow.execution_.continueAsNew(valueOrThrow(std::move(input)));
}

}  // namespace perdure::workflow_detail
