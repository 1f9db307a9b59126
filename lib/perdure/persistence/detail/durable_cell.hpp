#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "perdure/actor/detail/cell.hpp"
#include "perdure/journal/detail/journal.hpp"
#include "perdure/persistence/detail/consumed.hpp"
#include "perdure/persistence/persistent_actor.hpp"

namespace perdure::detail {

class LedgerManager;
class Draft;
class DurableShard;
class Unloader;

/// Why a write was not made.
struct Refusal {
  Error error;
  /// Set while no message will fail for it and no task has been told.
  DurableCell* unheardBy;
};

/// The cell of a persistent actor. durable_cell.cpp writes; durable_cell_consume.cpp consumes
/// messages once; durable_cell_state.cpp recovers, saves snapshots and deletes.
class DurableCell final : public Cell, public ListHook<Unloader> {
 public:
  DurableCell(DurableShard& shard, std::shared_ptr<const Kind> kind, TargetPtr target);
  ~DurableCell() override;

  DurableShard& home() const;
  std::uint64_t lastEventNumber() const { return last_.events; }
  PersistenceOptions options() const;
  LedgerManager& ledgerManager();
  const LedgerManager* ledgerManagerIfAny() const { return ledgerManager_.get(); }

  Write write(std::span<const WritePart> parts);
  Write flush();
  /// Stores what the ledger manager has put off.
  void writeLedger();
  /// Whether the ledger manager may append records, which `sealLedgerWrite` then makes a write of.
  bool isStoring() { return writable_ && gate().failure() == nullptr; }
  void sealLedgerWrite() { seal(0, false, true, true); }
  Task<Result<void>> saveSnapshot();
  Task<Result<void>> deleteEvents(std::uint64_t upTo);

  /// For Write. `mustWait` also decides whether the task gives up the turn.
  bool mustWait(WriteWait& wait, bool mayYieldTurn);
  void enqueue(WriteWait& wait);
  void refusalWentUnheard(const Error& error);

  /// For WriteBatcher, which reports on each write that it began.
  AtomicWrite& beginWrite(WriteBatch& batch);
  void writeLanded(std::uint64_t ticket);
  void writeFailed(std::uint64_t ticket, Error error);

  /// For Unloader.
  bool canUnload() const;
  void unload();
  Duration idleSince{};

 private:
  const StateType& stateType() const;
  void* state() const { return stateType().stateOf(actor()); }
  std::string key() const { return std::string(target()->key().bytes()); }

  void openLedger(std::uint64_t lastRecord);
  Result<void> admit(Draft& draft, std::span<const WritePart> parts);
  Write refuse(Handling* handling, Error error, bool mayBeLost);
  Write applyThrew(Handling* served, Draft& draft);
  void failFrom(std::uint64_t ticket, Error error, Blame blame);
  std::uint64_t seal(std::uint32_t events, bool tagged, bool drains, bool atomic);

  /// Gives the mark of the running task's stretch, beginning one if need be.
  std::uint64_t enterStretch();
  /// Notes what the write that is being made does for that message, and adds its receipt.
  void account(Handling& served, const Draft& draft, const std::string* rejection);
  void accountForResponders(Handling* task, const Draft& draft);
  void rulePartlyDone(Handling& served, std::string_view why);
  Verdict concludeUnwritten(Handling& handling, Envelope& request);
  Verdict concludeIrregular(Handling& handling, Envelope& request);
  void takeDurableTimer(LedgerNote& note);
  void takeHook(LedgerNote& note);

  Task<Result<void>> recover();
  Result<Snapshot> takeSnapshot();
  void snapshotIfDue();
  Task<Result<void>> storeSnapshot(Result<Snapshot> snapshot, Write included);
  Task<Result<void>> storeAutomatically(Result<Snapshot> snapshot, Write included);

  Task<Result<void>> load() override;
  void loaded() override;
  Inbox& inbox() override;
  void take(Envelope& envelope) override;
  void conclude(Handling& handling, Envelope& request) override;
  void release(TrackedEnvelope& tracked) override;
  void attributeWrites(Handling& task, Handling& served, const Answer& answer) override;
  bool defersAnswer(const Handling& handling, const Answer& answer) const override;
  bool mayTakeMessage() override;
  void becameIdle() override;
  bool finishWrites() override;
  void discard() override;

  std::unique_ptr<LedgerManager> ledgerManager_;
  std::uint64_t epoch_ = 0;
  PerStream<std::uint64_t> last_;
  /// Its entry in the wake index, once its writes have landed.
  Timestamp wake_ = never;
  /// The newest snapshot that is known to be good.
  std::uint64_t snapshotAt_ = 0;
  std::uint64_t nextSnapshotAt_ = 0;
  std::uint32_t writesInFlight_ = 0;
  /// From the end of recovery until the incarnation's last write.
  bool writable_ = false;
  bool snapshotting_ = false;
  bool unloading_ = false;
};

}  // namespace perdure::detail
