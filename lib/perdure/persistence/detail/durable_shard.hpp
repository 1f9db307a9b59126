#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "perdure/actor/detail/shard.hpp"
#include "perdure/persistence/detail/delivery_sender.hpp"
#include "perdure/persistence/detail/draft.hpp"
#include "perdure/persistence/detail/recovery.hpp"
#include "perdure/persistence/detail/state_workers.hpp"
#include "perdure/persistence/detail/unloader.hpp"
#include "perdure/persistence/detail/visits.hpp"
#include "perdure/persistence/detail/watch_list.hpp"
#include "perdure/persistence/detail/write_batcher.hpp"
#include "perdure/runtime/task_group.hpp"

namespace perdure::detail {

class ReaderMonitor;
class TimerDriver;
class Waker;

/// `journal`, or the error that says why a system without one cannot do what was asked.
Result<std::shared_ptr<Journal>> requireJournal(std::shared_ptr<Journal> journal);

/// A shard, with what its persistent actors share.
class DurableShard final : public Shard {
 public:
  /// One of the recoveries that may run at once, or that waits to.
  class Permit : public ListHook<> {
   public:
    explicit Permit(DurableShard& shard);
    Permit(const Permit&) = delete;
    Permit& operator=(const Permit&) = delete;
    ~Permit();
    Task<void> acquire();

    /// Recoveries are numbered from 1, in the order in which they begin.
    const std::uint64_t number;

   private:
    DurableShard& shard_;
    bool held_ = false;
  };

  /// `journal` may be null.
  DurableShard(std::shared_ptr<Router> router, unsigned index, Scheduler& scheduler, Logger& logger,
               std::shared_ptr<Journal> journal);
  /// Destroys every actor where it stands.
  ~DurableShard() override;

  Result<std::shared_ptr<Journal>> sharedJournal() const { return requireJournal(journal_); }
  Journal& journal() const { return *journal_; }
  WriteBatcher& batcher() { return batcher_; }
  Draft& draft() { return draft_; }
  Unloader& unloader() { return unloader_; }
  StateWorkers& stateWorkers() { return stateWorkers_; }
  RecoveryMemory& recoveryMemory() { return recoveryMemory_; }
  /// The wall clock, read once a tick.
  Timestamp tickTime();
  /// The number of the store's Generation.
  std::uint64_t generation() const { return generation_; }
  /// Differs between stores and between generations, as their epochs do.
  std::uint64_t storeHash() const { return storeHash_; }
  /// A mark for `Fiber::beginStretch`.
  std::uint64_t nextStretch() { return ++stretches_; }

  /// Keeps what an incarnation could not write for the cell's next one. Few cells ever have any.
  void keepUnwritten(const DurableCell& cell, std::vector<PartlyDone> records);
  std::vector<PartlyDone> takeUnwritten(const DurableCell& cell);

  /// The types of the records that this shard's actors hold, by fingerprint.
  void rememberSchema(const Schema& schema);
  Task<Result<const Schema*>> learnSchema(std::uint64_t fingerprint);
  const Schema& schemaOf(std::uint64_t fingerprint);

  /// On shard 0, which wakes the entities of every shard.
  void startWaking(const std::string& kind);
  void wakeLater(std::string_view kind, Timestamp due);
  /// Reads every wake index from its start again, for entities that have moved here.
  void wakeAnew();
  bool hasWokenSenders() const;
  std::uint64_t lastRecovery() const { return lastRecovery_; }
  bool hasEndedRecoveriesUpTo(std::uint64_t number) const {
    return recovering_.empty() || recovering_.front()->number > number;
  }

  /// On shard 0 too. It is null until it is started, and without a journal.
  ReaderMonitor* readerMonitor() const { return readerMonitor_.get(); }
  void startReaderMonitor();

  void evict(const Selection& selected, const Error& why) override;

  /// What the unsettled deliveries to this address's peer hold, or to its kind if it is local.
  MemoryShare& outboxShare(Address destination);
  const MemoryPool& outboxMemory() const { return outboxMemory_; }

  void addRoute(Route& route);
  std::vector<Unconfirmed> heldDeliveries(std::size_t limit) const;
  void addStalled(Route& route) { stalled_.pushBack(route); }
  /// Resends at once what is stalled on its way to these addresses, which have just appeared.
  void nudge(const std::function<bool(Address)>& appeared);
  std::uint32_t nudges() const { return nudges_; }

  /// Those that have a RouteWatch, and those that have taken a timer which is not consumed yet.
  WatchList<Route>& watchedRoutes() { return watchedRoutes_; }
  WatchList<TimerDriver>& watchedTimers() { return watchedTimers_; }
  Visits& visits() { return visits_; }
  /// From the top of a job. Runs a task that is no actor's, gives no error, and is destroyed before
  /// the shard is.
  void spawn(Task<Result<void>> task);

 private:
  Cell* makeCell(std::shared_ptr<const Kind> kind, TargetPtr target) override;
  bool shedsLoading(const Kind& kind) override;
  void findOldestUnsettled();

  std::shared_ptr<Journal> journal_;
  const std::uint64_t generation_;
  const std::uint64_t storeHash_;
  std::uint64_t stretches_ = 0;
  std::map<const DurableCell*, std::vector<PartlyDone>> unwritten_;
  WriteBatcher batcher_;
  Draft draft_;
  Unloader unloader_;
  StateWorkers stateWorkers_{scheduler().platform()};
  std::map<std::string, std::unique_ptr<Waker>, std::less<>> wakers_;
  std::unique_ptr<ReaderMonitor> readerMonitor_;

  std::size_t freePermits_;
  WaitList permitWaiters_;
  List<Permit> recovering_;
  std::uint64_t lastRecovery_ = 0;
  /// Those that have no permit yet.
  std::size_t waitingToRecover_ = 0;
  OverloadDetector recoveryLoad_;
  RecoveryMemory recoveryMemory_;

  std::unordered_map<std::uint64_t, const Schema*> schemas_;
  const Schema* lastSchema_ = nullptr;
  Duration tickTimeAsOf_ = Duration::min();
  Timestamp tickTime_;

  MemoryPool& outboxMemory_;
  std::map<std::string, MemoryShare, std::less<>> outboxesByPeer_;
  std::map<std::string, MemoryShare, std::less<>> outboxesByKind_;
  List<Route, OfShard> routes_;
  List<Route, Stalled> stalled_;
  std::uint32_t nudges_ = 0;
  WatchList<Route> watchedRoutes_;
  WatchList<TimerDriver> watchedTimers_;
  Visits visits_;
  std::optional<TaskGroup> tasks_;
  MemberTimer<DurableShard, &DurableShard::findOldestUnsettled> ageTimer_{*this};
};

}  // namespace perdure::detail
