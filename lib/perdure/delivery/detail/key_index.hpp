// Finds the ledger record of an idempotency key.
//
// The problem: nearly every key is new, and that must be known without a read. Keys are random, so
// a table in the store would also dirty one page for each. And an actor may have far more keys than
// are worth keeping in memory, or reading when it is loaded.
//
// The method is that of a log-structured store. The newest keys are in the *open* table, which maps
// their hashes to their records. When that is full it is *sealed* as a segment: its entries are
// appended to the ledger as pages, followed by a Bloom filter. Only the filter stays in memory, at
// 3 bytes a key. A key that passes a filter costs the read of one page, and then of its record.
// Segments are never merged, since they expire.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/delivery/detail/ledger_log.hpp"

namespace perdure::detail {

class KeyIndex {
 public:
  /// A new key is checked against every filter, so their number has a limit.
  static constexpr std::size_t maxSegments = 2048;

  /// A page that may list a hash.
  struct Page {
    /// The records that it lists under `hash`, newest first.
    std::vector<std::uint64_t> recordsOf(std::uint64_t hash, std::string_view entries) const;

    std::uint64_t record = 0;
    /// Its entries count from this record.
    std::uint64_t base = 0;
  };

  /// Users choose the keys, so the open table is laid out by a `secret`.
  explicit KeyIndex(std::uint64_t secret) : multiplier_(secret | 1U) {}

  /// Records are added in their order. `bytes` is the size of that record.
  void add(std::uint64_t hash, std::uint64_t record, std::size_t bytes);
  /// The last record that was added has grown.
  void grew(std::size_t bytes) { openBytes_ += bytes; }
  /// Loads the filter record with that number, to which `reader` is past the tag. Segments are
  /// loaded from the newest back. Gives the number of the one before, which may be 0, or nothing if
  /// the record is malformed.
  std::optional<std::uint64_t> loadSegment(std::uint64_t record, LedgerReader& reader);

  /// False only if there is no record with this hash.
  bool mayHold(std::uint64_t hash) const;
  /// These two say where to look, newest first.
  std::vector<std::uint64_t> openRecordsOf(std::uint64_t hash) const;
  std::vector<Page> pagesOf(std::uint64_t hash) const;

  /// Whether to `seal` before adding that record. It bounds what loading the open table reads.
  bool isDueToSeal(std::uint64_t record) const;
  /// Appends a segment of the open keys from record `floor` on, and gives the number of its filter.
  std::uint64_t seal(std::uint64_t floor, std::uint64_t previousFilter, LedgerLog& log,
                     std::string& frames);
  /// Frees the segments that end before `floor`.
  void dropBefore(std::uint64_t floor);
  bool isFull() const { return segments_.size() >= maxSegments; }
  void clear() { *this = KeyIndex(multiplier_); }

 private:
  struct Slot {
    std::uint64_t hash = 0;
    /// 0 in an empty slot.
    std::uint64_t record = 0;
  };
  /// A key sets one bit in each word of one block, so a check touches one cache line.
  struct alignas(32) Block {
    std::array<std::uint32_t, 8> words{};
  };
  struct Segment {
    bool mayHold(std::uint64_t hash, const Block& bits) const;

    std::vector<Block> filter;
    std::uint64_t firstKey = 0;
    std::uint64_t lastKey = 0;
    /// They lie directly before its filter.
    std::uint64_t firstPage = 0;
    std::uint64_t pages = 0;
  };

  static Block bitsOf(std::uint64_t hash);
  std::size_t homeOf(std::uint64_t hash) const;
  std::size_t after(std::size_t slot) const { return (slot + 1) & (slots_.size() - 1); }
  void insert(Slot entry);

  std::uint64_t multiplier_;
  /// Probed linearly. Its size is 0 or a power of two, and it is at most half full.
  std::vector<Slot> slots_;
  std::size_t openKeys_ = 0;
  std::size_t openBytes_ = 0;
  std::uint64_t firstOpen_ = 0;
  /// Newest first.
  std::vector<Segment> segments_;
  std::size_t blocks_ = 0;
};

}  // namespace perdure::detail
