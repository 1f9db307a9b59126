// Stores the recent heads, a slice per commit, so that memory and the rescan at opening stay small.
#pragma once

#include <cstdint>
#include <vector>

#include "perdure/journal/detail/blocks/heads.hpp"

namespace perdure::detail::blocks {

/// One pass at a time over the heads that were recent when it began, in the order of their keys.
class Checkpoint {
 public:
  bool running() const { return from_ != 0; }
  /// How many heads the pass began with.
  std::size_t size() const { return size_; }

  /// `nextBlock` is the first block that is not committed.
  void start(RecentHeads& heads, std::uint64_t nextBlock);
  /// Puts up to `count` heads. With the last of them, it moves `state.rescanFrom`.
  void stage(Editor& editor, std::size_t count, LogState& state);
  /// Forgets the heads that are now stored, unless that same commit changed them.
  void committed(RecentHeads& heads);
  void failed();

 private:
  std::uint64_t from_ = 0;
  std::size_t size_ = 0;
  /// A heap, which spreads the cost of sorting over the slices.
  std::vector<RecentHeads::Item*> waiting_;
  std::vector<RecentHeads::Item*> staged_;
  bool finishing_ = false;
};

}  // namespace perdure::detail::blocks
