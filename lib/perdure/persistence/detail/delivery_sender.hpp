// Sends one incarnation's deliveries once they are durable, and again until they are settled.
//
// Outbox knows what is to be sent; this gives it a clock and a way to send. A delivery must not
// leave before its write is durable, or a crash could undo a message that has taken effect. Answers
// do not pass the sender's mailbox, because a sender whose mailbox is full, or whose handler waits
// for settlements, would then never get them.
//
// Whatever changes a lane *touches* its Route, and one job at the end of the tick does the sending.
// delivery_sender_releases.cpp lets receivers forget; delivery_sender_holds.cpp keeps the
// deliveries that need a decision, and runs the actor's hooks. delivery_sender_troubles.cpp is for
// operators.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "perdure/actor/detail/envelope.hpp"
#include "perdure/actor/detail/memory_pool.hpp"
#include "perdure/delivery/detail/outbox.hpp"
#include "perdure/persistence/detail/consumed.hpp"
#include "perdure/persistence/detail/route_watch.hpp"
#include "perdure/persistence/options.hpp"
#include "perdure/persistence/unconfirmed.hpp"
#include "perdure/runtime/detail/wait_list.hpp"
#include "perdure/runtime/task.hpp"

namespace perdure::detail {

class DeliverySender;
class DurableCell;
class Ledger;
class Port;

// The lists that a Route can be in.
struct AwaitsWrite;
struct NeedsWork;
struct Stalled;
struct OfShard;

/// A lane of the outbox at work: where it leads, and the coroutine that resends on it.
class Route final : public Lane::Attachment,
                    public ListHook<AwaitsWrite>,
                    public ListHook<NeedsWork>,
                    public ListHook<Stalled>,
                    public ListHook<OfShard>,
                    public Pooled {
 public:
  Route(DeliverySender& owner, Lane& served, TargetPtr destination, MemoryShare& memory)
      : sender(owner), lane(served), target(std::move(destination)), memory_(memory) {}
  ~Route() override { memory_.giveBack(counted_); }

  DeliverySender& sender;
  Lane& lane;
  const TargetPtr target;
  std::unique_ptr<RouteWatch> watch;
  /// When it next resends, by `Scheduler::now`.
  std::optional<Duration> nextResend() const {
    return resender_ ? std::optional(resendAt_) : std::nullopt;
  }

 private:
  friend class DeliverySender;
  struct Resender final : Fiber {
    explicit Resender(Task<void> loop) : Fiber(nullptr), task(std::move(loop)) {
      startNow(TaskAccess::handle(task));
    }
    void finished() override {}
    Task<void> task;
  };

  /// Brings the lane's part of the memory budget up to date.
  void count() {
    memory_.giveBack(std::exchange(counted_, lane.bytes()));
    memory_.take(counted_);
  }

  MemoryShare& memory_;
  std::size_t counted_ = 0;
  std::optional<Resender> resender_;
  Duration resendAt_{};
  std::uint64_t awaitedTicket_ = 0;
  Duration releasesFailedFor_{};
  /// The last release that failed did reach its destination, which could not take it yet.
  bool releaseCameEarly_ = false;
  bool progressed_ = false;
  bool backedOff_ = false;
};

class DeliverySender {
 public:
  DeliverySender(DurableCell& cell, Outbox& outbox);
  DeliverySender(const DeliverySender&) = delete;
  DeliverySender& operator=(const DeliverySender&) = delete;
  ~DeliverySender();

  /// The actor's options, clamped to values that work.
  const PersistenceOptions& options();
  /// Woken when fewer deliveries may be unconfirmed.
  WaitList& settlements();

  /// Starts on the deliveries that recovery found.
  void resume();
  /// Sends the releases that are owed, before `halt` and once the settlements are written.
  void finish();
  void halt();
  void added(Outgoing& delivery, const TargetPtr& destination);
  /// The abandonment takes effect when the write with that ticket is durable.
  void abandon(Outgoing& delivery, std::uint64_t ticket);
  void writesLanded();
  /// Resends on a stalled route now: its destination may have appeared.
  void nudge(Route& route);

  /// Writes what has been settled since the last call.
  void writeSettled(Ledger& ledger, std::string& frames) {
    if (active_ != nullptr && !active_->settled.empty()) writeSettledNow(ledger, frames);
  }

  /// Removes it now, and stores that with the next write.
  void settle(Outgoing& delivery);
  /// The caller stores the delivery again.
  void setAside(Outgoing& delivery, Outgoing::Stage stage, std::string_view reason);
  /// The write with that ticket decides on a held delivery.
  void decided(Outgoing& delivery, std::uint64_t ticket);

  /// Null if the hook has nothing to report any more.
  Outgoing* subjectOf(const LedgerNote& note) const;
  Unconfirmed describe(const Outgoing& delivery) const;
  void listHeld(const Lane& lane, std::vector<Unconfirmed>& held, std::size_t limit) const;

  DurableCell& cell() const { return cell_; }
  RouteWatch& watch(Route& route);
  /// `onRejected` is to run for it again after the back-off.
  void compensationFailed(Outgoing& rejected, std::string reason);
  /// Settles a delivery for which `onRejected` need not run any more.
  void retire(Outgoing& rejected);
  /// Rejects it in its receiver's place. The caller stores it again, in the write with that ticket.
  void giveUp(Outgoing& delivery, std::string_view reason, std::uint64_t ticket);
  /// Ends the lane's back-off.
  void retryNow(Lane& lane);

 private:
  class SendAttempt;
  class ReturnAddress;
  struct Abandonment {
    std::uint64_t ticket;
    RawId id;
  };
  void work();
  /// What an actor that only receives does not need.
  struct Active : Pooled {
    explicit Active(DeliverySender& sender) : job(sender) {}
    PersistenceOptions options;
    ReturnAddress* returnAddress = nullptr;
    MemberJob<DeliverySender, &DeliverySender::work> job;
    List<Route, AwaitsWrite> awaitingWrites;
    List<Route, NeedsWork> needingWork;
    std::vector<std::uint64_t, PoolAllocator<std::uint64_t>> settled;
    std::vector<Abandonment> abandonments;
    WaitList settlements;
    /// Its share of the metrics.
    std::size_t counted = 0;
    std::size_t countedHeld = 0;
  };

  Active& active();
  Active& activate();
  bool halted() const;
  Route& routeOf(Lane& lane, const TargetPtr& destination = {});
  void attachRoute(Lane& lane, const TargetPtr& destination);
  void touch(Route& route);
  void awaitWrite(Route& route, std::uint64_t ticket);
  Origin originOn(const Route& route) const;
  SendAttempt& attempt(Envelope::Type type, const Route& route, BodyPtr message,
                       const Transmission& header);
  void transmit(Route& route);
  void superviseResending(Route& route);
  void returned(SendAttempt& attempt);
  void answered(SendAttempt& attempt);
  void noteAnswer(Route& route, Outgoing& delivery, const SendAttempt& attempt, bool vague);
  /// Whether its destination may have appeared while this error was on its way.
  bool mayHaveAppeared(const SendAttempt& attempt, const Error& error) const;

  void sendReleases(Route& route);
  void releaseAnswered(const SendAttempt& release);
  static LaneToken* failedRelease(const Lane& lane);
  void retryReleases(Route& route);

  void doubtIfRestored(Outgoing& delivery);
  void remove(Outgoing& delivery);
  void announce(Outgoing& delivery);
  Task<void> resend(Route& route);
  void writeSettledNow(Ledger& ledger, std::string& frames);

  DurableCell& cell_;
  Outbox& outbox_;
  std::unique_ptr<Active> active_;
};

}  // namespace perdure::detail
