#pragma once

#include <memory>
#include <utility>

#include "perdure/actor/detail/body.hpp"

#pragma GCC visibility push(default)

namespace perdure {
namespace detail {

class Handling;
class ReplyTicket;
class Target;

/// The untyped part of a Responder.
class PendingReply {
 public:
  /// Takes over the answering of the message that `handling` handles.
  explicit PendingReply(Handling& handling);
  /// Notes if it is becoming an argument of a coroutine, for `carriedBy`.
  PendingReply(PendingReply&& other) noexcept;
  PendingReply& operator=(PendingReply&&) noexcept = default;
  ~PendingReply();

  void send(Answer answer);
  bool abandoned() const;
  /// Null unless it is unanswered and `actor`, on whose thread this is called, is to answer it.
  Handling* handlingIn(const Target& actor) const;
  /// The same for a Responder among the arguments of the coroutine that was made last, if that is
  /// the one with this frame.
  static Handling* carriedBy(const void* frame, const Target& actor);

 private:
  struct Unanswered {
    void operator()(ReplyTicket* ticket) const;
  };
  std::unique_ptr<ReplyTicket, Unanswered> ticket_;
};

struct ResponderAccess {
  template <class R>
  static const PendingReply& pending(const R& responder) {
    return responder.pending_;
  }
};

}  // namespace detail

/// The right to answer one message later, taken as a handler's second parameter. It is usable from
/// any thread and keeps an entity loaded. The answer leaves once the actor's earlier writes are
/// durable; for a delivery it is the confirmation. Destroying it unanswered answers Unavailable,
/// or OutcomeUnknown if the actor has made a write since the message came.
///
/// A `background` task that takes it as an argument writes for its message, as the handler would.
/// Any other task says so with `consume(responder)`.
template <class T>
class Responder {
 public:
  explicit Responder(detail::Handling& handling) : pending_(handling) {}

  /// Only the first answer counts.
  void reply(Result<T> result) { pending_.send(detail::Answer::of(std::move(result))); }
  /// The asker timed out, was cancelled or disconnected, or has had its answer.
  bool abandoned() const { return pending_.abandoned(); }

 private:
  friend struct detail::ResponderAccess;
  detail::PendingReply pending_;
};

}  // namespace perdure

#pragma GCC visibility pop
