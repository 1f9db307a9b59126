#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "perdure/actor/detail/counters.hpp"
#include "perdure/actor/detail/envelope.hpp"

namespace perdure::detail {

/// One actor's queue, and behind it the senders that wait for room, in order of arrival.
class Mailbox {
 public:
  static constexpr std::size_t maxWaiting = 1'000'000;

  /// What the mailboxes of one shard share.
  struct Rules {
    std::size_t capacity;
    Counter& queued;
  };

  bool empty() const { return queue_.empty(); }

  void push(Envelope& envelope, const Rules& rules) {
    if (overflow_ == nullptr && fits(envelope, rules)) return accept(envelope, rules);
    overflow(envelope, rules);
  }
  /// Ahead of the waiting senders. Destroying the note withdraws it.
  void pushNote(Envelope& note) {
    invariant(note.traits().isNote, "only a note bypasses the senders that wait for room");
    queue_.pushBack(note);
  }

  Envelope* pop(const Rules& rules) {
    Envelope* envelope = queue_.popFront();
    prefetchNext();
    if (envelope != nullptr && envelope->traits().takesRoom) {
      invariant(size_ != 0, "a mailbox counts each message that takes room");
      --size_;
      rules.queued.add(-1);
      if (overflow_ != nullptr) admitWaiting(rules);
    }
    return envelope;
  }

  void dropNotes();
  /// Appends all but the notes to `taken`, in order.
  void takeMessages(List<Envelope>& taken, const Rules& rules);
  void refuseAll(const Error& error, const Rules& rules);

 private:
  /// The senders that wait for room. Those that have given up are swept out each time their number
  /// has doubled, which costs each a constant time.
  struct Overflow {
    static constexpr std::size_t fewestToSweep = 64;

    List<Envelope> waiting;
    std::size_t size = 0;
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

  bool fits(const Envelope& envelope, const Rules& rules) const {
    return size_ < rules.capacity || !envelope.traits().takesRoom;
  }
  void accept(Envelope& envelope, const Rules& rules);
  void overflow(Envelope& envelope, const Rules& rules);
  void admitWaiting(const Rules& rules);
  void sweep();

  List<Envelope> queue_;
  std::unique_ptr<Overflow> overflow_;
  std::size_t size_ = 0;
};

}  // namespace perdure::detail
