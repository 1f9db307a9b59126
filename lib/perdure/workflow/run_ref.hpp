// Starting, steering and watching the runs of workflows, from outside them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "perdure/system/system.hpp"
#include "perdure/workflow/detail/definition.hpp"
#include "perdure/workflow/run_status.hpp"

#pragma GCC visibility push(default)

namespace perdure {

/// The address of a run of any workflow, cheap to copy and usable from any thread. Its calls work
/// wherever `ask` does, complete once they are durable, and fail as `ask` can. All but a start give
/// NotFound if no such run exists.
class RunRef {
 public:
  /// Empty: every call fails.
  RunRef() = default;
  explicit RunRef(ActorRef<workflow_detail::RunProtocol> actor) : actor_(std::move(actor)) {}

  std::string_view id() const { return actor_.id(); }

  /// These three are `Run`'s `start`, `signal` and `result`, for code that does not know the types.
  Task<Result<void>> startWith(Result<AnyValue> input) const;
  Task<Result<void>> signalWith(Result<AnyValue> signal,
                                std::optional<std::string_view> key = {}) const;
  Task<Result<AnyValue>> anyResult() const;

  /// Asks the run to stop and compensate; `result` waits for that. Invalid if it has ended in
  /// another way.
  Task<Result<void>> cancel() const;
  /// Ends the run and its children at once, as Cancelled, with no compensation.
  Task<Result<void>> kill() const;
  /// Lets a paused run go on: it replays its history, and tries again each step that is stuck.
  Task<Result<void>> resume() const;
  /// Ends each back-off, and resumes the run if it is paused.
  Task<Result<void>> retryNow() const;
  /// Starts run `id`, of the same kind, with this run's input and the outcomes that it had before
  /// the first step of that name, or the step of that `RunStep::number`. Repeating it does nothing.
  Task<Result<void>> fork(std::string id, std::string step) const;
  Task<Result<void>> fork(std::string id, std::uint32_t step) const;
  /// Purges a run that has ended, ahead of its retention.
  Task<Result<void>> purge() const;

  Task<Result<RunStatus>> status() const;
  /// Up to `limit` steps from number `first` on, with their values. It gives fewer if they are
  /// large, and none only at the end.
  Task<Result<std::vector<RunStep>>> steps(std::uint32_t first = 0, std::size_t limit = 1000) const;
  /// Replays the history, also of a run that has ended, against the code that hosts it. It runs no
  /// step and writes nothing. Invalid, naming the step, if they do not match.
  Task<Result<void>> check() const;

  /// The run's actor, as the destination of a delivery.
  const ActorRef<workflow_detail::RunProtocol>& actor() const { return actor_; }

 private:
  ActorRef<workflow_detail::RunProtocol> actor_;
};

/// The address of a run of the workflow `W`. Each call takes a value, or its type and its fields.
template <class W>
class Run : public RunRef {
 public:
  using RunRef::RunRef;

  /// Starting it again with equal input does nothing. Other input is Invalid.
  template <class I = extension::Deduce, class... A>
  Task<Result<void>> start(A&&... input) const {
    return startWith(packInput<I>(std::forward<A>(input)...));
  }
  /// The run keeps it until it receives it. Invalid if the run has ended; Full at its limit.
  template <class S = extension::Deduce, class... A>
  Task<Result<void>> signal(A&&... signal) const {
    return signalWith(packSignal<S>(std::forward<A>(signal)...));
  }
  /// The same with an idempotency key, so that it can be repeated. See docs/idempotency.md.
  template <class S = extension::Deduce, class... A>
  Task<Result<void>> signalOnce(std::string_view key, A&&... signal) const {
    return signalWith(packSignal<S>(std::forward<A>(signal)...), key);
  }

  /// `start` and `signal` as deliveries, for an actor's `persist`. What the run refuses for good is
  /// rejected. They throw BadResult if the value cannot be encoded.
  template <class I = extension::Deduce, class... A>
  Record deliverStart(A&&... input) const {
    return makeDelivery<workflow_detail::Start>(
        actor(), valueOrThrow(packInput<I>(std::forward<A>(input)...)));
  }
  template <class S = extension::Deduce, class... A>
  Record deliverSignal(A&&... signal) const {
    return makeDelivery<workflow_detail::Signal>(
        actor(), valueOrThrow(packSignal<S>(std::forward<A>(signal)...)));
  }

  /// The run's own Result, whenever it ends; Cancelled after `cancel` or `kill`. It has no timeout,
  /// and asks again after a lost connection or a failover, for up to a minute without an answer.
  auto result() const { return typed<ReplyOf<workflow_detail::InputOf<W>>>(anyResult()); }

  template <class I, class... A>
  static Result<AnyValue> packInput(A&&... input) {
    using Input = extension::Picked<I, A...>;
    static_assert(std::is_same_v<Input, workflow_detail::InputOf<W>>,
                  "perdure: this is not the workflow's input");
    return workflow_detail::packFields<Input>(std::forward<A>(input)...);
  }

 private:
  template <class S, class... A>
  static Result<AnyValue> packSignal(A&&... signal) {
    using Signal = extension::Picked<S, A...>;
    static_assert(extension::in<Signal>(typename W::PerdureSignals{}),
                  "perdure: this type is not among the workflow's Signals");
    return workflow_detail::packFields<Signal>(std::forward<A>(signal)...);
  }

  template <class T>
  static Task<Result<T>> typed(Task<Result<AnyValue>> task) {
    PERDURE_TRY(const AnyValue value, co_await task);
    if constexpr (std::is_void_v<T>) {
      co_return {};
    } else {
      co_return value.as<T>();
    }
  }
};

/// Up to `limit` of the runs in that state, of every kind in the journal, after `after`. Those of
/// one kind lie together, sorted by id. It reads an index, and loads no run.
Task<Result<std::vector<RunSummary>>> listRuns(System& system, RunState state,
                                               const std::optional<RunSummary>& after = {},
                                               std::size_t limit = 1000);

/// Up to `limit` of the runs, of every kind, that are paused or are retrying a step. They are
/// sorted by `since`, kind and id, and follow those three of `after`. It reads an index, and loads
/// no run.
Task<Result<std::vector<StuckRun>>> listStuckRuns(System& system,
                                                  const std::optional<StuckRun>& after = {},
                                                  std::size_t limit = 1000);

/// The runs of one kind, for code that does not know its class. Cheap to copy, and usable from any
/// thread. Pass it to `System::expose` to let peers reach them.
class WorkflowKind : public Entities<workflow_detail::RunProtocol> {
 public:
  /// Empty: every call through it fails.
  WorkflowKind() = default;
  /// "kind", or "peer/kind". It is valid before the kind is hosted.
  WorkflowKind(System& system, std::string_view kind);
  WorkflowKind(System& system, std::string_view kind, WorkflowOptions options,
               workflow_detail::Definition definition);

  /// An id is any 1 to 255 bytes.
  RunRef operator[](std::string_view id) const { return RunRef(Entities::operator[](id)); }

  /// As `listRuns`, for the ids of this kind after `after`. Invalid for a peer's kind.
  Task<Result<std::vector<RunSummary>>> list(RunState state, std::string_view after = {},
                                             std::size_t limit = 1000) const;

 private:
  struct Listing;
  std::shared_ptr<const Listing> listing_;
};

/// The runs of one kind whose class is `W`, which may be incomplete until a call is made.
template <class W>
class Workflows : public WorkflowKind {
 public:
  using Class = W;
  using WorkflowKind::WorkflowKind;
  Run<W> operator[](std::string_view id) const { return Run<W>(Entities::operator[](id)); }
};

}  // namespace perdure

#pragma GCC visibility pop
