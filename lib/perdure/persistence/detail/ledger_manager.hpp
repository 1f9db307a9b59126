// Keeps the ledger of one incarnation: its deliveries, receipts and durable timers.
//
// Each change is made in memory, and its record is appended to the shard's open batch at the same
// moment. The cell then *seals* what was appended into a write, before anything else can run. So
// the ledger in memory is always what a recovery would find once the writes in flight have landed,
// and a change is atomic with the events of the same write.
//
// A settlement or a release is not worth a commit of its own, since losing it in a crash only
// causes a repeat. Those are kept, and are *piggybacked* on the next write.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/delivery/detail/ledger.hpp"
#include "perdure/persistence/detail/delivery_sender.hpp"
#include "perdure/persistence/detail/timer_driver.hpp"

namespace perdure::detail {

class Draft;
class Handling;
class KeyedRequests;
struct Instruction;

/// An actor that has no deliveries, receipts or durable timers has none.
class LedgerManager : public Pooled {
 public:
  LedgerManager(DurableCell& cell, std::uint64_t lastRecord);
  LedgerManager(const LedgerManager&) = delete;
  LedgerManager& operator=(const LedgerManager&) = delete;
  ~LedgerManager();

  /// The ledger has been replayed.
  void recovered();
  /// Nothing more is sent or written.
  void halt();
  void writesLanded();

  Result<void> checkLimits(const Draft& draft);

  /// Begins every write: the settlements and releases that were not worth a write of their own.
  void writePiggybacked();
  /// Writes that a delivery, a timer, a rejection or a keyed request has been handled.
  void consume(const Handling& served);
  void reject(const RawId& id, std::string_view reason);
  /// Writes it if `storing`, and keeps it until that is durable.
  void recordPartlyDone(PartlyDone record, bool storing);
  std::vector<PartlyDone> takeUnwritten() { return std::move(partlyDone_); }
  bool isConsumed(const Consumed& message);
  /// Writes the draft's records, as part of the write with that ticket.
  void carryOut(const Draft& draft, std::uint64_t ticket);

  /// Has a message that was not consumed handled again, after a back-off.
  void retry(const Envelope& request);
  /// Completes the tracked envelope once the release is durable. False, leaving it, if it comes too
  /// early.
  bool release(TrackedEnvelope& tracked);

  /// For the delivery sender. Each of these three makes a write of its own.
  void hold(Outgoing& partlyDone, std::string_view reason);
  void forget(LaneToken& released);
  /// Lets the actor unload, though that token's destination cannot be reached.
  void postponeReleases(LaneToken& token);

  /// For an operator, and each a write of its own too. The first has `onRejected` run for a
  /// delivery that is not held, and the second drops one for which that has still to succeed.
  void giveUp(Outgoing& unsettled, std::string_view reason);
  void dropRejected(Outgoing& rejected);

  KeyedRequests& keyed();
  KeyedRequests* keyedIfAny() const { return keyed_.get(); }

  Ledger ledger;
  DeliverySender sender;
  TimerDriver timerDriver;

 private:
  std::string& frames() const;
  Result<void> checkMemory(const Draft& draft);
  Result<void> checkEachLimit(const Draft& draft, std::size_t limit);
  void writePutOff();
  Token drawToken();
  std::uint64_t nextSequence();
  Outgoing& addDelivery(Address destination, std::uint64_t type, std::string_view payload,
                        std::uint64_t ticket);
  void decide(const Instruction& instruction, std::uint64_t ticket);
  void noteCulprit(const LedgerNote& note);
  void writeReleases();
  void unschedule(std::string_view key);

  DurableCell& cell_;
  std::unique_ptr<KeyedRequests> keyed_;
  std::uint64_t lastSequence_ = 0;
  /// For the ids of timers; all zero until there is one.
  Token timerToken_{};
  /// Releases in order of arrival. The last `releasesPutOff_` are not written yet, and the others
  /// have the ticket of their write.
  List<Envelope> releases_;
  std::size_t releasesPutOff_ = 0;
  /// Set if a ledger of an earlier release has deliveries whose tokens are not stored.
  bool tokensPutOff_ = false;
  std::vector<PartlyDone> partlyDone_;
  MemberTimer<LedgerManager, &LedgerManager::writeReleases> releaseTimer_{*this};
};

}  // namespace perdure::detail
