// A Handling is one task that an actor runs, most often a handler.
//
// The problem: a call such as `tell` must know which actor makes it, so that it can wait in that
// actor's gate, and the call may be made by a child task many coroutines deep. The Handling is
// therefore the Scope of its fiber, which child fibers inherit, and `Handling::current` finds it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "perdure/actor/detail/envelope.hpp"
#include "perdure/actor/detail/invocation.hpp"
#include "perdure/actor/detail/write_progress.hpp"
#include "perdure/delivery/detail/exactly_once.hpp"
#include "perdure/runtime/detail/scheduler.hpp"

namespace perdure::detail {

class Cell;
class Handling;

/// Keeps a handling from being destroyed. For its actor's thread.
class HandlingRef {
 public:
  HandlingRef() = default;
  explicit HandlingRef(Handling* handling);
  Handling* get() const { return handling_.get(); }

 private:
  struct LetGo {
    void operator()(Handling* handling) const;
  };
  std::unique_ptr<Handling, LetGo> handling_;
};

/// It lasts until its task, the children of that task and its Responder are all gone.
class Handling final : public Scope, public ListHook<Handling>, public Pooled {
 public:
  enum class Role : std::uint8_t {
    // These three take the actor's turn.
    Message,
    Start,
    Stop,
    /// The user's; cancelled when the incarnation ends.
    Background,
    /// The library's; awaited when the incarnation ends.
    Internal,
  };

  Handling(Cell& owner, Role what) : cell(&owner), role(what) { fiber_.emplace(*this); }

  static Handling* current() { return static_cast<Handling*>(currentScope()); }

  static bool takesTurn(Role what) { return what != Role::Background && what != Role::Internal; }
  bool takesTurn() const { return takesTurn(role); }
  bool running() const { return fiber_.has_value(); }
  /// Whether the running fiber is this task itself, and not a child of it.
  bool isCurrentFiber() const { return fiber_ && detail::current.fiber == &*fiber_; }
  /// Whether `target` cannot answer until this task has gone on.
  bool blocks(const Target& target) const;

  /// Runs what `invoke` returns up to its first wait. `invoke` counts as part of the task.
  template <class Invoke>
  void startNow(Invoke invoke) {
    Fiber* outer = std::exchange(detail::current.fiber, &*fiber_);
    try {
      fiber_->invocation = invoke();
    } catch (...) {
      fiber_->invocation = throwing(std::current_exception());
    }
    detail::current.fiber = outer;
    fiber_->startNow(fiber_->invocation.coroutine);
  }
  void start(Invocation invocation);
  void cancel() { fiber_->cancel(); }
  bool cancelled() const { return fiber_->cancelled(); }
  /// Destroys the task, wherever it stands. The caller holds a reference to this object.
  void destroyTask() { fiber_.reset(); }
  /// Whether its task has ended as most handlers do, leaving nothing behind that refers to it.
  bool isReusable() const {
    return role == Role::Message && !isShared() && !hasResponder && failure == nullptr &&
           progress.fixedVerdict == nullptr && !cancelled();
  }
  /// Destroys the task and the message of one that `isReusable`, ready for another message.
  void clear() {
    if (const auto task = std::exchange(fiber_->invocation.coroutine, nullptr)) task.destroy();
    message.reset();
    progress.firstWrite = progress.effect = progress.stretch = unattributed.ticket = 0;
    ahead = false;
  }
  void prefetchParts() const {
    if (fiber_) fiber_->prefetchRoot();
    prefetch(message.get());
    prefetch(request, sizeof(TrackedEnvelope));
  }

  /// Sends the task's output on its way.
  void emit(Envelope& envelope);
  /// Takes its Responder's answer.
  void respond(Answer answer);
  /// Its Responder was destroyed unanswered.
  void dropResponder(std::string why);
  /// Its message ends without the handler's answer. After a failed write or an abort that counts as
  /// a crash. Otherwise the library knows that the handler has left work undone, and says so.
  void noteCutShort();
  /// The handling of the unanswered message that this task's writes are for, if there is one.
  Handling* served() {
    Handling* owner = role == Role::Message ? this : responderOwner.get();
    return owner != nullptr && owner->request != nullptr ? owner : nullptr;
  }
  /// Fails its message, its later writes and its later output, unless something has already.
  void fail(Error error);

  std::string describe() const override;
  Task<void> catchUp() override;

  /// Null once its incarnation has ended.
  Cell* cell;
  /// The message that it handles. Null once that has been answered.
  Envelope* request = nullptr;
  BodyPtr message;
  std::unique_ptr<Error> failure;
  /// A Responder's answer that waits for the handler's end, since the handler may yet write.
  std::unique_ptr<Answer> earlyAnswer;
  /// For a background task: the handling whose Responder it was given.
  HandlingRef responderOwner;
  /// For a KeyedAsk, the token is its key and the sequence is 0.
  RawId delivery;
  /// The actor's last ticket before this began.
  std::uint64_t ticketBefore = 0;
  WriteProgress progress;
  UnattributedWrite unattributed;
  /// Its refused writes that it has not awaited or asked about.
  std::uint32_t unheardRefusals = 0;
  /// What its message counts in the memory budget, until the task ends.
  std::uint32_t weight = 0;
  const Role role;
  bool hasResponder = false;

 private:
  struct Root final : Fiber {
    explicit Root(Handling& handling) : Fiber(&handling) {}
    ~Root() override {
      if (invocation.coroutine) invocation.coroutine.destroy();
    }
    void finished() override;
    Invocation invocation;
  };

  static Invocation throwing(std::exception_ptr exception);
  void unused() override;

  std::optional<Root> fiber_;
};

inline Ended::Answer classify(const Answer& answer) {
  if (answer.error == nullptr) return Ended::Answer::Success;
  const bool rejects = answer.error->code == ErrorCode::Rejected;
  return rejects ? Ended::Answer::Rejection : Ended::Answer::OtherError;
}

/// Makes an asker's answer agree with what was written for it, so that no code says that nothing
/// was stored once something was. The answer has an error, or the progress a fixed verdict.
void fitToWrites(Answer& answer, const WriteProgress& progress);

}  // namespace perdure::detail
