// Where each actor's streams end. Heads are stored lazily: the latest ones are only in memory, and
// in the blocks from which they can be worked out again.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "perdure/journal/detail/journal.hpp"
#include "perdure/journal/embedded/blocks/block.hpp"
#include "perdure/journal/embedded/blocks/manifest.hpp"

namespace perdure::detail::blocks {

struct StreamHead {
  std::uint64_t last = 0;
  std::uint64_t trimmed = 0;
  /// The run that ends with `last`.
  RunPosition tail = 0;
  /// What it costs to walk from the tail to the last mark.
  std::uint64_t unmarked = 0;
  /// An estimate of the space that the records after `trimmed` take up.
  std::uint64_t liveBytes = 0;
  bool operator==(const StreamHead&) const = default;
};

/// How many bytes of reading one hop from run to run counts for. More gives streams of short runs
/// more marks, which cost a put each (`persist-many`) and shorten walks (`replay/interleaved`).
inline constexpr std::uint64_t costOfHop = 256;
/// What a run adds to `unmarked`.
inline std::uint64_t walkingCost(const Run& run) { return run.frames.size() + costOfHop; }

struct ActorHead {
  PerStream<StreamHead> streams;
  Timestamp wake = never;
  SnapshotNumbers snapshots{};

  bool operator==(const ActorHead&) const = default;
  PerStream<std::uint64_t> last() const { return {streams.events.last, streams.ledger.last}; }
  bool exists() const { return streams.events.last != 0 || streams.ledger.last != 0; }
  /// Gives about how many bytes the run makes dead. Applying the runs from any point on to a head
  /// that has some of them already gives the same result.
  std::uint64_t apply(const Run& run);
  Head published(std::uint64_t epoch) const;
};

/// The actor's name as it may stand in a message.
std::string nameOf(std::string_view key);

ActorHead headIn(const KeyValue& entry);
/// The head that a checkpoint last stored for the actor; an empty one if none did.
ActorHead storedHead(ReadTransaction& view, std::string_view key);
/// Also moves the actor in the wake index, where it stood at `indexedWake`.
void putHead(Editor& editor, std::string_view key, const ActorHead& head, Timestamp indexedWake);

/// The start of the wake index's keys for `kind`, and the key of one actor.
Key wakePrefix(std::string_view kind);
Key wakeKey(std::string_view kind, Timestamp due, std::string_view name);
std::string_view wakeKindIn(std::string_view key);
WakeEntry wakeEntryIn(std::string_view key);

}  // namespace perdure::detail::blocks
