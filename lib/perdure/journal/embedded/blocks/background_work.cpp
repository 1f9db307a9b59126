#include "perdure/journal/embedded/blocks/background_work.hpp"

#include <algorithm>

#include "perdure/core/detail/invariant.hpp"
#include "perdure/core/detail/probe.hpp"

namespace perdure::detail::blocks {
namespace {

/// What storing one head counts for against `sliceBytes`. Less stores more heads in each commit, so
/// that a checkpoint ends sooner and delays those commits more (`persist-many`).
constexpr std::size_t costOfHead = 512;
/// A sweep looks at this many bytes for each one written, so the store grows by a quarter
/// meanwhile. More keeps the file smaller, and delays the writes more while a sweep runs (`churn`).
constexpr std::uint64_t sweepPace = 4;
/// A sweep reads all that the last one kept, so it waits until there is one dead byte for this many
/// of those. More sweeps more often, for a smaller file (`churn`).
constexpr std::uint64_t keptBytesPerDeadByte = 3;

/// How many heads a checkpoint stores in a commit that brought `newHeads` into memory. A quicker
/// pass leaves less to rescan, but gives the disk idle spells between busier ones (`scale`).
constexpr std::uint64_t headsToStoreFor(std::uint64_t newHeads) { return newHeads * 7 / 5; }

/// True as well if the stored state is damaged.
bool isCheckpointed(ReadTransaction& view, std::uint64_t end) {
  const auto state = readUnlessDamaged([&] { return readState(view); });
  return !state || end <= state->rescanFrom;
}

}  // namespace

void BackgroundWork::reset(const StoreState& state, std::uint64_t tailBytes) {
  checkpoint_ = {};
  done_ = {state, tailBytes, std::nullopt};
}

bool BackgroundWork::checkpointDue(const WorkState& work) const {
  return (work.sweep && work.state.rescanFrom < work.sweep->end) ||
         work.state.rescanFrom < wantedRescanFrom_ ||
         work.bytesSinceCheckpoint > options_.checkpointBytes || tooManyHeads();
}

bool BackgroundWork::sweepDue(bool full) const {
  const StoreState& state = done_.state;
  return options_.reclaim && state.deadBytes != 0 &&
         (full || state.deadBytes >=
                      std::max(options_.reclaimSlack, state.keptBytes / keptBytesPerDeadByte));
}

bool BackgroundWork::due(bool full) const {
  return checkpoint_.running() || done_.sweep || checkpointDue(done_) || sweepDue(full);
}

bool BackgroundWork::checkpointUpTo(std::uint64_t end) {
  wantedRescanFrom_ = std::max(wantedRescanFrom_, end);
  return done_.state.rescanFrom >= end;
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
  if (!stateChanged) return;
  invariant(staged_.state.rescanFrom <= load.firstBlock,
            "the rescan covers the blocks of the open commit, which no stored head includes");
  putState(editor_, staged_.state);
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
  const std::uint64_t forHeads = headsToStoreFor(load.newHeads);
  checkpoint_.stage(
      editor_, 1 + std::max<std::uint64_t>({options_.sliceBytes / costOfHead, forHeads, forBytes}),
      staged_.state);
  return true;
}

bool BackgroundWork::stageSweep(const CommitLoad& load, bool full) {
  const std::uint64_t rescanFrom = done_.state.rescanFrom;
  if (!staged_.sweep || rescanFrom < staged_.sweep->end) return false;
  SweepPass& pass = *staged_.sweep;
  audit([&] { return isCheckpointed(editor_.view(), pass.end); },
        "a sweep touches no block that the rescan needs");
  if (full) probe<"journal: a full store was swept">();
  const std::uint64_t budget = 1 + std::max(options_.sliceBytes, sweepPace * load.addedBytes);
  const SweepMode mode = full ? SweepMode::Eager : SweepMode::Thrifty;
  if (sweeper_.advance(pass.cursor, pass.end, budget, mode)) return false;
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
