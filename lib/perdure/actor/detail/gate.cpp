#include "perdure/actor/detail/gate.hpp"

#include <fmt/format.h>

#include "perdure/core/detail/probe.hpp"

namespace perdure::detail {
namespace {

/// A handler that was let in may finish an ordinary job, however little memory others have left.
constexpr std::uint32_t alwaysHeld = 64;

}  // namespace

[[gnu::noinline]] void Gate::hold(Envelope& envelope) {
  if (failure_) return refuse(envelope);
  if (!memory_.hasRoom() && size_ >= alwaysHeld && !envelope.answered &&
      envelope.traits().takesRoom) {
    probe<"actor: a gate is full">();
    return envelope.refuse(
        {ErrorCode::Full, fmt::format("{} messages wait for their sender's writes, and "
                                      "Limits::memory has room for no more: let it "
                                      "co_await flush() now and then",
                                      size_)});
  }
  envelope.ticket = issued_;
  held_.pushBack(envelope);
  ++size_;
  memory_.take(envelope.weigh());
}

Envelope& Gate::takeOut(Envelope& held) {
  held.unlink();
  --size_;
  memory_.giveBack(held.weight);
  return held;
}

void Gate::open(std::uint64_t ticket) {
  invariant(ticket > durable_ && ticket <= issued_, "writes land in the order of their tickets");
  // Whatever the journal says of a write after a failed one, its handler has been told otherwise.
  durable_ = hasFailed(ticket) ? std::max(durable_, failure_->ticket - 1) : ticket;
  while (!held_.empty() && isDurable(held_.front()->ticket)) release(takeOut(*held_.front()));
}

void Gate::fail(std::uint64_t ticket, Error error) {
  invariant(ticket > durable_ && ticket <= issued_, "only a write that is undecided can fail");
  if (hasFailed(ticket)) return;
  failure_ = std::make_unique<Failure>(Failure{ticket, std::move(error)});
  List<Envelope> failed;
  while (!held_.empty() && hasFailed(held_.back()->ticket))
    failed.pushFront(takeOut(*held_.back()));
  while (Envelope* envelope = failed.popFront()) refuse(*envelope);
}

Error Gate::failureFor(std::uint64_t firstWrite) const {
  invariant(failure_ != nullptr, "output is refused only after a write has failed");
  const Error& cause = failure_->error;
  if (firstWrite == 0) {
    return {ErrorCode::Unavailable,
            "nothing was stored, as an earlier write failed: " + cause.message};
  }
  if (!hasFailed(firstWrite) || cause.code == ErrorCode::OutcomeUnknown) {
    return {ErrorCode::OutcomeUnknown, "the outcome is unknown: " + cause.message};
  }
  return {cause.code, "nothing was stored: " + cause.message};
}

[[gnu::noinline]] void Gate::refuse(Envelope& envelope) const {
  probe<"actor: a gate refuses output after a failed write">();
  // A handler that was cut short may have done more than write.
  const Error* own = envelope.answered ? envelope.answer.error.get() : nullptr;
  if (own != nullptr && own->code == ErrorCode::OutcomeUnknown && envelope.firstWrite == 0) {
    return envelope.refuse(*own);
  }
  if (envelope.answered) return envelope.refuse(failureFor(envelope.firstWrite));
  envelope.refuse({ErrorCode::Unavailable,
                   "not sent, as a write before it failed: " + failure_->error.message});
}

}  // namespace perdure::detail
