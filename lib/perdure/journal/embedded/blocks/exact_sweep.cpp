#include "perdure/journal/embedded/blocks/exact_sweep.hpp"

#include <algorithm>

namespace perdure::detail::blocks {

void ExactSweep::stage(const Commit& commit, std::uint64_t budget) {
  if (phase_ == Phase::Start) {
    endOfBlocks_ = commit.firstBlock;
    endOfPieceSets_ = commit.lastPieceSet + 1;
    phase_ = Phase::Checkpoint;
  }
  if (phase_ == Phase::Checkpoint) {
    if (!commit.background.checkpointUpTo(endOfBlocks_)) return;
    phase_ = Phase::Records;
  }
  if (phase_ == Phase::Records) {
    Sweeper sweeper(commit.editor, commit.heads);
    if (sweeper.advance(cursor_, endOfBlocks_, budget, SweepMode::Exact)) return;
    phase_ = Phase::Pieces;
  }
  if (!erasePieces(commit, budget)) phase_ = Phase::Done;
}

/// False once it has finished.
bool ExactSweep::erasePieces(const Commit& commit, std::uint64_t budget) {
  // A deletion may have overtaken one of these snapshots, which shows only at its next slice.
  if (std::ranges::any_of(commit.piecesInProgress,
                          [&](PieceSet pieces) { return pieces.serial < endOfPieceSets_; })) {
    return true;
  }
  bool more = false;
  cursor_.notingDamage([&] {
    more = eraseLoosePieces(commit.editor, budget, [&](PieceSet pieces) {
      return std::ranges::find(commit.piecesInProgress, pieces) != commit.piecesInProgress.end();
    });
  });
  return more;
}

}  // namespace perdure::detail::blocks
