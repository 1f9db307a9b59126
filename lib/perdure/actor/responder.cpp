#include "perdure/actor/responder.hpp"

#include "perdure/actor/detail/cell.hpp"

namespace perdure::detail {

/// Keeps the handling and its request alive, and touches them only on their own thread, or once
/// that has closed.
class ReplyTicket final : public Envelope {
 public:
  explicit ReplyTicket(Handling& handling)
      : Envelope(Type::Reply, handling.cell->target()),
        handling_(handling),
        request_(*handling.request) {
    handling_.hasResponder = true;
    handling_.retain();
  }

  const Envelope& request() const { return request_; }

  void send(Answer result) {
    answer = std::move(result);
    // The actor's own gate comes later, so passing it now as well would cost a second commit.
    const Handling* sender = Handling::current();
    const bool own = sender != nullptr && sender->cell != nullptr && sender->failure == nullptr &&
                     sender->cell->target().get() == target.get();
    if (own) return arrived();
    post(*this);
  }

  void sendNothing() {
    unanswered_ = true;
    send(Answer(
        {ErrorCode::Unavailable, toString(target->address()) + " dropped the message unanswered"}));
  }

  /// A gate on the way has failed it. The message was handled, in part at least.
  void complete() override {
    answer.error->code = ErrorCode::OutcomeUnknown;
    route(*this);
  }
  void run() override { arrived(); }
  void drop() override { arrived(); }

 private:
  void arrived() {
    const std::unique_ptr<ReplyTicket> self(this);
    // Unavailable invites the asker to try again, which would store the handler's write twice.
    if (unanswered_ && handling_.firstWrite != 0) answer.error->code = ErrorCode::OutcomeUnknown;
    handling_.respond(std::move(answer));
    handling_.release();
  }

  Handling& handling_;
  const Envelope& request_;
  bool unanswered_ = false;
};

PendingReply::PendingReply(Handling& handling) : ticket_(new ReplyTicket(handling)) {}

void PendingReply::send(Answer answer) {
  if (ticket_ != nullptr) ticket_.release()->send(std::move(answer));
}

bool PendingReply::abandoned() const {
  return ticket_ == nullptr || ticket_->request().abandoned.load(std::memory_order_relaxed);
}

void PendingReply::Unanswered::operator()(ReplyTicket* ticket) const { ticket->sendNothing(); }

}  // namespace perdure::detail
