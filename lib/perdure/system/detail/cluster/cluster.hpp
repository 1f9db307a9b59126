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

/// A node's part in sharing a journal: joins its LeaseManager to its shards and its network. Used
/// on shard 0, unless a function says otherwise.
class Cluster final : public Membership, LeaseManager::Observer {
 public:
  Cluster(Node& node, Journal& journal);

  /// These two run on that shard.
  void attach(Shard& shard);
  void detach(unsigned index);

  /// Once the network has started.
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

  std::string ownAddress() const;
  void nudgeDeliveries();

  Node& node_;
  const std::string feature_;
  const std::uint32_t partitions_;
  std::vector<std::unique_ptr<PartitionRouter>> partitionRouters_;
  std::unique_ptr<LeaseManager> leaseManager_;
  std::vector<LeaseView::Node> others_;
  std::atomic<std::size_t> served_ = 0;
};

}  // namespace perdure::detail
