#pragma once

#include <atomic>
#include <cstdint>

namespace perdure::detail {

/// Written by one thread and read by any, so it needs no locked instruction.
class Counter {
 public:
  std::int64_t get() const { return value_.load(std::memory_order_relaxed); }
  void set(std::int64_t value) { value_.store(value, std::memory_order_relaxed); }
  void add(std::int64_t change = 1) { set(get() + change); }

 private:
  std::atomic<std::int64_t> value_ = 0;
};

/// One scheduler's share of the system's metrics.
struct alignas(64) Counters {
  Counter loaded;
  Counter queued;
  /// Handlers, and `onStart` calls, that have begun and not ended.
  Counter handling;
  Counter handled;
  Counter restarts;
  Counter failures;
  Counter stalls;
  Counter shed;
  /// What is taken of the two pools of the memory budget.
  Counter requestBytes;
  Counter outboxBytes;
  Counter duplicates;
  Counter resends;
  Counter unsettled;
  Counter held;
  /// Attempts at a delivery or a timer whose message could not be decoded.
  Counter unreadable;
  /// Microseconds on the wall clock; 0 if nothing is unsettled.
  Counter oldestUnsettled;
  Counter recoveries;
  Counter recoveryNanoseconds;
  Counter snapshots;
  Counter rebuiltSnapshots;
  Counter staleSnapshots;
  /// Batches that are being filled or committed.
  Counter batches;
  /// Messages that wait for another node of the journal, or for its answer.
  Counter relaying;
  /// Shard 0 sets these three. The last is in microseconds on the wall clock; 0 if none is unread.
  Counter readers;
  Counter readerLag;
  Counter oldestUnread;
};

}  // namespace perdure::detail
