#include "perdure/journal/embedded/blocks/background_work.hpp"

#include <algorithm>

namespace perdure::detail::blocks {
namespace {

/// What storing one head counts for against `sliceBytes`.
constexpr std::size_t costOfHead = 512;
/// A sweep looks at this many bytes for each one written, so the log grows by a quarter meanwhile.
constexpr std::uint64_t sweepPace = 4;

}  // namespace

void BackgroundWork::reset(const LogState& state, std::uint64_t tailBytes) {
  checkpoint_ = {};
  done_ = {state, tailBytes, std::nullopt};
}

bool BackgroundWork::checkpointDue(const WorkState& work) const {
  return (work.sweep && work.state.rescanFrom < work.sweep->end) ||
         work.bytesSinceCheckpoint > options_.checkpointBytes || tooManyHeads();
}

bool BackgroundWork::sweepDue(bool full) const {
  const LogState& state = done_.state;
  return options_.reclaim && state.deadBytes != 0 &&
         (full || state.deadBytes >= std::max(options_.reclaimSlack, state.keptBytes / 3));
}

bool BackgroundWork::due(bool full) const {
  return checkpoint_.running() || done_.sweep || checkpointDue(done_) || sweepDue(full);
}

void BackgroundWork::stage(const CommitLoad& load, bool full, bool work) {
  staged_ = done_;
  bool stateChanged = false;
  if (work) {
    if (!staged_.sweep && sweepDue(full)) {
      staged_.sweep = SweepPass{staged_.state.deadBytes, load.firstBlock, {}};
    }
    stateChanged = stageCheckpoint(load);
    stateChanged |= stageSweep(load, full);
  }
  staged_.state.deadBytes += load.deadBytes;
  staged_.bytesSinceCheckpoint += load.addedBytes;
  if (stateChanged) putState(editor_, staged_.state);
}

bool BackgroundWork::stageCheckpoint(const CommitLoad& load) {
  if (!checkpoint_.running()) {
    if (!checkpointDue(staged_)) return false;
    checkpoint_.start(heads_, load.firstBlock, tooManyHeads());
    done_.bytesSinceCheckpoint = staged_.bytesSinceCheckpoint = 0;
  }
  // The pass ends before the writes can make the next one due.
  std::uint64_t window = options_.checkpointBytes;
  if (staged_.sweep) window = std::min(window, staged_.sweep->deadBytes);
  const std::uint64_t forBytes = checkpoint_.size() * load.addedBytes / (window / 2 + 1);
  // A quicker pass leaves less to rescan, but gives the disk idle spells between busier ones.
  const std::uint64_t forHeads = load.newHeads * 7 / 5;
  checkpoint_.stage(
      editor_, 1 + std::max<std::uint64_t>({options_.sliceBytes / costOfHead, forHeads, forBytes}),
      staged_.state);
  return true;
}

bool BackgroundWork::stageSweep(const CommitLoad& load, bool full) {
  const std::uint64_t rescanFrom = done_.state.rescanFrom;
  if (!staged_.sweep || rescanFrom < staged_.sweep->end) return false;
  SweepPass& pass = *staged_.sweep;
  const std::uint64_t budget = 1 + std::max(options_.sliceBytes, sweepPace * load.addedBytes);
  if (sweeper_.advance(pass.cursor, pass.end, budget, full)) return false;
  staged_.state.deadBytes -= pass.deadBytes;
  staged_.state.keptBytes = pass.cursor.keptBytes;
  staged_.sweep.reset();
  return true;
}

void BackgroundWork::committed() {
  checkpoint_.committed(heads_);
  done_ = staged_;
}

}  // namespace perdure::detail::blocks
