// The writes that one scheduler hands to the journal together.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/core/detail/actor_key.hpp"
#include "perdure/core/detail/schema.hpp"
#include "perdure/core/time.hpp"

namespace perdure::detail {

/// Each actor has two streams of records, each numbered from 1 without a gap: the user's events,
/// and the ledger, in which the library keeps deliveries, receipts and timers.
enum class Stream : std::uint8_t { Events, Ledger };

template <class T>
struct PerStream {
  T events{};
  T ledger{};
  T& operator[](Stream stream) { return stream == Stream::Events ? events : ledger; }
  const T& operator[](Stream stream) const { return stream == Stream::Events ? events : ledger; }
  bool operator==(const PerStream&) const = default;
};

/// The wake time of an actor that has nothing pending.
inline constexpr Timestamp never = Timestamp::max();
/// The wake time of one with unsettled deliveries. No wake time is earlier.
inline constexpr Timestamp atOnce{};

struct Extent {
  std::size_t offset = 0;
  std::size_t size = 0;
};

/// Stored whole or not at all. It has at least one record.
struct AtomicWrite {
  Extent key;
  /// From the actor's Head. If it is no longer the writer's, the write is Fenced.
  std::uint64_t epoch = 0;
  /// The last number of each stream. If either differs, the write is Fenced; so a failed write
  /// takes with it all that were built on it.
  PerStream<std::uint64_t> expected;
  PerStream<std::uint32_t> count;
  PerStream<Extent> frames;
  /// Its updates of indexes and its purges, as in operations.hpp. `checkOperations` says from the
  /// write alone whether they are valid, and nothing else can refuse them. A purge too needs no
  /// special path. They take effect after the records, in order among those of one actor.
  Extent operations;
  /// If not 0, ledger records up to this number are deleted. It may be within this write.
  std::uint64_t trimLedger = 0;
  /// If set, replaces the actor's entry in the wake index.
  std::optional<Timestamp> wake;
  /// Whether any of its events has a tag.
  bool tagged = false;
  /// The write helps a full store to drain, so it may use the reserve.
  bool drains = false;
};

/// Plain buffers that are cleared and used again. One actor may have several writes in it.
struct WriteBatch {
  struct Failure {
    std::size_t index;
    Error error;
  };

  std::vector<AtomicWrite> writes;
  std::string keys;
  PerStream<std::string> frames;
  std::string operations;
  /// Every type that the records name, those within ledger records too. The journal stores the
  /// ones that it lacks, no later than the first write.
  std::vector<const Schema*> types;
  /// The time of all its records.
  Timestamp time;
  /// Empty at `append`, and filled by the journal in order of index. OutcomeUnknown means that the
  /// write may be stored; any other code, that it is not.
  std::vector<Failure> failures;

  ActorKey keyOf(const AtomicWrite& write) const {
    return ActorKey({keys.data() + write.key.offset, write.key.size});
  }
  std::string_view framesOf(const AtomicWrite& write, Stream stream) const {
    return {frames[stream].data() + write.frames[stream].offset, write.frames[stream].size};
  }
  std::string_view operationsOf(const AtomicWrite& write) const {
    return {operations.data() + write.operations.offset, write.operations.size};
  }

  /// Adds a write with no records yet. The reference holds until the next call.
  AtomicWrite& begin(ActorKey key, std::uint64_t epoch, PerStream<std::uint64_t> expected);
  /// Gives the last write the `count` records that were appended to `frames[stream]` since.
  void extend(Stream stream, std::uint32_t count) {
    AtomicWrite& write = writes.back();
    write.count[stream] += count;
    write.frames[stream].size = frames[stream].size() - write.frames[stream].offset;
  }
  /// Gives the last write more operations.
  void addOperations(std::string_view bytes);
  void addType(const Schema& type) {
    if (types.empty() || types.back() != &type) addOtherType(type);
  }
  void clear();

 private:
  void addOtherType(const Schema& type);
};

}  // namespace perdure::detail
