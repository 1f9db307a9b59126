#include "perdure/actor/responder.hpp"

#include "perdure/actor/detail/cell.hpp"

namespace perdure::detail {

/// What a Responder holds, and the envelope that takes its answer back to the actor. It keeps the
/// Handling and its request alive, and touches them only on their own thread, or once that has
/// closed.
class ReplyTicket final : public Envelope {
 public:
  explicit ReplyTicket(Handling& handling)
      : Envelope(Type::Reply, handling.cell->target()),
        handling_(handling),
        request_(*handling.request) {
    invariant(!handling_.hasResponder, "a message has at most one Responder");
    handling_.hasResponder = true;
    handling_.retain();
    handling_.cell->responderTaken(request_);
  }

  const Envelope& request() const { return request_; }
  Handling* handlingIn(const Target& actor) const {
    return target.get() == &actor && handling_.cell != nullptr ? &handling_ : nullptr;
  }

  void send(Answer result) {
    answer = std::move(result);
    // The actor's own gate comes later, so passing it now as well would cost a second commit.
    Handling* sender = Handling::current();
    if (sender != nullptr && sender->unheardRefusals != 0) {
      sender->fail({ErrorCode::Unavailable, "it answered before it awaited a refused write"});
    }
    const bool own = sender != nullptr && sender->cell != nullptr && sender->failure == nullptr &&
                     sender->cell->target().get() == target.get();
    if (!own) return post(*this);
    if (!unanswered_ && handling_.cell != nullptr) {
      handling_.cell->attributeWrites(*sender, handling_, answer);
    }
    arrived();
  }

  void sendNothing() {
    unanswered_ = true;
    send(Answer(
        {ErrorCode::Unavailable, toString(target->address()) + " dropped the message unanswered"}));
  }

  /// A gate on the way has failed it. The message was handled, in part at least.
  void completed() override {
    answer.error->code = ErrorCode::OutcomeUnknown;
    reopen();
    route(*this);
  }
  void run() override { arrived(); }
  void drop() override { arrived(); }

 private:
  void arrived() {
    const std::unique_ptr<ReplyTicket> self(this);
    if (handling_.cell != nullptr) handling_.cell->responderUsed();
    if (unanswered_ && answer.error->code == ErrorCode::Unavailable) {
      handling_.dropResponder(std::move(answer.error->message));
    } else {
      handling_.respond(std::move(answer));
    }
    handling_.release();
  }

  Handling& handling_;
  const Envelope& request_;
  bool unanswered_ = false;
};

PendingReply::PendingReply(Handling& handling) : ticket_(new ReplyTicket(handling)) {}

PendingReply::PendingReply(PendingReply&& other) noexcept : ticket_(std::move(other.ticket_)) {
  if (newestFrame.cargo == &other) newestFrame.cargo = nullptr;
  if (newestFrame.holds(this)) newestFrame.cargo = this;
}

PendingReply::~PendingReply() {
  if (newestFrame.cargo == this) newestFrame.cargo = nullptr;
}

Handling* PendingReply::handlingIn(const Target& actor) const {
  return ticket_ != nullptr ? ticket_->handlingIn(actor) : nullptr;
}

Handling* PendingReply::carriedBy(const void* frame, const Target& actor) {
  if (newestFrame.cargo == nullptr || !newestFrame.holds(frame)) return nullptr;
  return static_cast<const PendingReply*>(newestFrame.cargo)->handlingIn(actor);
}

void PendingReply::send(Answer answer) {
  if (ticket_ != nullptr) ticket_.release()->send(std::move(answer));
}

bool PendingReply::abandoned() const {
  return ticket_ == nullptr || ticket_->request().abandoned.load(std::memory_order_relaxed);
}

void PendingReply::Unanswered::operator()(ReplyTicket* ticket) const { ticket->sendNothing(); }

}  // namespace perdure::detail
