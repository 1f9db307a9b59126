// The cell of a persistent actor. It recovers the state, and turns each `persist` into a write.
//
// The problem: events are applied at once, so that the next command is checked against them, but
// they are durable only later, and may never be. There is no way to take an event back out of the
// user's state. So a write is checked against every limit *before* it is applied, and is then only
// *refused*. If it fails after that, the whole incarnation is discarded and recovered from the
// journal, and the gate refuses all output that could have shown the lost state.
//
// Its other jobs have types of their own: Consumer decides what a write means for the message being
// handled, LedgerManager keeps the deliveries, receipts and timers, and Snapshotter saves the
// state.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "perdure/actor/detail/cell.hpp"
#include "perdure/journal/detail/journal.hpp"
#include "perdure/persistence/detail/consumed.hpp"
#include "perdure/persistence/detail/snapshotter.hpp"
#include "perdure/persistence/persistent_actor.hpp"

namespace perdure::detail {

class LedgerManager;
class Draft;
class DurableShard;
class KeyedRequests;
class Unloader;

/// Why a write was not made.
struct Refusal {
  /// A task has been told.
  void hear();

  Error error;
  /// Set while no message will fail for it and no task has been told.
  DurableCell* unheardBy = nullptr;
  /// Then also the task that made the write, if one of the actor's did.
  HandlingRef task{};
};

class DurableCell final : public Cell, public ListHook<Unloader> {
 public:
  DurableCell(DurableShard& shard, std::shared_ptr<const Kind> kind, TargetPtr target);
  ~DurableCell() override;

  DurableShard& durableShard() const;
  std::uint64_t lastEventNumber() const { return last_.events; }
  /// Of its partition, when it recovered. The journal refuses a write from an older one.
  std::uint64_t epoch() const { return epoch_; }
  std::string key() const { return std::string(target()->key().bytes()); }
  const StateType& stateType() const;
  void* state() const { return stateType().stateOf(actor()); }
  PersistenceOptions options() const;
  Snapshotter& snapshotter() { return snapshotter_; }
  LedgerManager& ledgerManager();
  const LedgerManager* ledgerManagerIfAny() const { return ledgerManager_.get(); }

  Write write(std::span<const WritePart> parts);
  Write flush();
  /// Its newest write, for a task of the library to await without giving up the turn.
  Write lastWrite();
  /// Stores what the ledger manager keeps for the next write.
  void writeLedger();
  /// Whether the ledger manager may append records, which `sealLedgerWrite` then makes a write of.
  bool isStoring() { return writable_ && gate().failure() == nullptr; }
  void sealLedgerWrite() { seal({.drains = true, .atomic = true}); }

  /// For Write. `mustWait` also decides whether the task gives up the turn.
  bool mustWait(WriteWait& wait, bool mayYieldTurn);
  /// Whether the task goes on without waiting, as keyed_requests.hpp describes.
  bool runsAhead(const WriteWait& wait) const;
  void enqueue(WriteWait& wait);
  void refusalWentUnheard(Refusal& refusal);

  /// For WriteBatcher, which reports on each write that it began.
  AtomicWrite& beginWrite(WriteBatch& batch);
  void writeLanded(std::uint64_t ticket);
  void writeFailed(std::uint64_t ticket, Error error);

  /// For Unloader.
  bool canUnload() const;
  void unload();
  Duration idleSince{};
  Unloading unloadingRule() const { return unloadingRule_; }
  void setUnloadingRule(Unloading rule);

 private:
  struct Sealing {
    std::uint32_t events = 0;
    bool tagged = false;
    /// It may use the reserve of a full store.
    bool drains = false;
    /// It must be one write of the journal with the actor's last, however large that is.
    bool atomic = false;
  };

  void openLedger(std::uint64_t lastRecord);
  Result<void> admit(Draft& draft, std::span<const WritePart> parts);
  Write refuse(Handling* handling, Error error, bool mayBeLost);
  Write applyThrew(Handling* served, Draft& draft);
  void failFrom(std::uint64_t ticket, Error error, Blame blame);
  /// Makes a write of what has been appended to the open batch, and gives its ticket.
  std::uint64_t seal(const Sealing& sealing);
  /// Carries out the records of a draft that also has operations, and seals it.
  std::uint64_t sealWithOperations(Draft& draft, const Sealing& sealing);

  KeyedRequests* keyedIfAny() const;
  void takeKeyed(Envelope& request);
  void takeDurableTimer(LedgerNote& note);
  void takeHook(LedgerNote& note);

  Task<Result<void>> recover();
  /// Ends a recovery that has left the state empty, since a Visit wants it purged.
  Task<Result<void>> purgeUnread();

  Task<Result<void>> load() override;
  void loaded() override;
  Task<void> awaitWrites() override;
  Inbox& inbox() override;
  void take(Envelope& envelope) override;
  void conclude(Handling& handling, Envelope& request) override;
  bool release(TrackedEnvelope& release) override;
  void attributeWrites(Handling& task, Handling& served, const Answer& answer) override;
  bool defersAnswer(const Handling& handling, const Answer& answer) const override;
  bool mayTakeMessage() override;
  void parkTimer(const Envelope& note) override;
  void becameIdle() override;
  bool finishWrites() override;
  void discard() override;

  std::unique_ptr<LedgerManager> ledgerManager_;
  std::uint64_t epoch_ = 0;
  /// The numbers of its last records, with those of the writes in flight.
  PerStream<std::uint64_t> last_;
  /// Its entry in the wake index, once its writes have landed.
  Timestamp wake_ = never;
  /// The members after it lie in its padding.
  [[no_unique_address]] Snapshotter snapshotter_;
  /// From the end of recovery until the incarnation's last write.
  bool writable_ = false;
  bool unloading_ = false;
  Unloading unloadingRule_ = Unloading::Usual;
  /// Writes of the journal, each of which may have several tickets.
  std::uint32_t writesInFlight_ = 0;
};

}  // namespace perdure::detail
