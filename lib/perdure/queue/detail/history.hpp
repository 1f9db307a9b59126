#pragma once

#include <cstdint>
#include <deque>

#include "perdure/core/record.hpp"

namespace perdure::queue::detail {

/// A run of consecutive events: the unit in which history is rewritten and deleted. Its stored name
/// is "era".
struct HistorySegment {
  std::uint64_t lastEvent = 0;
  std::uint64_t bytes = 0;
  /// The part of `bytes` that belongs to messages which still exist.
  std::uint64_t live = 0;
  PERDURE_RECORD("perdure.queue.era", lastEvent, bytes, live);
};

/// An estimate of what the broker's events take in the journal, and how much of it is needed. The
/// Compactor goes by it, and so needs no walk over the events or the messages.
struct History {
  /// The segments that have not been deleted, oldest first.
  std::deque<HistorySegment> eras{};
  std::uint64_t lastEvent = 0;
  /// The last event that has been deleted.
  std::uint64_t trimmed = 0;
  /// The bytes ever appended, and ever released.
  std::uint64_t written = 0;
  std::uint64_t freed = 0;

  /// Accounts for the next event, which holds `live` bytes of contents and `other` bytes besides.
  void append(std::uint64_t live, std::uint64_t other);
  /// `bytes` of `event` are no longer needed.
  void release(std::uint64_t event, std::uint64_t bytes);
  void trim(std::uint64_t upTo);
  std::uint64_t bytes() const;
  /// Whether any content is needed from the segments that end at or before `event`.
  bool hasLiveUpTo(std::uint64_t event) const;

  struct Point {
    std::uint64_t event = 0;
    std::uint64_t written = 0;
  };
  Point end() const { return {lastEvent, written}; }

  struct Prefix {
    std::uint64_t lastEvent = 0;
    /// The bytes that deleting it frees, less those that must be written again for that.
    std::uint64_t gain = 0;
  };
  /// The prefix of complete segments with the most gain.
  Prefix bestPrefix() const;

  PERDURE_RECORD("perdure.queue.history", eras, lastEvent, trimmed, written, freed);
};

}  // namespace perdure::queue::detail
