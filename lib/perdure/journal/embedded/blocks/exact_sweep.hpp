// Takes all that is deleted out of the entries of a block store, a slice per commit.
//
// The ordinary sweep waits until it is worth its cost, spares blocks that are mostly live, and
// passes over damage in silence. This one starts at once, spares nothing, and keeps what it could
// not do. The two have separate cursors, and may run side by side.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "perdure/journal/embedded/blocks/background_work.hpp"
#include "perdure/journal/embedded/blocks/snapshots.hpp"

namespace perdure::detail::blocks {

/// It deals with what was deleted before the commit of its first slice. After a failed commit it is
/// of no further use.
class ExactSweep {
 public:
  /// What a slice uses of the commit that it rides in.
  struct Commit {
    Editor& editor;
    const RecentHeads& heads;
    BackgroundWork& background;
    std::uint64_t firstBlock;
    /// The pieces of unfinished snapshots, and the last serial that any snapshot was given.
    std::span<const PieceSet> piecesInProgress;
    std::uint64_t lastPieceSet;
  };

  /// Looks at about `budget` bytes.
  void stage(const Commit& commit, std::uint64_t budget);
  bool done() const { return phase_ == Phase::Done; }
  /// The first damage that may have kept something from being erased.
  const std::optional<std::string>& damage() const { return cursor_.damage; }

 private:
  enum class Phase : std::uint8_t { Start, Checkpoint, Records, Pieces, Done };

  bool erasePieces(const Commit& commit, std::uint64_t budget);

  Phase phase_ = Phase::Start;
  /// The block, and the serial of pieces, after those that may hold deleted data.
  std::uint64_t endOfBlocks_ = 0;
  std::uint64_t endOfPieceSets_ = 0;
  SweepCursor cursor_;
};

/// A request to the writer: the next slice of `sweep`. With none, a commit that changes no entry.
struct ErasureStep {
  std::shared_ptr<ExactSweep> sweep;
};

}  // namespace perdure::detail::blocks
