#pragma once

#include <cstdint>
#include <memory>

#include "perdure/actor/detail/envelope.hpp"

namespace perdure::detail {

/// Holds an actor's output until the writes made before it are durable. Each write has a ticket,
/// counted from 1, and writes become durable or fail in that order.
class Gate {
 public:
  static constexpr std::uint32_t maxHeld = 1'000'000;

  /// The tickets up to `durable` have been used already.
  explicit Gate(std::uint64_t durable) : issued_(durable), durable_(durable) {}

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

  /// For the next incarnation. Nothing is held.
  void reset() {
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
  void refuse(Envelope& envelope) const;

  List<Envelope> held_;
  std::unique_ptr<Failure> failure_;
  std::uint64_t issued_;
  std::uint64_t durable_;
  std::uint32_t size_ = 0;
};

}  // namespace perdure::detail
