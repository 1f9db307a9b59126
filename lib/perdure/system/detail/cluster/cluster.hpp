// How nodes that share a journal divide its actors. docs/scaling.md has what users are promised.
//
// Each actor hashes to one of the journal's partitions, and runs on the node that holds that
// partition. Nodes do not agree on this among themselves: the store decides who holds what.
//
//   LeaseManager     One for the node. Asks the store for partitions, and publishes a PartitionMap.
//   PartitionRouter  One for each shard. Follows the map: accepts, relays or holds each envelope,
//                    and reports when the shard has no actor left in a partition that is to go.
//   RelayEnvelope    Stands in for an envelope that is held, or is on its way to another node.
//   Cluster          Connects those to each other across threads, and to the network.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "perdure/remote/detail/membership.hpp"
#include "perdure/system/detail/cluster/lease_manager.hpp"
#include "perdure/system/detail/cluster/partition_router.hpp"

namespace perdure::detail {

class Node;

/// Used on shard 0, unless a function says otherwise.
class Cluster final : public Membership, LeaseManager::Observer {
 public:
  Cluster(Node& node, Journal& journal);

  /// These two run on the thread of the shard that they name.
  void attach(Shard& shard);
  void detach(unsigned index);

  /// Joins the cluster. The network must have started.
  Task<Result<void>> start();
  /// Null before `start`.
  LeaseManager* leaseManager() const { return leaseManager_.get(); }
  /// From any thread.
  std::size_t servedPartitions() const { return served_.load(std::memory_order_relaxed); }

  std::string feature() const override { return feature_; }
  bool includes(std::string_view peer) const override;
  void peerChanged() override;

 private:
  void mapChanged(PartitionMapPtr partitionMap) override;
  void membersChanged(std::vector<LeaseView::Node> others) override;
  void moved(bool gained) override;
  void expelled(Error why) override;

  /// Empty if other nodes cannot be told where to reach this one.
  std::string ownAddress() const;
  /// Resends the stalled deliveries to actors of this journal, which may have a node by now.
  void nudgeDeliveries();

  Node& node_;
  /// Names the journal in greetings, so that only nodes that share it relay to each other.
  const std::string feature_;
  const std::uint32_t partitions_;
  std::vector<std::unique_ptr<PartitionRouter>> partitionRouters_;
  std::unique_ptr<LeaseManager> leaseManager_;
  std::vector<LeaseView::Node> others_;
  std::atomic<std::size_t> served_ = 0;
};

}  // namespace perdure::detail
