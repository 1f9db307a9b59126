// A whole store as a sequence of items that does not depend on how any journal lays it out.
//
// Everything here blocks, so it is for tools and never for a scheduler's thread. No item is much
// larger than a record, so a store of any size passes through in bounded memory.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "perdure/journal/detail/journal.hpp"
#include "perdure/journal/detail/operations.hpp"

namespace perdure::detail {

/// About how much a scan puts in one chunk, and at most how much in one part of a snapshot.
inline constexpr std::size_t archiveItemSize = std::size_t{1} << 20;

struct SnapshotPart {
  std::uint64_t number = 0;
  /// The fingerprint of its Schema.
  std::uint64_t type = 0;
  /// The size of the whole payload, and where in it `bytes` lie. An empty payload has one part.
  std::uint64_t size = 0;
  std::uint64_t offset = 0;
  std::string_view bytes;
};

/// Receives the items of a store, in this order:
///
///     begin  branchPoint*  peerStore*  bookmark*  type*  (actor  records*  snapshot*  indexed*)*
///     (tag  (tagged | purged)*)*  finish
///
/// Branch points are sorted by sequence, size of the name, name and generation, peers by name,
/// and bookmarks by key. Actors are sorted by the bytes of their keys, and tags by their bytes. An
/// actor's records are all that are not deleted, in order, the events first; its snapshots come
/// oldest first, each in consecutive parts. Views hold for the call only. An error ends the
/// sequence.
class ArchiveSink {
 public:
  virtual ~ArchiveSink() = default;

  virtual Result<void> begin(const Lineage& lineage) = 0;
  virtual Result<void> branchPoint(const BranchPoint& point) = 0;
  /// As pinned by `Journal::pinPeerStore`.
  virtual Result<void> peerStore(std::string_view peer, std::string_view store) = 0;
  virtual Result<void> bookmark(std::string_view key, std::string_view value) = 0;
  virtual Result<void> type(const Schema& type) = 0;
  /// Every actor that ever wrote. The epoch means nothing here.
  virtual Result<void> actor(ActorKey key, const Head& head) = 0;
  virtual Result<void> records(Stream stream, const Chunk& chunk) = 0;
  virtual Result<void> snapshot(const SnapshotPart& part) = 0;
  /// What the actor has in each index in which it has a key, by the index's name.
  virtual Result<void> indexed(const IndexUpdate& update) = 0;
  /// Every tag that was ever used, with the last position given out, whether or not that event is
  /// deleted. Users store positions, so they never change.
  virtual Result<void> tag(std::string_view tag, std::uint64_t lastPosition) = 0;
  /// The events of that tag that are not deleted, by rising position.
  virtual Result<void> tagged(std::uint64_t position, ActorKey key, std::uint64_t number) = 0;
  /// Among those, and in the same order: the positions whose events were purged.
  virtual Result<void> purged(PositionRange positions) = 0;
  virtual Result<void> finish() = 0;
};

/// Gives a sink one item for purged positions that lie side by side, however a store keeps them.
class PurgedPositionJoiner {
 public:
  explicit PurgedPositionJoiner(ArchiveSink& sink) : sink_(sink) {}

  Result<void> add(PositionRange positions) {
    if (held_.last != 0 && held_.last + 1 == positions.first) {
      held_.last = positions.last;
      return {};
    }
    Result<void> passed = flush();
    held_ = positions;
    return passed;
  }
  /// Call it before any other item.
  Result<void> flush() {
    return held_.last != 0 ? sink_.purged(std::exchange(held_, {})) : Result<void>();
  }

 private:
  ArchiveSink& sink_;
  PositionRange held_;
};

/// Narrows a scan. As constructed, it selects everything.
struct Selection {
  struct Parts {
    /// Only records after these numbers.
    PerStream<std::uint64_t> after;
    bool snapshots = true;
  };

  /// Only actors whose keys start with this.
  std::string keyPrefix;
  /// If set, it is asked before each `actor` item.
  std::function<Parts(ActorKey, const Head&)> parts;
  bool tags = true;
  /// The branch points, and the stores of peers.
  bool lineage = true;
  bool bookmarks = true;
  bool indexes = true;
  /// An actor's snapshots come before its records, as a replay needs them.
  bool snapshotsFirst = false;
};

/// A store that is opened for reading only, which is safe beside a process that writes to it.
class ArchiveSource {
 public:
  virtual ~ArchiveSource() = default;
  /// Passes one consistent view to `sink`, checked against its checksums. Each scan takes a new
  /// view.
  virtual Result<void> scan(const Selection& selection, ArchiveSink& sink) = 0;
  /// The space that the store takes up.
  virtual Result<std::uint64_t> usedBytes() = 0;
  /// Whether the store is away from its home, so that its next writer will begin a new generation.
  virtual Result<bool> isCopy() = 0;
};

// Each journal also offers a sink that restores a whole sequence into a store that is absent or has
// never been written to. Only a successful `finish` makes it exist, durably; destroyed before that,
// the sink leaves nothing. The store has no home (see lineage.hpp). The sink may rely on the
// sequence being in order and consistent with itself: whoever reads items from outside checks that
// first.

}  // namespace perdure::detail
