#include "perdure/actor/detail/mailbox.hpp"

#include <fmt/format.h>

#include "perdure/core/detail/probe.hpp"

namespace perdure::detail {
namespace {

bool refuseIfAbandoned(Envelope& envelope) {
  if (!envelope.abandoned.load(std::memory_order_relaxed)) return false;
  probe<"actor: a sender gives up waiting for room">();
  envelope.unlink();
  envelope.refuse({ErrorCode::Unavailable, "its sender stopped waiting for room"});
  return true;
}

}  // namespace

void Mailbox::accept(Envelope& envelope, const Rules& rules) {
  if (envelope.traits().takesRoom) {
    ++size_;
    rules.queued.add();
  }
  if (envelope.type != Envelope::Type::Send) return queue_.pushBack(envelope);
  queue_.pushBack(*new TellEnvelope(envelope.target, std::move(envelope.body)));
  envelope.complete();
}

[[gnu::noinline]] void Mailbox::overflow(Envelope& envelope, const Rules& rules) {
  // Only the oldest delivery of a lane waits for room. Its sender sends the others again when that
  // one is settled.
  if (envelope.type == Envelope::Type::Delivery &&
      !TrackedEnvelope::of(envelope).transmission.isFirst()) {
    probe<"delivery: a full mailbox defers it">();
    envelope.verdict = Verdict::Deferred;
    return envelope.complete();
  }
  if (overflow_ != nullptr && overflow_->size >= overflow_->sweepAt) sweep();
  const bool crowded = overflow_ != nullptr && overflow_->size >= maxWaiting;
  if (envelope.traits().takesRoom &&
      (!envelope.traits().waitsForRoom || !envelope.mayWait || crowded)) {
    probe<"actor: a full mailbox refuses a message">();
    return envelope.refuse(
        {ErrorCode::Full, fmt::format("the mailbox of {} is full at {} messages",
                                      toString(envelope.target->address()), rules.capacity)});
  }
  if (overflow_ == nullptr) overflow_ = std::make_unique<Overflow>();
  overflow_->waiting.pushBack(envelope);
  ++overflow_->size;
}

void Mailbox::sweep() {
  List<Envelope>& waiting = overflow_->waiting;
  for (Envelope *each = waiting.front(), *next = nullptr; each != nullptr; each = next) {
    next = waiting.after(*each);
    if (refuseIfAbandoned(*each)) --overflow_->size;
  }
  overflow_->sweepAt = 2 * overflow_->size + Overflow::fewestToSweep;
}

[[gnu::noinline]] void Mailbox::admitWaiting(const Rules& rules) {
  List<Envelope>& waiting = overflow_->waiting;
  while (!waiting.empty() && fits(*waiting.front(), rules)) {
    Envelope& envelope = *waiting.popFront();
    --overflow_->size;
    if (!refuseIfAbandoned(envelope)) accept(envelope, rules);
  }
  invariant(waiting.empty() == (overflow_->size == 0), "a mailbox counts its waiting senders");
  if (waiting.empty()) overflow_.reset();
}

void Mailbox::dropNotes() {
  for (Envelope *each = queue_.front(), *next = nullptr; each != nullptr; each = next) {
    next = queue_.after(*each);
    if (each->traits().isNote) delete each;
  }
}

void Mailbox::takeMessages(List<Envelope>& taken, const Rules& rules) {
  for (Envelope *each = queue_.front(), *next = nullptr; each != nullptr; each = next) {
    next = queue_.after(*each);
    if (!each->traits().isNote) taken.pushBack(*each);
  }
  if (const auto overflow = std::move(overflow_)) taken.splice(overflow->waiting);
  rules.queued.add(-static_cast<std::int64_t>(std::exchange(size_, 0)));
}

void Mailbox::refuseAll(const Error& error, const Rules& rules) {
  List<Envelope> all;
  takeMessages(all, rules);
  all.splice(queue_);
  while (Envelope* envelope = all.popFront()) envelope->refuse(error);
}

}  // namespace perdure::detail
