// One actor's queue, and behind it the senders that wait for room, in order of arrival.
//
// It is full at a number of messages, or at its share of the memory budget. Once it is long it also
// watches for overload, and then sheds asks: new ones as they arrive, and those of the backlog that
// had built up as they reach its front. Nothing else is shed. A tell that was accepted has no
// sender left to hear of it, and the senders of the others slow down by waiting.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "perdure/actor/detail/counters.hpp"
#include "perdure/actor/detail/envelope.hpp"
#include "perdure/actor/detail/memory_pool.hpp"
#include "perdure/runtime/detail/overload_detector.hpp"

namespace perdure::detail {

class Scheduler;

class Mailbox {
 public:
  /// What the mailboxes of one shard share.
  struct Rules {
    std::size_t capacity;
    Counters& counters;
    MemoryPool& memory;
    const Scheduler& scheduler;
  };

  bool empty() const { return queue_.empty(); }
  /// Without the notes, and the senders that wait for room.
  std::size_t size() const { return size_; }
  /// What `pop` would give.
  const Envelope* front() const { return queue_.front(); }

  void push(Envelope& envelope, const Rules& rules) {
    if (backlog_ == nullptr && size_ < watchedFrom && fits(envelope, rules)) [[likely]] {
      return accept(envelope, rules);
    }
    pushBehindBacklog(envelope, rules);
  }
  /// Ahead of the waiting senders. Destroying the note withdraws it.
  void pushNote(Envelope& note) {
    invariant(note.traits().isNote, "only a note bypasses the senders that wait for room");
    queue_.pushBack(note);
  }

  /// Refuses the first envelope, if nobody waits for it any more or it is shed.
  bool refuseFront(const Rules& rules) {
    const Envelope& first = *queue_.front();
    return (backlog_ != nullptr || first.abandoned.load(std::memory_order_relaxed)) &&
           first.traits().mayBeShed && refuseAskAtFront(rules);
  }
  /// It is not empty.
  Envelope& pop(const Rules& rules) {
    Envelope& envelope = takeFront(rules);
    if (backlog_ != nullptr && envelope.traits().takesRoom) {
      backlog_->detector.served();
      shortenBacklog(rules);
    }
    return envelope;
  }

  void dropNotes();
  /// Appends all but the notes to `taken`, in order.
  void takeMessages(List<Envelope>& taken, const Rules& rules);
  void refuseAll(const Error& error, const Rules& rules);

 private:
  /// A shorter mailbox cannot be what makes its askers time out.
  static constexpr std::size_t watchedFrom = 4;

  /// What only a mailbox that is long or full needs.
  struct Backlog : Pooled {
    static constexpr std::size_t fewestToSweep = 64;
    explicit Backlog(const Rules& rules);

    OverloadDetector detector;
    /// The senders that wait for room. Those that have given up are swept out each time their
    /// number has doubled, which costs each a constant time.
    List<Envelope> waiting;
    std::size_t size = 0;
    std::size_t bytes = 0;
    std::size_t sweepAt = fewestToSweep;
  };

  /// A long mailbox has left the cache by the time it is read, as in `persist-async` and `deliver`.
  void prefetchNext() const {
    queue_.prefetchFront(
        [](const Envelope& each) { prefetch(&each, sizeof(TrackedEnvelope)); },
        [](const Envelope& each) { prefetch(each.body.get(), sizeof(EncodedBody)); },
        [](const Envelope& each) {
          if (each.body != nullptr) each.body->prefetchBytes();
        });
  }

  /// The queue stops at half of the mailbox's share, which leaves the rest to waiting senders. A
  /// delivery fits an empty one whatever is free, so that no budget can stop deliveries for good.
  bool fits(const Envelope& envelope, const Rules& rules) const {
    if (size_ < rules.capacity && rules.memory.hasRoomFor(2 * bytes_)) return true;
    return !envelope.traits().takesRoom ||
           (size_ == 0 && envelope.type == Envelope::Type::Delivery);
  }
  void accept(Envelope& envelope, const Rules& rules);
  Envelope& takeFront(const Rules& rules) {
    Envelope& envelope = *queue_.popFront();
    prefetchNext();
    if (envelope.traits().takesRoom) {
      invariant(size_ != 0, "a mailbox counts each message that takes room");
      --size_;
      bytes_ -= envelope.weight;
      rules.memory.giveBack(envelope.weight);
      rules.counters.queued.add(-1);
    }
    return envelope;
  }
  void pushBehindBacklog(Envelope& envelope, const Rules& rules);
  void overflow(Envelope& envelope, const Rules& rules);
  bool refuseAskAtFront(const Rules& rules);
  /// A message has left the queue.
  void shortenBacklog(const Rules& rules);
  /// False, having refused it, if its sender has given up.
  bool stopWaiting(Envelope& envelope, const Rules& rules);
  void sweep(const Rules& rules);

  List<Envelope> queue_;
  std::unique_ptr<Backlog> backlog_;
  /// Of the queue, without the waiting senders.
  std::size_t size_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace perdure::detail
