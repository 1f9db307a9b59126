// What `perdure journal salvage` could not take out of a damaged store.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace perdure::detail {

struct Loss {
  enum class Kind : std::uint8_t {
    /// Records `first` to `last` of `actor`.
    Events,
    LedgerRecords,
    /// Of `actor`, at event `first`.
    Snapshot,
    /// And with it all records and snapshots of `actor`, whose numbers go on after `last`.
    Head,
    PurgePoint,
    /// What `actor` had in the index `name`.
    IndexEntries,
    /// Positions `first` to `last` of the tag `name`.
    TagPositions,
    /// The last position of the tag `name`, which goes on after `last`.
    TagEnd,
    /// Of `actor`, or else of the tag `name`.
    BranchPoint,
    /// These three have a `name`.
    Type,
    Bookmark,
    PeerStore,
    /// Frame `first` of the commit log and all after it.
    CommitLog,
  };

  Kind kind = Kind::Events;
  /// The bytes of an ActorKey, or empty.
  std::string actor{};
  std::string name{};
  std::uint64_t first = 0;
  std::uint64_t last = 0;

  bool operator==(const Loss&) const = default;
};

struct SalvageReport {
  std::vector<Loss> losses;
  /// Entries in which a flipped bit was put right, so that nothing was lost.
  std::uint64_t mended = 0;
};

}  // namespace perdure::detail
