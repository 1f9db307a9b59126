// Decides when this node serves a partition, so that no two nodes accept its messages at once.
//
// For writes the store sees to that: it refuses a write with an old epoch. But an actor answers
// reads from memory, so a node that went on serving a partition after another had taken it would
// give stale answers. While this process lives, a partition can pass to another node in two ways:
//
// - This node releases it. It does so only after every shard has vacated the partition, that is,
//   has stopped accepting its messages and has none of its actors left.
// - This node's lease runs out. The node may be paused or cut off then, and unable to act. So each
//   PartitionMap says until when it is valid, which is before the lease ends, and the shards
//   compare that with the clock for every message.
//
// All dealings with the store are one repeated call, the heartbeat. It renews the lease, releases
// and takes partitions, and returns a view of all nodes and partitions. Each node works out its own
// share from that view (see plan.hpp), so there is no leader. A heartbeat's answer can be lost, so
// the node goes by what a view shows and never by what it asked for.
//
// The states of a partition on this node:
//
//   Unserved    -> Serving      It is wanted, and held in an epoch that has not been served.
//   Serving     -> HandingOver  It is no longer wanted.
//   HandingOver -> Unserved     Every shard has vacated it, or half a lease has passed.
//   either      -> Unserved     The lease lapsed, the store shows it taken, or the node leaves.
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

/// Confined to one scheduler.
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
    /// The other live nodes. Called before the first partition map that names them.
    virtual void membersChanged(std::vector<LeaseView::Node> others) = 0;
    /// Follows a partition map in which partitions have changed hands. `gained` says whether this
    /// node has begun to serve any.
    virtual void moved(bool gained) = 0;
    /// This node can never hold a lease again.
    virtual void expelled(Error why) = 0;

   protected:
    ~Observer() = default;
  };

  LeaseManager(Settings settings, std::shared_ptr<Journal> journal, Observer& observer,
               Logger& logger);

  /// Waits until no earlier process has this node's name, takes the free partitions of this node's
  /// share, and leaves the heartbeats running in the background.
  Task<Result<void>> join();
  /// Brings the next heartbeats forward, because something may have changed.
  void heartbeatSoon();
  /// A shard has no actor left in a partition that it was told to give up.
  void vacated(std::uint32_t partition);

  /// Begins a shutdown: takes nothing more, and hands everything over if `canHandOver`.
  void retire();
  /// Whether another node could serve this one's partitions.
  bool canHandOver() const;
  bool holdsAny() const;
  /// Ends a shutdown: destroys the actors that are left, and then gives up the lease.
  void leave();
  bool hasLeft() const { return !running_; }

  /// Under which the store lists this node.
  const std::string& name() const { return name_; }
  const LeaseView& view() const { return view_; }

 private:
  /// What this node does with a partition. Who holds it in the store is in `view_`.
  struct LocalPartition {
    /// Whether shards may still have its actors. If so, it is neither released nor served anew.
    bool occupied() const { return occupyingShards != 0; }

    PartitionMap::State state = PartitionMap::State::Unserved;
    /// The epoch in which it is served, or last was.
    std::uint64_t servedEpoch = 0;
    /// The shards that have not vacated it since it was last served.
    unsigned occupyingShards = 0;
    /// While it is handed over: when the actors that have not stopped are destroyed.
    Duration handOverBy{};
  };

  void finished() override { running_ = false; }
  Task<void> keepRenewing();
  Task<Result<void>> heartbeat();
  Task<void> depart();
  Error replacedError() const;
  Heartbeat nextRequest() const;
  Result<void> applyView(LeaseView view, Duration askedAt);
  void chooseWanted();
  /// Gives whether any partition is newly served.
  bool updateStates();
  bool hasLapsed(Duration time) const;
  /// Stops serving everything if the lease has lapsed, and ends the hand-overs that are late.
  void dropOverdue();
  void watchDeadlines();
  void publish();
  void wake() { wakeUp_.wakeAll(); }
  bool holds(std::size_t partition) const { return view_.partitions[partition].owner == name_; }
  Duration now() const { return scheduler_.platform().sinceBoot(); }

  const Settings settings_;
  const std::string name_;
  Scheduler& scheduler_ = Scheduler::here();
  const std::uint64_t incarnation_ = scheduler_.platform().entropy();
  std::shared_ptr<Journal> journal_;
  Observer& observer_;
  Logger& logger_;

  /// From the last heartbeat that succeeded.
  LeaseView view_;
  Duration validUntil_{};
  /// By partition: whether it belongs to this node's share.
  std::vector<bool> wanted_;
  std::vector<LocalPartition> locals_;
  /// Kept so that a failure that repeats is logged once.
  std::string lastFailure_;

  /// Before the next heartbeat.
  Duration pause_{};
  /// The store lists this process under the node's name.
  bool registered_ = false;
  /// Until then: whether the last view listed an earlier process under it, or there was no view.
  bool sawPredecessor_ = true;
  /// A later process waits for the name.
  bool replaced_ = false;
  bool broughtForward_ = false;
  bool running_ = false;
  bool retiring_ = false;
  bool leaving_ = false;
  WaitList wakeUp_;
  MemberTimer<LeaseManager, &LeaseManager::wake> nextHeartbeat_{*this};
  MemberTimer<LeaseManager, &LeaseManager::dropOverdue> deadline_{*this};
  Task<void> task_;
};

}  // namespace perdure::detail
