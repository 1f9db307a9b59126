#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "perdure/journal/detail/journal.hpp"
#include "perdure/journal/detail/leases.hpp"
#include "perdure/runtime/detail/scheduler.hpp"
#include "perdure/runtime/detail/wait_list.hpp"
#include "perdure/system/detail/cluster/partition_map.hpp"

namespace perdure::detail {

class Logger;

/// Keeps a node's leases: renews them, takes its share of the partitions and gives up the rest.
/// Confined to a scheduler.
///
/// Actors answer reads from memory, so no other node may get a partition while a shard of this one
/// could still accept a message for it. The lease manager therefore releases a partition, or
/// leaves, only once every shard has vacated it; and shards accept nothing after
/// `PartitionMap::validUntil`, which comes before the end of the lease.
class LeaseManager final : Fiber {
 public:
  struct Settings {
    /// Empty for a node that has the journal to itself.
    std::string name;
    /// Empty if other nodes cannot reach it.
    std::string address;
    Duration lease{};
    /// How many calls of `vacated` it takes to give up a partition.
    unsigned shards = 1;
  };

  class Observer {
   public:
    virtual void mapChanged(PartitionMapPtr partitionMap) = 0;
    /// The other live nodes. It comes before the partition map that names them.
    virtual void membersChanged(std::vector<LeaseView::Node> others) = 0;
    /// After a partition map in which partitions have changed hands; `gained` if some have come
    /// here.
    virtual void moved(bool gained) = 0;
    /// This node can never hold a lease again.
    virtual void expelled(Error why) = 0;

   protected:
    ~Observer() = default;
  };

  LeaseManager(Settings settings, std::shared_ptr<Journal> journal, Observer& observer,
               Logger& logger);

  /// Waits until no earlier process has this node's name, takes what is free and falls to this
  /// node, and goes on in the background.
  Task<Result<void>> join();
  /// Something may have changed, so the next heartbeats come soon.
  void hurry();
  /// A shard has no actor left in a partition that it was told to give up.
  void vacated(std::uint32_t partition);

  /// Takes nothing more, and hands everything over if there are heirs.
  void retire();
  bool hasHeirs() const;
  bool holdsAny() const;
  void leave();
  bool hasLeft() const { return !running_; }

 private:
  struct Holding {
    /// Whether shards may have actors of it. It is neither released nor taken anew until they have
    /// none.
    bool occupied() const { return shards != 0; }

    PartitionMap::Duty duty = PartitionMap::Duty::None;
    /// The last that was served.
    std::uint64_t epoch = 0;
    unsigned shards = 0;
    Duration handOverBy{};
  };

  void finished() override { running_ = false; }
  Task<void> keep();
  Task<Result<void>> beat();
  Task<void> depart();
  Error replacedError() const;
  Heartbeat request() const;
  Result<void> follow(LeaseView view, Duration askedAt);
  void plan();
  bool assignDuties();
  bool hasLapsed(Duration time) const;
  void dropOverdue();
  void watchDeadlines();
  void publish();
  void wake() { due_.wakeAll(); }
  bool holds(std::size_t partition) const { return view_.partitions[partition].owner == name_; }
  Duration now() const { return scheduler_.platform().sinceBoot(); }

  const Settings settings_;
  const std::string name_;
  Scheduler& scheduler_ = Scheduler::here();
  const std::uint64_t incarnation_ = scheduler_.platform().entropy();
  std::shared_ptr<Journal> journal_;
  Observer& observer_;
  Logger& logger_;

  LeaseView view_;
  Duration validUntil_{};
  std::vector<bool> wanted_;
  std::vector<Holding> holdings_;
  std::string lastFailure_;

  Duration pause_{};
  /// The journal has given this process its name. Until then, whether the last view, if there was
  /// one, showed an earlier process with it.
  bool named_ = false;
  bool sawPredecessor_ = true;
  /// A later process waits for the name.
  bool replaced_ = false;
  bool hurried_ = false;
  bool running_ = false;
  bool retiring_ = false;
  bool leaving_ = false;
  WaitList due_;
  MemberTimer<LeaseManager, &LeaseManager::wake> nextBeat_{*this};
  MemberTimer<LeaseManager, &LeaseManager::dropOverdue> deadline_{*this};
  Task<void> task_;
};

}  // namespace perdure::detail
