// The layout of one block: runs of records, then a directory of them.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/journal/detail/write_batch.hpp"
#include "perdure/journal/embedded/blocks/tables.hpp"

namespace perdure::detail::blocks {

/// Where a run is, for good: its block's number, and its ordinal there in the low 16 bits. Never 0.
using RunPosition = std::uint64_t;
constexpr RunPosition positionOf(std::uint64_t block, std::uint16_t slot) {
  return block << 16 | slot;
}
constexpr std::uint64_t blockOf(RunPosition position) { return position >> 16; }
constexpr std::uint16_t slotOf(RunPosition position) {
  return static_cast<std::uint16_t>(position);
}

/// The nearest size that works: a larger block could run out of slots.
constexpr std::size_t usableBlockSize(std::size_t wanted) {
  return std::clamp<std::size_t>(wanted, 16, std::size_t{1} << 20);
}

inline Key blockKey(std::uint64_t number) { return Key(Table::Blocks).addNumber(number); }

using SnapshotNumbers = std::array<std::uint64_t, 2>;

/// What a run changes in its actor's head, besides adding records.
struct HeadChange {
  /// 0 changes nothing.
  PerStream<std::uint64_t> trim;
  std::optional<Timestamp> wake;
  std::optional<SnapshotNumbers> snapshots;
};

/// Consecutive records of one stream. One with none only carries its `change`.
struct Run {
  RunPosition position = 0;
  std::string_view key;
  Stream stream = Stream::Events;
  /// Whether the table of marks points to it.
  bool marked = false;
  std::uint64_t first = 0;
  std::uint64_t count = 0;
  /// The run that ends with record `first - 1`, or 0.
  RunPosition previous = 0;
  /// Of its first record.
  Timestamp time;
  /// For each further record, a step from the time of the one before (see `addTimeStep`). Empty if
  /// all have one time.
  std::string_view timeSteps;
  HeadChange change;
  std::string_view frames;
  /// As read from a block: its entry in the directory, checksum first.
  std::string_view entry;

  std::uint64_t last() const { return first + count - 1; }
  /// About how much space it takes up.
  std::uint64_t footprint() const { return frames.size() + timeSteps.size() + key.size() + 32; }
  /// Whether a run that was read matches its checksum.
  bool intact() const;
};

inline void addTimeStep(std::string& steps, Timestamp from, Timestamp to) {
  addNumber(steps,
            protozero::encode_zigzag64(static_cast<std::int64_t>(toNumber(to) - toNumber(from))));
}

/// Takes the first step off `steps`, and gives the time to which it leads.
inline Timestamp takeTimeStep(FieldReader& steps, Timestamp from) {
  return toTime(toNumber(from) +
                static_cast<std::uint64_t>(protozero::decode_zigzag64(steps.number())));
}

/// Builds one block after another in the same buffers.
class BlockBuilder {
 public:
  void start(std::uint64_t number);
  std::uint64_t number() const { return number_; }
  bool empty() const { return slots_.empty(); }
  RunPosition nextPosition() const;
  /// How many bytes of frames and time steps a run of `key` may add before the block passes
  /// `blockSize`.
  std::size_t room(std::size_t blockSize, std::string_view key) const;
  /// Runs come by rising position.
  void add(const Run& run);
  /// The block's value, valid until the next `start`.
  std::string_view finish();

 private:
  struct Slot {
    std::uint16_t ordinal;
    std::uint32_t entry;
  };

  std::uint64_t number_ = 0;
  std::string block_;
  std::string entries_;
  std::vector<Slot> slots_;
};

/// Finds one run without reading the others, so that damage to them does not matter. Throws
/// Corrupt if it is missing or malformed. Ask `intact` before trusting it.
Run findRun(std::string_view block, RunPosition position);

/// All the runs of a block, with every field checked but their frames.
class BlockDirectory {
 public:
  /// Throws Corrupt. A single flipped bit is put right in a private copy, since otherwise nobody
  /// could tell which actor it concerns. The runs point into `block` or into that copy.
  void read(std::uint64_t number, std::string_view block);

  const std::vector<Run>& runs() const { return runs_; }
  bool repaired() const { return !copy_.empty(); }
  const std::string& repairedBlock() const { return copy_; }

 private:
  std::vector<Run> runs_;
  std::string copy_;
};

}  // namespace perdure::detail::blocks
