#pragma once

#include <memory>
#include <utility>

#include "perdure/actor/detail/body.hpp"

namespace perdure {
namespace detail {

class Handling;
class ReplyTicket;

/// The untyped part of a Responder.
class PendingReply {
 public:
  /// Takes over the answering of the message that `handling` handles.
  explicit PendingReply(Handling& handling);
  void send(Answer answer);
  bool abandoned() const;

 private:
  struct Unanswered {
    void operator()(ReplyTicket* ticket) const;
  };
  std::unique_ptr<ReplyTicket, Unanswered> ticket_;
};

}  // namespace detail

/// The right to answer one message later, taken as a handler's second parameter. It is usable from
/// any thread and keeps an entity loaded. The answer leaves once the actor's earlier writes are
/// durable; for a delivery it is the confirmation. Destroying it unanswered answers Unavailable,
/// or OutcomeUnknown if its handler has made a write.
template <class T>
class Responder {
 public:
  explicit Responder(detail::Handling& handling) : pending_(handling) {}

  /// Only the first answer counts.
  void reply(Result<T> result) { pending_.send(detail::Answer::of(std::move(result))); }
  /// The asker timed out, was cancelled or disconnected, or has had its answer.
  bool abandoned() const { return pending_.abandoned(); }

 private:
  detail::PendingReply pending_;
};

}  // namespace perdure
