// Gathers the writes of one scheduler's tick into a batch for the journal, and tells each actor how
// its writes ended.
//
// A sync costs as much as thousands of writes, and handing a write to the journal's thread costs
// more than making it. So all actors of a shard encode straight into one open batch, which leaves
// at the end of the tick. Batches come back in the order in which they left, and their writes
// *land* in order, which is what lets a gate count tickets.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "perdure/actor/detail/counters.hpp"
#include "perdure/actor/detail/shard.hpp"
#include "perdure/journal/detail/journal.hpp"
#include "perdure/persistence/detail/landing_pace.hpp"
#include "perdure/runtime/detail/scheduler.hpp"

namespace perdure::detail {

class DurableCell;

class WriteBatcher {
 public:
  WriteBatcher(Scheduler& scheduler, Journal* journal, Counter& batches, MemoryPool& memory);
  WriteBatcher(const WriteBatcher&) = delete;
  WriteBatcher& operator=(const WriteBatcher&) = delete;
  ~WriteBatcher();

  /// Records are appended to its frames, and then claimed with `add` or cut off again.
  WriteBatch& batch() { return *open_; }
  /// The write that takes the records appended since the last one. It is the actor's previous write
  /// if that is the batch's last, which spares the journal most of its work for a busy actor.
  /// Unless it is to be `atomic` with that, this stops at a modest size.
  AtomicWrite& add(DurableCell& cell, std::uint64_t ticket, bool atomic);
  /// The size of the batch's last write, if that is the actor's.
  std::size_t bytesOfOpenWrite(const DurableCell& cell) const;

  /// Before a write that need not be atomic with the last. It lets the journal start on a long
  /// tick's writes while the rest are made.
  void submitIfLarge() {
    if (open_->bytes() >= largeBatchBytes) submit();
  }

  /// These actors are about to be destroyed, and will not hear how their writes end.
  void forget(const Shard::Selection& selected);

  /// On their way to the journal.
  std::size_t pendingBytes() const { return flyingBytes_ + open_->bytes(); }
  /// While it is, persistent actors take no new message.
  bool isCongested() const { return pendingBytes() >= congestedBytes_; }
  /// Above this many, writes are refused. That fails a handler in mid-work, so however small the
  /// budget is, it is only for one that runs away.
  std::size_t maxPendingBytes() const {
    return std::max(memory_.pool().limit() / 2, std::size_t{32} << 20);
  }
  /// Schedules `job` once the congestion is over.
  void stall(Job& job) { stalled_.pushBack(job); }

 private:
  /// Smaller batches keep the journal's thread busier, and larger ones cost fewer hand-overs.
  /// `persist-async` and `large-events` have ticks that are long enough to reach it.
  static constexpr std::size_t largeBatchBytes = std::size_t{256} << 10;

  struct PendingWrite {
    /// Null once landed or forgotten.
    DurableCell* cell;
    std::uint64_t firstTicket;
    std::uint64_t lastTicket;
  };

  struct InFlightBatch final : WriteBatch, Job, std::enable_shared_from_this<InFlightBatch> {
    std::size_t bytes() const {
      return frames.events.size() + frames.ledger.size() + operations.size();
    }
    void run() override;
    void drop() override { const auto last = std::move(whilePosted); }

    WriteBatcher* batcher = nullptr;
    std::shared_ptr<Port> home;
    std::shared_ptr<InFlightBatch> whilePosted;
    /// One for each of `writes`.
    std::vector<PendingWrite> writers;
    std::size_t counted = 0;
    /// How many of the writers have been told.
    std::size_t landed = 0;
  };

  void submit();
  /// Writes take at most half of the pool. Past that they stop actors by congestion, and messages
  /// are to wait for those actors rather than be refused.
  void countMemory() { memory_.set(std::min(flyingBytes_, memory_.pool().limit() / 2)); }
  void landSome();
  static void prefetchCells(std::span<const PendingWrite> writers);
  static void landUpTo(InFlightBatch& flight, std::size_t end);
  void recycle(InFlightBatch& flight);
  InFlightBatch* takeFlight();

  Scheduler& scheduler_;
  Journal* journal_;
  Counter& batches_;
  MemberJob<WriteBatcher, &WriteBatcher::submit> submitJob_{*this};
  std::vector<std::shared_ptr<InFlightBatch>> flights_;
  std::vector<InFlightBatch*> spare_;
  List<InFlightBatch> returned_;
  MemberJob<WriteBatcher, &WriteBatcher::landSome> landJob_{*this};
  LandingPace pace_;
  InFlightBatch* open_;
  std::size_t flyingBytes_ = 0;
  MemoryShare memory_;
  const std::size_t congestedBytes_;
  List<Job> stalled_;
};

}  // namespace perdure::detail
