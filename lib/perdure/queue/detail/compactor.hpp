#pragma once

#include <cstdint>
#include <string>

#include "perdure/queue/detail/bell.hpp"
#include "perdure/queue/detail/contents.hpp"

namespace perdure::queue::detail {

/// Keeps the history within about twice the backlog. It deletes a prefix once more than half of
/// that is dead, after writing what still lives in it again, and takes snapshots at a rate that
/// falls as they grow.
class Compactor {
 public:
  Compactor(EventLog& eventLog, Contents& contents, std::uint64_t stepBytes)
      : eventLog_(eventLog),
        contents_(contents),
        stepBytes_(stepBytes),
        snapshot_(eventLog.backlog().loadedAt()),
        atLimit_(eventLog.storeAtLimit()) {}

  /// Until it is cancelled.
  Task<Result<void>> run();
  /// Call it after every change.
  void notice();
  /// Whether the store refused the latest send as full.
  void setRefused(bool refused);
  const std::string& lastError() const { return lastError_; }

 private:
  /// While it is, any gain is worth having.
  bool storeFull() const { return refused_ || atLimit_; }
  std::uint64_t threshold() const;
  Task<Result<void>> compact();
  Task<Result<void>> takeSnapshot();
  Task<Result<void>> deleteSome(std::uint64_t upTo);
  Task<Result<void>> rewrite(std::uint64_t first, std::uint64_t last);

  EventLog& eventLog_;
  Contents& contents_;
  std::uint64_t stepBytes_;
  History::Point snapshot_;
  std::uint64_t noticed_ = 0;
  std::uint64_t measured_ = 0;
  bool refused_ = false;
  bool atLimit_;
  std::string lastError_;
  Bell bell_;
};

}  // namespace perdure::queue::detail
