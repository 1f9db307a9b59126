// Looks up heads in batches. Many actors load at once, and all the lookups that are waiting share
// one job on a reader's thread, and a few transactions.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "perdure/journal/embedded/blocks/pending_result.hpp"
#include "perdure/journal/embedded/blocks/shared_blocks.hpp"

namespace perdure::detail::blocks {

/// It must outlive the jobs that it posts.
class HeadLookups {
 public:
  HeadLookups(SharedBlocks& shared, std::uint64_t epoch) : shared_(shared), epoch_(epoch) {}

  /// From any scheduler.
  std::shared_ptr<PendingResult<Head>> submit(std::string key, Workers& readers);

 private:
  struct Lookup {
    std::string key;
    std::shared_ptr<PendingResult<Head>> pending;
  };

  void work();
  std::vector<Result<Head>> lookUp(const std::vector<Lookup>& lookups);

  SharedBlocks& shared_;
  std::uint64_t epoch_;
  std::mutex mutex_;
  std::vector<Lookup> waiting_;
};

}  // namespace perdure::detail::blocks
