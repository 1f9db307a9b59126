// Stored snapshots. A small one lies in its own entry. A large one is a set of pieces, which is
// written over many commits and is listed as loose whenever no snapshot owns it.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "perdure/journal/embedded/blocks/heads.hpp"

namespace perdure::detail::blocks {

/// Unique, because no two openings have the same epoch. All zero for a snapshot without pieces.
struct PieceSet {
  std::uint64_t epoch = 0;
  std::uint64_t serial = 0;

  explicit operator bool() const { return serial != 0; }
  auto operator<=>(const PieceSet&) const = default;
  Key key(Table table) const { return Key(table).addNumber(epoch).addNumber(serial); }
  /// Of the piece that starts at byte `offset`.
  Key pieceKey(std::uint64_t offset) const { return key(Table::Pieces).addNumber(offset); }
};

/// From the key of a piece, or of a loose set.
inline PieceSet pieceSetIn(std::string_view key) {
  return {numberAt(key, 1), numberAt(key, 1 + sizeof(std::uint64_t))};
}

/// With its checksums a piece is as large as a block, so that each can take the other's place.
constexpr std::size_t pieceSizeFor(std::size_t blockSize) { return blockSize - 2 * keyCheckSize; }

struct StoredSnapshot {
  std::uint64_t type = 0;
  std::uint64_t size = 0;
  PieceSet pieces;
  /// The payload, if it has no pieces.
  std::string_view whole;
};

/// Such as "the snapshot at event 7 of actor account/ada".
std::string snapshotName(std::string_view key, std::uint64_t number);

/// Runs `step`, and puts the snapshot's name on the damage that it meets.
void namingSnapshot(std::string_view key, std::uint64_t number, const std::function<void()>& step);

void putSnapshot(Editor& editor, std::string_view key, std::uint64_t number,
                 const StoredSnapshot& snapshot);
std::optional<StoredSnapshot> findSnapshot(ReadTransaction& view, std::string_view key,
                                           std::uint64_t number);
/// The part of the payload that starts at `offset`. Not empty, unless the payload is.
std::string_view snapshotPart(ReadTransaction& view, const StoredSnapshot& snapshot,
                              std::uint64_t offset);
/// True if that made pieces loose.
bool dropSnapshot(Editor& editor, std::string_view key, std::uint64_t number);

/// The sets that belong to snapshots.
std::set<PieceSet> ownedPieceSets(ReadTransaction& view);
/// Throws Corrupt if a set neither belongs to a snapshot nor is loose. Nothing would ever erase it:
/// its snapshot was damaged when it was dropped.
void checkNoPiecesAreStray(ReadTransaction& view);

/// Erases about `budget` bytes of loose pieces, but for those that `inUse` claims. False if it
/// finished.
bool eraseLoosePieces(Editor& editor, std::uint64_t budget,
                      const std::function<bool(PieceSet)>& inUse);

}  // namespace perdure::detail::blocks
