// The output gate (P4).
//
// The problem: `persistAsync` lets an actor go on before its write is durable. If a reply or a
// message left meanwhile, another actor could act on a state that a crash then undoes. Making the
// actor wait would be safe too, but would allow it only one write for each sync.
//
// The method: each write gets the actor's next *ticket*, counted from 1. Output is stamped with the
// last ticket issued, and is held until that write is durable. Writes become durable or fail in the
// order of their tickets, so the gate needs only one queue and two numbers.
#pragma once

#include <cstdint>
#include <memory>

#include "perdure/actor/detail/envelope.hpp"
#include "perdure/actor/detail/memory_pool.hpp"

namespace perdure::detail {

class Gate {
 public:
  /// The tickets up to `durable` have been used already.
  Gate(std::uint64_t durable, MemoryPool& pool)
      : memory_(pool), issued_(durable), durable_(durable) {}

  /// For the output that it holds, and the messages of the actor's running handlers. Past its
  /// share, further messages are refused. Answers are always held.
  MemoryShare& memory() { return memory_; }

  std::uint64_t issued() const { return issued_; }
  std::uint64_t issue() { return ++issued_; }
  bool isDurable(std::uint64_t ticket) const { return ticket <= durable_; }
  bool isDecided(std::uint64_t ticket) const { return isDurable(ticket) || hasFailed(ticket); }
  bool hasFailed(std::uint64_t ticket) const { return failure_ && ticket >= failure_->ticket; }
  /// Why the first write failed, if one did.
  const Error* failure() const { return failure_ ? &failure_->error : nullptr; }
  bool empty() const { return held_.empty(); }
  std::uint32_t size() const { return size_; }
  bool isOpen() const { return durable_ == issued_ && held_.empty(); }

  /// Routes the envelope, or completes it if it is `answered`, when its time has come.
  void pass(Envelope& envelope) {
    if (isOpen()) return release(envelope);
    hold(envelope);
  }

  /// The writes up to `ticket` are durable.
  void open(std::uint64_t ticket);
  /// That write has failed, and so does every later one and all output from then on.
  void fail(std::uint64_t ticket, Error error);
  void failUndecided(Error error) { fail(durable_ + 1, std::move(error)); }
  /// After a failure, what to tell the sender of a message whose handler began its writes with
  /// `firstWrite`, or made none if that is 0: either nothing was stored, or the outcome is unknown.
  Error failureFor(std::uint64_t firstWrite) const;

  /// For the next incarnation.
  void reset() {
    invariant(held_.empty() && isDecided(issued_),
              "an incarnation ends only once its writes are decided and its output has left");
    failure_.reset();
    durable_ = issued_;
  }

 private:
  struct Failure {
    std::uint64_t ticket;
    Error error;
  };

  static void release(Envelope& envelope) {
    envelope.answered ? envelope.complete() : route(envelope);
  }
  void hold(Envelope& envelope);
  Envelope& takeOut(Envelope& held);
  void refuse(Envelope& envelope) const;

  List<Envelope> held_;
  MemoryShare memory_;
  std::unique_ptr<Failure> failure_;
  std::uint64_t issued_;
  std::uint64_t durable_;
  std::uint32_t size_ = 0;
};

}  // namespace perdure::detail
