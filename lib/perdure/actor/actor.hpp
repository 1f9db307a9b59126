#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "perdure/actor/actor_ref.hpp"
#include "perdure/actor/responder.hpp"
#include "perdure/delivery/delivery_id.hpp"
#include "perdure/runtime/task_of.hpp"

#pragma GCC visibility push(default)

namespace perdure {

class System;

namespace detail {

class Cell;

/// The part of Actor that does not depend on its protocol.
class ActorBase {
 public:
  ActorBase(const ActorBase&) = delete;
  ActorBase& operator=(const ActorBase&) = delete;
  virtual ~ActorBase();

  /// Runs after recovery and before any message, at each restart too. An error restarts the actor.
  virtual Task<Result<void>> onStart();
  /// Runs when the actor is stopped or unloaded and at shutdown, but not after a failure.
  virtual Task<void> onStop();

 protected:
  /// Only a System constructs actors.
  ActorBase();

  std::string_view id() const;
  System& system() const;
  /// The wall clock and random numbers. Use these, and a simulation controls them.
  Timestamp now() const;
  std::uint64_t random();
  /// The id of the message being handled, if it is a delivery or a durable timer.
  std::optional<DeliveryId> deliveryId() const;

  /// Runs `task` on the actor's thread beside its handlers. It is cancelled when the actor stops or
  /// restarts, and keeps an entity loaded. An error counts as a handler's exception does.
  void background(Task<Result<void>> task);
  /// The same for the task that `callable` returns. The callable is kept until that has ended.
  template <MakesTaskOf<Result<void>> F>
  void background(F&& callable) {
    background(keepAndRun(std::forward<F>(callable)));
  }
  /// Also withdraws the timer's message if that is in the mailbox.
  void cancelTimer(std::string_view key);

 private:
  friend struct ActorAccess;
  Cell& cell_;
};

/// What the typed classes need, kept out of the names that users' actors inherit.
struct ActorAccess {
  static Cell& cell(const ActorBase& actor) { return actor.cell_; }
  static TargetPtr self(const ActorBase& actor);
  static TargetPtr sibling(const ActorBase& actor, std::string_view name);
  static void startTimer(ActorBase& actor, std::string_view key, Duration delay, BodyPtr message);
};

}  // namespace detail

/// An actor that handles the messages of `P`, a `Messages<...>`, one at a time. For each message M
/// it has one of:
///
///     Task<Result<ReplyOf<M>>> handle(M);
///     Task<ReplyOf<M>> handle(M);
///     Task<void> handle(M, Responder<ReplyOf<M>>);
///
/// An exception fails its message and restarts the actor, which keeps its mailbox. The protected
/// functions are for the actor's own thread.
template <class P>
class Actor : public detail::ActorBase {
 public:
  using Protocol = P;

 protected:
  ActorRef<P> self() const { return detail::RefAccess::make<P>(detail::ActorAccess::self(*this)); }
  /// Another entity of the same kind; for a spawned actor, another spawned one.
  ActorRef<P> sibling(std::string_view name) const {
    return detail::RefAccess::make<P>(detail::ActorAccess::sibling(*this, name));
  }

  /// Sends the actor a message once, after `delay`. It replaces a timer with the same key, keeps an
  /// entity loaded, and does not survive a restart.
  template <class M = detail::Deduce, class... A>
  void startTimer(std::string_view key, Duration delay, A&&... message) {
    detail::ActorAccess::startTimer(*this, key, delay,
                                    detail::makeMessageFor<P, M>(std::forward<A>(message)...));
  }
};

}  // namespace perdure

#pragma GCC visibility pop
