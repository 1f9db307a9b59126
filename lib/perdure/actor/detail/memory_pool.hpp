// A part of the memory budget, and how it is shared out.
//
// A fixed share for each user would waste memory when few are busy, and a single limit would let
// one take it all. So a user may take more only while it holds less than is free. One alone stops
// at half of the pool, each of n at 1/(n+1), and a newcomer always finds room. Network switches
// share their buffers this way (Choudhury and Hahne's dynamic thresholds).
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "perdure/actor/detail/counters.hpp"

namespace perdure::detail {

/// Changed only on its shard's scheduler.
class MemoryPool {
 public:
  MemoryPool(std::size_t limit, Counter& used) : limit_(limit), used_(used) {}

  std::size_t limit() const { return limit_; }
  std::size_t used() const { return static_cast<std::size_t>(used_.get()); }
  /// The size of what it wants does not count, so that no message is too large ever to fit.
  bool hasRoomFor(std::size_t heldByUser) const { return heldByUser + used() < limit_; }

  void take(std::size_t bytes) { used_.add(static_cast<std::int64_t>(bytes)); }
  void giveBack(std::size_t bytes) { used_.add(-static_cast<std::int64_t>(bytes)); }

 private:
  std::size_t limit_;
  Counter& used_;
};

/// What one user holds of a pool.
class MemoryShare {
 public:
  explicit MemoryShare(MemoryPool& pool) : pool_(pool) {}
  MemoryShare(const MemoryShare&) = delete;
  MemoryShare& operator=(const MemoryShare&) = delete;
  ~MemoryShare() { pool_.giveBack(bytes_); }

  const MemoryPool& pool() const { return pool_; }
  std::size_t bytes() const { return bytes_; }
  /// `forOnePart` counts twice, so that one of the user's own parts leaves room for the others.
  bool hasRoom(std::size_t forOnePart = 0) const { return pool_.hasRoomFor(bytes_ + forOnePart); }

  void take(std::size_t bytes) {
    bytes_ += bytes;
    pool_.take(bytes);
  }
  void giveBack(std::size_t bytes) {
    bytes_ -= bytes;
    pool_.giveBack(bytes);
  }
  void set(std::size_t bytes) { bytes > bytes_ ? take(bytes - bytes_) : giveBack(bytes_ - bytes); }

 private:
  MemoryPool& pool_;
  std::size_t bytes_ = 0;
};

}  // namespace perdure::detail
