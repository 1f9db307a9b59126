#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/actor/detail/arrivals.hpp"
#include "perdure/actor/detail/fault_log.hpp"
#include "perdure/actor/detail/handling_pool.hpp"
#include "perdure/actor/detail/mailbox.hpp"
#include "perdure/actor/detail/router.hpp"
#include "perdure/core/detail/hash_chain.hpp"
#include "perdure/runtime/detail/scheduler.hpp"

namespace perdure::detail {

class Cell;

/// Takes the envelopes whose address names a peer.
class Uplink {
 public:
  /// Like `Envelope::complete`, it is called from deep inside actors.
  virtual void send(Envelope& envelope) = 0;

 protected:
  ~Uplink() = default;
};

/// Decides which actors live on this node, if nodes share a journal. One for each shard.
class Placement {
 public:
  /// Takes every envelope whose address names no peer, and passes some to `Shard::accept`.
  virtual void place(Envelope& envelope) = 0;
  /// For a tracked envelope from a loaded actor.
  virtual Epochs epochsFrom(const Target& sender) const = 0;
  virtual void unloaded(const Target& target) = 0;
  /// Whether actors whose Target has this hash run here now. A partition's number is such a hash.
  virtual bool serves(std::uint64_t hash) const = 0;

 protected:
  ~Placement() = default;
};

/// Counted references to a shard's router, from targets that have gone. A request to an entity that
/// is found by its id makes a target, and this spares it two locked instructions (`persist-many`).
class SpareRouters {
 public:
  explicit SpareRouters(const Router& router) : router_(router) {}

  std::shared_ptr<Router> take(const std::shared_ptr<Router>& wanted) {
    if (wanted.get() != &router_ || count_ == 0) return wanted;
    return std::move(spares_[--count_]);
  }
  void keep(std::shared_ptr<Router>& unused) {
    if (unused.get() == &router_ && count_ < spares_.size()) spares_[count_++].swap(unused);
  }

 private:
  const Router& router_;
  std::size_t count_ = 0;
  std::array<std::shared_ptr<Router>, 256> spares_;
};

/// The actors of one scheduler. Used on that scheduler only.
class Shard {
 public:
  Shard(std::shared_ptr<Router> router, unsigned index, Scheduler& scheduler, Logger& logger);
  Shard(const Shard&) = delete;
  Shard& operator=(const Shard&) = delete;
  /// After `abort`.
  virtual ~Shard();

  /// Null on a thread that is not one of a system's.
  static Shard* here() {
    return current.scheduler != nullptr ? static_cast<Shard*>(current.scheduler->tenant())
                                        : nullptr;
  }

  const std::shared_ptr<Router>& router() const { return router_; }
  const Limits& limits() const { return router_->limits(); }
  unsigned index() const { return index_; }
  bool isOnly() const { return only_; }
  Scheduler& scheduler() const { return scheduler_; }
  Logger& logger() const { return logger_; }
  Counters& counters() const { return counters_; }
  const Mailbox::Rules& mailboxRules() const { return mailboxRules_; }
  MemoryPool& requestMemory() const { return mailboxRules_.memory; }
  SpareRouters& spareRouters() { return spareRouters_; }
  HandlingPool& handlingPool() { return handlingPool_; }
  FaultLog& faults() { return faults_; }
  /// Whether it has so many actors that idle ones free their queues.
  bool savesMemory() const { return cells_.size() > savesMemoryAbove_; }
  /// Shard 0 has one if the system has peers.
  void setUplink(Uplink* uplink) { uplink_ = uplink; }

  /// Null unless nodes can share the journal.
  Placement* placement() const { return placement_; }
  void setPlacement(Placement* placement) { placement_ = placement; }

  void arrive(Envelope& envelope);
  /// Hands it to its actor on this shard.
  void accept(Envelope& envelope);
  /// Null unless it is loaded.
  Cell* find(const Target& target) const;
  /// For a loaded actor that may soon get a message.
  void prefetchBucket(std::uint64_t hash) const { cells_.prefetchBucket(hash); }
  const Cell* likelyCell(std::uint64_t hash) const { return cells_.likely(hash); }
  /// Destroys the cell.
  void remove(Cell& cell);
  /// The names of the loaded actors of a kind, in no order.
  std::vector<std::string> loadedNames(std::string_view kind) const;

  using Selection = std::function<bool(const Target&)>;
  std::vector<Cell*> select(const Selection& selected) const;
  /// Destroys some actors where they stand, from the top of a job. Their writes may still land.
  virtual void evict(const Selection& selected, const Error& why);

  /// Refuses new messages, and stops each actor once its mailbox is empty.
  void close();
  bool closing() const { return closing_; }
  /// Destroys every actor where it stands.
  void abort();

 protected:
  virtual Cell* makeCell(std::shared_ptr<const Kind> kind, TargetPtr target) = 0;
  /// Whether so many actors wait to load that an ask for one more is to be shed.
  virtual bool shedsLoading(const Kind& kind) = 0;

 private:
  Cell* load(Envelope& envelope);

  std::shared_ptr<Router> router_;
  unsigned index_;
  bool only_;
  Scheduler& scheduler_;
  Logger& logger_;
  Counters& counters_;
  Mailbox::Rules mailboxRules_;
  std::size_t savesMemoryAbove_;
  std::size_t gathersAsksAbove_;
  Uplink* uplink_ = nullptr;
  Placement* placement_ = nullptr;
  HashChain<Cell> cells_;
  bool closing_ = false;
  HandlingPool handlingPool_;
  Arrivals arrivals_{*this};
  SpareRouters spareRouters_{*router_};
  FaultLog faults_{scheduler_};
};

}  // namespace perdure::detail
