// All that travels to an actor, and takes its answer back.
#pragma once

#include <atomic>
#include <cstdint>

#include "perdure/actor/detail/body.hpp"
#include "perdure/actor/detail/target.hpp"
#include "perdure/delivery/detail/transmission.hpp"
#include "perdure/runtime/detail/job.hpp"

#pragma GCC visibility push(default)

namespace perdure::detail {

/// Whoever holds an envelope passes it on or completes it, exactly once, and then no longer touches
/// it. Envelopes from one thread to one actor arrive in the order in which they were routed.
class Envelope : public Job, public Pooled {
 public:
  enum class Type : std::uint8_t {
    /// Refused by a full mailbox; complete once handled.
    Tell,
    /// Waits for room; complete once it is in the mailbox.
    Send,
    /// Waits for room; complete once answered.
    Ask,
    /// A TrackedEnvelope.
    Delivery,
    // The rest take no room in a mailbox, but keep their place in it.
    /// A TrackedEnvelope, whose id is the last that the receiver may forget. Complete once that is
    /// durable.
    Release,
    Stop,
    /// Loads the actor; complete once it runs.
    Wake,
    /// Complete once the actor has ended.
    Join,
    /// For the uplink only: a request to this remote actor has been abandoned.
    Withdrawal,
    /// A Responder's answer, on its way back to the actor whose gate it must pass.
    Reply,
    // These three are an actor's notes to itself, and end with its incarnation.
    Timer,
    DurableTimer,
    Hook,
  };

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

  /// Hands it back to its maker with `answer` filled in. Called on any thread, and from deep inside
  /// an actor, so it does no more than free the envelope or send it home.
  virtual void complete() { delete this; }
  void refuse(Error error);
  /// The last two steps of `Cell::prefetchStep`: what the answer will wake.
  virtual void prefetchSender(unsigned /*step*/) const {}

  bool takesRoom() const { return type <= Type::Delivery; }
  bool isNote() const { return type >= Type::Timer; }

  /// It has arrived on its actor's scheduler.
  void run() override;
  void drop() override;

  TargetPtr target;
  BodyPtr body;
  Answer answer;
  /// For a gate: the write that it waits for, and for an answer the first write of its handler.
  std::uint64_t ticket = 0;
  std::uint64_t firstWrite = 0;
  const Type type;
  /// For a Delivery. An error goes with Failed, Rejected and PartlyDone.
  Verdict verdict = Verdict::Failed;
  /// It waits in a gate to be completed, not to be routed.
  bool answered = false;
  /// If not, a full mailbox refuses it with Full, whatever its type.
  bool mayWait = true;
  Relay relay = Relay::None;
  /// Nobody waits for the answer any more. Set from any thread.
  std::atomic<bool> abandoned = false;
};

/// Which holders of two partitions a tracked envelope passes between. An epoch is 0 where there is
/// none.
struct Epochs {
  std::uint32_t senderPartition = 0;
  std::uint64_t sender = 0;
  std::uint64_t destination = 0;
};

class TrackedEnvelope : public Envelope {
 public:
  TrackedEnvelope(Type what, TargetPtr to, BodyPtr message, const Transmission& header)
      : Envelope(what, std::move(to), std::move(message)), transmission(header) {}

  Transmission transmission;
  Epochs epochs;
};

/// A Tell, which becomes a dead letter if it fails.
class TellEnvelope final : public Envelope {
 public:
  TellEnvelope(TargetPtr to, BodyPtr message);
  /// Posts a letter. An error that arises at once is returned instead.
  static Result<void> tell(const TargetPtr& to, BodyPtr message);
  void complete() override;

 private:
  void reportFailure();

  std::string_view name_;
};

/// Takes `envelope` to its target, from any thread.
void route(Envelope& envelope);
/// The same, but from an actor's task it first waits in that actor's output gate.
void post(Envelope& envelope);

}  // namespace perdure::detail

#pragma GCC visibility pop
