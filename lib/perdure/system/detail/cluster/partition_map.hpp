#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "perdure/core/time.hpp"

namespace perdure::detail {

/// Where the partitions are, as the lease manager of a node's leases tells its shards.
///
/// A partition is served for one unbroken period in each epoch. So what a node has bounced it never
/// handles later, and what was addressed to an epoch that is over is handled nowhere.
struct PartitionMap {
  enum class Duty : std::uint8_t {
    /// Actors that are still here are destroyed.
    None,
    Serve,
    /// Its actors stop in good order.
    HandOver,
  };
  struct Partition {
    /// Empty unless another node holds it.
    std::string owner;
    std::uint64_t epoch = 0;
    Duty duty = Duty::None;
  };

  std::vector<Partition> partitions;
  /// By `Platform::sinceBoot`. After it, any of this may have changed.
  Duration validUntil{};
};

using PartitionMapPtr = std::shared_ptr<const PartitionMap>;

}  // namespace perdure::detail
