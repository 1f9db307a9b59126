#include "perdure/journal/embedded/blocks/block_pruner.hpp"

#include <fmt/format.h>

#include "perdure/core/detail/probe.hpp"
#include "perdure/journal/embedded/blocks/chains.hpp"

namespace perdure::detail::blocks {

std::uint64_t TrimPoints::of(std::string_view key, Stream stream) {
  if (key != key_) {
    key_.clear();
    head_ = headOf_(key);
    key_ = key;
  }
  return head_.streams[stream].trimmed;
}

BlockPruner::Measure BlockPruner::read(const KeyValue& block, TrimPoints& trimPoints) {
  number_ = lastNumberOf(block.key);
  directory_.read(number_, block.value);
  live_.clear();
  deadMarks_.clear();
  Measure measure;
  for (const Run& run : directory_.runs()) {
    measure.total += run.footprint();
    if (run.count == 0) continue;
    const std::uint64_t upTo = trimPoints.of(run.key, run.stream);
    if (run.last() <= upTo) {
      if (run.marked) deadMarks_.emplace_back(markKey(run.key, run.stream, run.last()));
      continue;
    }
    const std::uint64_t dead = upTo < run.first ? 0 : upTo - run.first + 1;
    live_.push_back({run, dead});
    measure.live += run.footprint() - run.frames.size() / run.count * dead;
  }
  return measure;
}

std::string_view BlockPruner::prune() {
  if (live_.empty()) return {};
  builder_.start(number_);
  for (auto [run, dead] : live_) {
    // A fresh checksum would hide the damage.
    if (!run.intact()) {
      corrupt(fmt::format("{} is damaged: its run in block {} fails its checksum",
                          nameOf(run.key, run.stream, run.first + dead), number_));
    }
    if (dead != 0) {
      probe<"journal: a sweep cut deleted records off a run">();
      dropFirstRecords(run, dead);
      run.previous = 0;
    }
    run.change = {};
    builder_.add(run);
  }
  return builder_.finish();
}

}  // namespace perdure::detail::blocks
