// An envelope is all that travels to an actor, and it takes the answer back.
//
// It may pass threads, gates, mailboxes and connections, and any of them may refuse it. To lose no
// answer on such a path, an envelope has one holder at a time. The holder passes it on or completes
// it, exactly once, and then no longer touches it. What completing does is up to its maker.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "perdure/actor/detail/body.hpp"
#include "perdure/actor/detail/envelope_type.hpp"
#include "perdure/actor/detail/target.hpp"
#include "perdure/core/detail/invariant.hpp"
#include "perdure/delivery/detail/transmission.hpp"
#include "perdure/runtime/detail/job.hpp"

#pragma GCC visibility push(default)

namespace perdure::detail {

/// Envelopes from one thread to one actor arrive in the order in which they were routed.
class Envelope : public Job, public Pooled {
 public:
  using Type = EnvelopeType;

  /// How far it has come between two nodes that share a journal. All but None mark a
  /// TrackedEnvelope.
  enum class Relay : std::uint8_t {
    None,
    /// It has not left, or was bounced, so it has had no effect.
    Unsent,
    Sent,
    Answered,
  };

  Envelope(Type what, TargetPtr to, BodyPtr message = nullptr)
      : target(std::move(to)), body(std::move(message)), type(what) {}

  const EnvelopeTraits& traits() const { return traitsOf(type); }

  /// Hands it back to its maker, with `answer` filled in.
  void complete() {
    invariant(!isComplete_, "an envelope is completed once");
    isComplete_ = true;
    completed();
  }
  void refuse(Error error);
  bool isComplete() const { return isComplete_; }
  /// The memory that it takes with its message, or with its reply once it is `answered`.
  std::uint32_t footprint() const {
    // With its body and target, and with the frames of a sender that waits for it.
    constexpr std::size_t alone = 256;
    constexpr std::size_t withSender = 768;
    const Body* load = answered ? answer.value.get() : body.get();
    const std::size_t bytes =
        (traits().waitsForRoom ? withSender : alone) + (load != nullptr ? load->footprint() : 0);
    return static_cast<std::uint32_t>(std::min<std::size_t>(bytes, UINT32_MAX));
  }
  std::size_t weigh() { return weight = footprint(); }
  /// The last two steps of CellPrefetch: what the answer will wake.
  virtual void prefetchSender(unsigned /*step*/) const {}

  /// It has arrived on its actor's scheduler.
  void run() override;
  void drop() override;

  TargetPtr target;
  BodyPtr body;
  Answer answer;
  /// For a gate: the write that it waits for, and for an answer the first write of its handler.
  std::uint64_t ticket = 0;
  std::uint64_t firstWrite = 0;
  /// What its present holder has counted for it in the memory budget.
  std::uint32_t weight = 0;
  const Type type;
  /// For a Delivery. An error goes with Failed, Rejected and PartlyDone.
  Verdict verdict = Verdict::Failed;
  /// It waits in a gate to be completed, not to be routed.
  bool answered = false;
  /// It counts among the messages that are on their way to another thread.
  bool inTransit = false;
  Relay relay = Relay::None;
  /// Nobody waits for the answer any more. Set from any thread.
  std::atomic<bool> abandoned = false;

 protected:
  /// Called on any thread, and from deep inside an actor, so it does no more than free the envelope
  /// or post it to its maker's thread.
  virtual void completed() { delete this; }
  /// For a maker that sends it again after it has come back.
  void reopen() { isComplete_ = false; }

 private:
  bool isComplete_ = false;
};

/// Which holders of two partitions a tracked envelope passes between. An epoch is 0 where there is
/// none.
struct Epochs {
  std::uint32_t senderPartition = 0;
  std::uint64_t sender = 0;
  std::uint64_t destination = 0;
};

/// An envelope with the headers by which a receiver tells a duplicate, or a sender that is stale.
class TrackedEnvelope : public Envelope {
 public:
  TrackedEnvelope(Type what, TargetPtr to, BodyPtr message, const Transmission& header)
      : Envelope(what, std::move(to), std::move(message)), transmission(header) {}

  static TrackedEnvelope& of(Envelope& envelope) {
    invariant(envelope.traits().isTracked, "only a Delivery or a Release has a Transmission");
    return static_cast<TrackedEnvelope&>(envelope);
  }

  Transmission transmission;
  Epochs epochs;
};

/// A Tell, which becomes a dead letter if it fails.
class TellEnvelope final : public Envelope {
 public:
  TellEnvelope(TargetPtr to, BodyPtr message);
  /// Posts one. An error that arises at once is returned instead.
  static Result<void> tell(const TargetPtr& to, BodyPtr message);

 private:
  void completed() override;
  void reportFailure();

  std::string_view name_;
};

/// Takes `envelope` to its target, from any thread.
void route(Envelope& envelope);
/// The same, but from an actor's task it first waits in that actor's output gate.
void post(Envelope& envelope);

}  // namespace perdure::detail

#pragma GCC visibility pop
