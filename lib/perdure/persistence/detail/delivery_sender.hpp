#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "perdure/actor/detail/envelope.hpp"
#include "perdure/delivery/detail/outbox.hpp"
#include "perdure/persistence/detail/consumed.hpp"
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
  Route(DeliverySender& owner, Lane& served, TargetPtr destination)
      : sender(owner), lane(served), target(std::move(destination)) {}

  DeliverySender& sender;
  Lane& lane;
  const TargetPtr target;

 private:
  friend class DeliverySender;
  struct Resender final : Fiber {
    explicit Resender(Task<void> loop) : Fiber(nullptr), task(std::move(loop)) {
      startNow(TaskAccess::handle(task));
    }
    void finished() override {}
    Task<void> task;
  };

  std::optional<Resender> resender_;
  std::uint64_t awaitedTicket_ = 0;
  Duration releasesFailedFor_{};
  bool progressed_ = false;
  bool backedOff_ = false;
};

/// Sends one incarnation's deliveries once they are durable, and again until they are settled.
/// courier_releases.cpp lets receivers forget them; courier_holds.cpp keeps those that need a
/// decision, and runs the actor's hooks.
class DeliverySender {
 public:
  DeliverySender(DurableCell& cell, Outbox& outbox);
  DeliverySender(const DeliverySender&) = delete;
  DeliverySender& operator=(const DeliverySender&) = delete;
  ~DeliverySender();

  /// The actor's, made consistent.
  const PersistenceOptions& options();
  /// Woken when fewer deliveries may be unconfirmed.
  WaitList& settlements();

  /// Starts on the deliveries that recovery found.
  void resume();
  /// Before `halt`, once the settlements are written: no later incarnation knows what this one
  /// owes.
  void finish();
  void halt();
  void added(Outgoing& delivery, const TargetPtr& destination);
  /// It takes effect when the write with that ticket is durable.
  void abandon(Outgoing& delivery, std::uint64_t ticket);
  void writesLanded();
  /// Resends on a stalled route now: its destination may have appeared.
  void nudge(Route& route);

  /// Writes what has been settled since the last call.
  void writeSettled(Ledger& ledger, std::string& frames) {
    if (active_ != nullptr && !active_->settled.empty()) writeSettledNow(ledger, frames);
  }

  /// It is settled with the next write.
  void settle(Outgoing& delivery);
  /// The caller stores the delivery again.
  void setAside(Outgoing& delivery, Outgoing::Stage stage, std::string_view reason);
  /// The write with that ticket decides on a held delivery.
  void decided(Outgoing& delivery, std::uint64_t ticket);

  /// Null if the hook has nothing to report any more.
  Outgoing* subjectOf(const LedgerNote& note) const;
  Unconfirmed describe(const Outgoing& delivery) const;
  void listHeld(const Lane& lane, std::vector<Unconfirmed>& held, std::size_t limit) const;

 private:
  class SendAttempt;
  class Anchor;
  struct Abandonment {
    std::uint64_t ticket;
    RawId id;
  };
  void work();
  /// What an actor that only receives does not need.
  struct Active : Pooled {
    explicit Active(DeliverySender& sender) : job(sender) {}
    PersistenceOptions options;
    Anchor* anchor = nullptr;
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
  bool halted() const;
  Route& routeOf(Lane& lane, const TargetPtr& destination = {});
  void touch(Route& route);
  void awaitWrite(Route& route, std::uint64_t ticket);
  Origin originOn(const Route& route) const;
  SendAttempt& attempt(Envelope::Type type, const Route& route, BodyPtr message,
                       const Transmission& header);
  void transmit(Route& route);
  void superviseResending(Route& route);
  void returned(SendAttempt& attempt);
  void answered(SendAttempt& attempt);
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
