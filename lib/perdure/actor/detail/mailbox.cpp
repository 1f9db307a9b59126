#include "perdure/actor/detail/mailbox.hpp"

#include <fmt/format.h>

#include "perdure/actor/detail/shedding.hpp"
#include "perdure/core/detail/probe.hpp"
#include "perdure/runtime/detail/scheduler.hpp"

namespace perdure::detail {

Mailbox::Backlog::Backlog(const Rules& rules)
    : detector(rules.scheduler.now(), rules.scheduler.overloadAfter()) {}

void Mailbox::accept(Envelope& envelope, const Rules& rules) {
  Envelope& queued = envelope.type == Envelope::Type::Send
                         ? *new TellEnvelope(envelope.target, std::move(envelope.body))
                         : envelope;
  if (queued.traits().takesRoom) {
    const std::size_t weight = queued.weigh();
    ++size_;
    bytes_ += weight;
    rules.memory.take(weight);
    rules.counters.queued.add();
  }
  queue_.pushBack(queued);
  if (&queued != &envelope) envelope.complete();
}

[[gnu::noinline]] void Mailbox::pushBehindBacklog(Envelope& envelope, const Rules& rules) {
  if (backlog_ == nullptr) backlog_ = std::make_unique<Backlog>(rules);
  const Duration now = rules.scheduler.now();
  const std::size_t waiting = size_ + backlog_->size;
  if (envelope.traits().takesRoom) backlog_->detector.arrived(now, waiting);
  if (envelope.traits().mayBeShed && backlog_->detector.sheds(now, waiting)) {
    probe<"overload: a mailbox sheds a new ask">();
    return shed(envelope, rules.counters, "is asked faster than it answers");
  }
  backlog_->size == 0 && fits(envelope, rules) ? accept(envelope, rules)
                                               : overflow(envelope, rules);
}

[[gnu::noinline]] void Mailbox::overflow(Envelope& envelope, const Rules& rules) {
  // Only the oldest delivery of a lane waits for room. Its sender sends the others again when that
  // one is settled.
  const bool isDelivery = envelope.type == Envelope::Type::Delivery;
  if (isDelivery && !TrackedEnvelope::of(envelope).transmission.isFirst()) {
    probe<"delivery: a full mailbox defers it">();
    envelope.verdict = Verdict::Deferred;
    return envelope.complete();
  }
  if (backlog_->size >= backlog_->sweepAt) sweep(rules);
  if (envelope.traits().takesRoom && !isDelivery) {
    if (!envelope.traits().waitsForRoom && size_ >= rules.capacity) {
      probe<"actor: a full mailbox refuses a message">();
      return envelope.refuse(
          {ErrorCode::Full, fmt::format("the mailbox of {} is full at {} messages",
                                        toString(envelope.target->address()), rules.capacity)});
    }
    // Only the queue's front admits a waiting sender, so none can wait behind an empty queue.
    if (!envelope.traits().waitsForRoom || size_ == 0 ||
        !rules.memory.hasRoomFor(backlog_->bytes)) {
      probe<"overload: a mailbox has used its share of the memory">();
      backlog_->detector.lost();
      return refuseForMemory(envelope, rules.counters);
    }
  }
  const std::size_t weight = envelope.weigh();
  backlog_->waiting.pushBack(envelope);
  ++backlog_->size;
  backlog_->bytes += weight;
  rules.memory.take(weight);
}

[[gnu::noinline]] bool Mailbox::refuseAskAtFront(const Rules& rules) {
  const bool abandoned = queue_.front()->abandoned.load(std::memory_order_relaxed);
  // Up to twice the allowed length, refusing new ones is enough.
  if (!abandoned &&
      !backlog_->detector.sheds(rules.scheduler.now(), (size_ + backlog_->size) / 2)) {
    return false;
  }
  Envelope& ask = takeFront(rules);
  if (backlog_ != nullptr) {
    backlog_->detector.lost();
    shortenBacklog(rules);
  }
  if (abandoned) {
    probe<"overload: an ask is not handled, since its asker has gone">();
    ask.refuse({ErrorCode::Unavailable, "its asker stopped waiting"});
  } else {
    probe<"overload: a mailbox sheds a queued ask">();
    shed(ask, rules.counters, "is asked faster than it answers");
  }
  return true;
}

bool Mailbox::stopWaiting(Envelope& envelope, const Rules& rules) {
  envelope.unlink();
  --backlog_->size;
  backlog_->bytes -= envelope.weight;
  rules.memory.giveBack(envelope.weight);
  if (!envelope.abandoned.load(std::memory_order_relaxed)) return true;
  probe<"actor: a sender gives up waiting for room">();
  backlog_->detector.lost();
  envelope.refuse({ErrorCode::Unavailable, "its sender stopped waiting for room"});
  return false;
}

void Mailbox::sweep(const Rules& rules) {
  List<Envelope>& waiting = backlog_->waiting;
  for (Envelope *each = waiting.front(), *next = nullptr; each != nullptr; each = next) {
    next = waiting.after(*each);
    if (each->abandoned.load(std::memory_order_relaxed)) stopWaiting(*each, rules);
  }
  backlog_->sweepAt = 2 * backlog_->size + Backlog::fewestToSweep;
}

// A waiting sender's memory is counted already, so an empty queue takes it whatever is free.
void Mailbox::shortenBacklog(const Rules& rules) {
  List<Envelope>& waiting = backlog_->waiting;
  while (!waiting.empty() && (size_ == 0 || fits(*waiting.front(), rules))) {
    Envelope& envelope = *waiting.front();
    if (stopWaiting(envelope, rules)) accept(envelope, rules);
  }
  invariant(waiting.empty() == (backlog_->size == 0), "a mailbox counts its waiting senders");
  if (size_ == 0 && !backlog_->detector.isShedding()) backlog_.reset();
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
  if (const auto backlog = std::move(backlog_)) {
    taken.splice(backlog->waiting);
    rules.memory.giveBack(backlog->bytes);
  }
  rules.memory.giveBack(std::exchange(bytes_, 0));
  rules.counters.queued.add(-static_cast<std::int64_t>(std::exchange(size_, 0)));
}

void Mailbox::refuseAll(const Error& error, const Rules& rules) {
  List<Envelope> all;
  takeMessages(all, rules);
  all.splice(queue_);
  while (Envelope* envelope = all.popFront()) envelope->refuse(error);
}

}  // namespace perdure::detail
