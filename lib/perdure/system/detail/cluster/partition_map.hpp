#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "perdure/core/time.hpp"

namespace perdure::detail {

/// Where the partitions are, as a node's LeaseManager tells its shards. A map is never changed:
/// each shard gets every new one, in order.
///
/// The store raises a partition's epoch each time that a node takes it, and a node serves it for
/// one unbroken period in each epoch. So an envelope that a node has bounced is never handled there
/// later, and one that was addressed to an epoch that is over is handled nowhere.
struct PartitionMap {
  /// What this node does with a partition.
  enum class State : std::uint8_t {
    /// Any of its actors that are still here are destroyed at once.
    Unserved,
    /// Its actors run here.
    Serving,
    /// Its actors take no more messages, finish their handlers and stop.
    HandingOver,
  };
  struct Partition {
    /// Empty unless another node holds it.
    std::string owner;
    std::uint64_t epoch = 0;
    State state = State::Unserved;
  };

  std::vector<Partition> partitions;
  /// By `Platform::sinceBoot`. After this time the node's lease may have run out, and other nodes
  /// may have taken its partitions.
  Duration validUntil{};
};

using PartitionMapPtr = std::shared_ptr<const PartitionMap>;

}  // namespace perdure::detail
