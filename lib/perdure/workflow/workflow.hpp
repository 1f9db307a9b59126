// A long process as one coroutine. See docs/workflows.md.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

// IWYU pragma: begin_exports
#include "perdure/runtime/runtime.hpp"
#include "perdure/workflow/flow.hpp"
#include "perdure/workflow/options.hpp"
#include "perdure/workflow/run_ref.hpp"
#include "perdure/workflow/run_status.hpp"
// IWYU pragma: end_exports

#pragma GCC visibility push(default)

namespace perdure {

/// A workflow has a public `Flow<Result<ReplyOf<Input>>> run(Input)`. Perdure stores the outcome of
/// each thing that it awaits, and after a restart runs it again, on a new object, with those
/// outcomes. So outside its steps the code must depend on nothing else, and have no effect.
///
/// A name has 1 to 200 bytes. Each wait throws Cancelled if the run, or its branch, is cancelled
/// before the wait has had an effect.
template <class Input, class SignalList = Signals<>>
class Workflow : public workflow_detail::WorkflowBase {
  using Access = workflow_detail::WorkflowAccess;
  template <class T>
  using Member = workflow_detail::Member<T>;

 public:
  using PerdureInput = Input;
  using PerdureSignals = SignalList;

 protected:
  /// Runs `callable(Attempt)` at least once, until it gives a value or `fail("reason")`, and never
  /// again once that is stored. Any other error, or an exception, is retried.
  template <class F>
  static auto step(std::string_view name, F&& callable, StepOptions options = {}) {
    extension::guardKept<F>();
    using T = workflow_detail::StepValue<F>;
    using Step = workflow_detail::StepWait<T, std::decay_t<extension::Unwrapped<F>>>;
    return awaiting<T>(
        std::make_unique<Step>(name, extension::unwrap(std::forward<F>(callable)), options));
  }

  /// Delivers a message, so a PersistentActor handles it exactly once. It gives the rejection, if
  /// there is one, but no reply.
  template <class M = extension::Deduce, class P, class... A>
  static Flow<Result<void>> call(std::string_view name, const ActorRef<P>& actor, A&&... message) {
    return awaiting<void>(workflow_detail::makeCall<M>(name, actor, std::forward<A>(message)...));
  }

  /// By the wall clock.
  template <class Rep = Duration::rep, class Period = Duration::period>
  static Flow<void> sleepFor(std::chrono::duration<Rep, Period> duration) {
    return Access::sleep(workflow_detail::saturate<Duration>(duration), {});
  }
  template <class D>
  static Flow<void> sleepUntil(std::chrono::sys_time<D> time) {
    return Access::sleep(
        {}, Timestamp(workflow_detail::saturate<Timestamp::duration>(time.time_since_epoch())));
  }

  /// The oldest signal of that type that the run has not received.
  template <class S>
  static Flow<S> receive() {
    return receiving<S, S>({});
  }
  /// The same, or nothing if none comes within `limit`.
  template <class S, class Rep = Duration::rep, class Period = Duration::period>
  static Flow<std::optional<S>> receive(std::chrono::duration<Rep, Period> limit) {
    return receiving<S, std::optional<S>>(workflow_detail::saturate<Duration>(limit));
  }

  /// Runs them side by side, and gives all their values; a std::monostate stands for `void`.
  template <class... T>
  static Flow<std::tuple<Member<T>...>> all(Flow<T>... flows) {
    return own(workflow_detail::allOf(std::move(flows)...));
  }
  template <class T>
  static Flow<std::vector<Member<T>>> all(std::vector<Flow<T>>&& flows) {
    return own(workflow_detail::allIn(std::move(flows)));
  }
  /// It leaves the vector empty.
  template <class T>
  static Flow<std::vector<Member<T>>> all(std::vector<Flow<T>>& flows) {
    return all(std::exchange(flows, {}));
  }
  /// Gives the value of the first that ends. It cancels the others, waits for their steps and
  /// calls, and runs their compensations. One that has had an effect which no compensation undoes
  /// wins over a first that has had none, such as a sleep. If two steps have, the run pauses.
  template <class First, class... T>
  static Flow<std::variant<Member<First>, Member<T>...>> any(Flow<First> first, Flow<T>... rest) {
    return own(workflow_detail::anyOf(std::move(first), std::move(rest)...));
  }

  /// Starts a run of `kind`, whose id is `name`, '-' and the step's key, and gives its result.
  /// Cancelling or killing this run does the same to the child.
  template <class I = extension::Deduce, class W, class... A>
  static auto child(std::string_view name, const Workflows<W>& kind, A&&... input) {
    return starting<ReplyOf<workflow_detail::InputOf<W>>>(
        StepKind::Child, name, kind, Run<W>::template packInput<I>(std::forward<A>(input)...));
  }
  /// The same for a child that goes its own way. It gives the child's id once that has started.
  template <class I = extension::Deduce, class W, class... A>
  static Flow<Result<std::string>> detachedChild(std::string_view name, const Workflows<W>& kind,
                                                 A&&... input) {
    return starting<std::string>(StepKind::DetachedChild, name, kind,
                                 Run<W>::template packInput<I>(std::forward<A>(input)...));
  }

  /// Registers a step that runs if the run fails or is cancelled, or if its branch loses in `any`,
  /// before those registered earlier. That is after its Flow has returned, so capture locals by
  /// value. If it fails, the run pauses.
  template <class F>
    requires std::invocable<std::decay_t<extension::Unwrapped<F>>&, Attempt>
  void compensate(std::string_view name, F&& callable, StepOptions options = {}) {
    compensate(name, Covers{}, std::forward<F>(callable), options);
  }
  /// The same before a step, which it undoes by `Attempt::coveredKey`, whether that step took
  /// effect or not. Cancelling the step while its outcome is unknown then does not pause the run.
  template <class F>
  void compensate(std::string_view name, Covers covers, F&& callable, StepOptions options = {}) {
    using Callable = std::decay_t<extension::Unwrapped<F>>;
    static_assert(workflow_detail::StepCallable<F>,
                  "perdure: a step's callable takes an Attempt and returns a Task<Result<T>>");
    // Both compilers give a closure with a reference among its captures no standard layout.
    constexpr bool mayRefer = extension::Closure<Callable> && !std::is_standard_layout_v<Callable>;
    static_assert(!mayRefer || !std::is_trivially_copyable_v<Callable>,
                  "perdure: a compensation outlives the locals of run; capture them by value, as "
                  "in [this, payment]");
    auto wait = std::make_unique<workflow_detail::StepWait<void, Callable>>(
        name, extension::unwrap(std::forward<F>(callable)), options);
    const auto captures = std::as_bytes(std::span(&wait->callable, mayRefer ? 1 : 0));
    Access::compensate(*this, std::move(wait), covers.step, captures);
  }
  /// Registers a call likewise.
  template <class M = extension::Deduce, class P, class... A>
  void compensate(std::string_view name, const ActorRef<P>& actor, const A&... message) {
    Access::compensate(*this, workflow_detail::makeCall<M>(name, actor, message...), {}, {});
  }

  /// For `co_return`: begins the run again, with this input and an empty history. It keeps its id,
  /// its pending signals and those who await it, and forgets its compensations.
  template <class I = extension::Deduce, class... A>
  [[nodiscard("perdure: co_return this")]] tl::unexpected<Error> continueAsNew(const A&... input) {
    return Access::continueAsNew(*this, Run<Workflow>::template packInput<I>(input...));
  }

 private:
  template <class T>
  static Flow<T> own(Flow<T> flow) {
    return workflow_detail::FlowAccess::asLibrarys(std::move(flow));
  }
  template <class T>
  static Flow<Result<T>> awaiting(std::unique_ptr<workflow_detail::ValueWait<T>> wait) {
    return own(workflow_detail::resultOf<T>(std::move(wait)));
  }
  template <class S, class Given>
  static Flow<Given> receiving(std::optional<Duration> limit) {
    static_assert(extension::in<S>(SignalList{}),
                  "perdure: this type is not among the workflow's Signals");
    return own(workflow_detail::signalWithin<S, Given>(limit));
  }
  template <class T>
  static Flow<Result<T>> starting(StepKind how, std::string_view name, const WorkflowKind& kind,
                                  Result<AnyValue> input) {
    auto wait = std::make_unique<workflow_detail::ValueWait<T>>(how, name);
    input ? void(wait->input = std::move(*input)) : void(wait->defect = std::move(input).error());
    wait->childNamed = [kind](std::string_view id) { return kind[id].actor(); };
    return awaiting<T>(std::move(wait));
  }
};

/// Hosts the runs of `W` as entities of a kind, whose name has 1 to 128 bytes and no '/'. The
/// arguments are kept, and passed to the constructor at each replay. Runs that have work to do go
/// on by themselves.
template <class W, class... Args>
Workflows<W> hostWorkflow(System& system, std::string_view kind, WorkflowOptions options,
                          Args... arguments) {
  return Workflows<W>(system, kind, std::move(options),
                      workflow_detail::definitionOf<W>(std::move(arguments)...));
}
template <class W, class... Args>
Workflows<W> hostWorkflow(System& system, std::string_view kind, Args... arguments) {
  return hostWorkflow<W>(system, kind, WorkflowOptions(), std::move(arguments)...);
}

/// "kind", or "peer/kind". It is valid before `hostWorkflow`, so cycles can be wired.
template <class W>
Workflows<W> workflows(System& system, std::string_view kind) {
  return Workflows<W>(system, kind);
}

}  // namespace perdure

#pragma GCC visibility pop
