// Decides what background work each commit takes on: checkpoints and sweeps.
//
// The store has one write transaction at a time, so a thread of its own would only take turns with
// the writes, and add syncs. The work therefore rides in their commits. A fixed amount per commit
// would fall behind large commits, so each takes on work in proportion to what it wrote.
//
// A commit can fail, so progress is kept twice: `staged_` includes the open commit, and becomes
// `done_` only once that is stored.
#pragma once

#include <cstdint>
#include <optional>

#include "perdure/journal/embedded/blocks/checkpoints.hpp"
#include "perdure/journal/embedded/blocks/sweep.hpp"
#include "perdure/journal/embedded/options.hpp"

namespace perdure::detail::blocks {

class BackgroundWork {
 public:
  /// What the writes of one commit did.
  struct CommitLoad {
    /// The first block of the commit.
    std::uint64_t firstBlock = 0;
    std::uint64_t addedBytes = 0;
    std::uint64_t deadBytes = 0;
    std::size_t newHeads = 0;
  };

  BackgroundWork(Editor& editor, RecentHeads& heads, const BlockJournalOptions& options)
      : editor_(editor), heads_(heads), options_(options), sweeper_(editor, heads) {}

  /// Starts afresh from what the store holds. `tailBytes` is the size of the blocks to rescan.
  void reset(const StoreState& state, std::uint64_t tailBytes);
  /// Whether a commit without writes would have something to do.
  bool due(bool full) const;
  /// Whether the stored heads include every block below `end`. If not, a checkpoint becomes due.
  bool checkpointUpTo(std::uint64_t end);

  /// Adds work to the open commit; or, unless `work`, only counts `load`. Follow it with
  /// `committed` or `failed`.
  void stage(const CommitLoad& load, bool full, bool work);
  /// Changes the recent heads, so hold the shared mutex.
  void committed();
  void failed() { checkpoint_.failed(); }

 private:
  /// A sweep begins with a checkpoint, since it can touch only the blocks below one.
  struct SweepPass {
    /// The dead bytes that the sweep will deal with, all in blocks below `end`.
    std::uint64_t deadBytes = 0;
    std::uint64_t end = 0;
    SweepCursor cursor;
  };
  struct WorkState {
    StoreState state;
    std::uint64_t bytesSinceCheckpoint = 0;
    std::optional<SweepPass> sweep;
  };

  bool tooManyHeads() const { return heads_.size() > options_.checkpointHeads; }
  bool checkpointDue(const WorkState& work) const;
  bool sweepDue(bool full) const;
  bool stageCheckpoint(const CommitLoad& load);
  bool stageSweep(const CommitLoad& load, bool full);

  Editor& editor_;
  RecentHeads& heads_;
  const BlockJournalOptions& options_;
  Checkpoint checkpoint_;
  Sweeper sweeper_;
  WorkState done_;
  WorkState staged_;
  std::uint64_t wantedRescanFrom_ = 0;
};

}  // namespace perdure::detail::blocks
