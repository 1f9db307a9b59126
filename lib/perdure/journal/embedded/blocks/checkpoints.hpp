// Stores the recent heads, a slice per commit, so that memory and the rescan at opening stay small.
//
// Storing them all in one commit would stall every write behind it. So a checkpoint is fuzzy: it
// notes the next block when it starts, and stores each head as it stands when its turn comes. Only
// the commit with the last head moves `StoreState::rescanFrom` to that block. A stored head may
// thus be ahead of the rescan, which is harmless, since applying runs again gives the same head.
// After a crash in mid-pass, the rescan starts where the last complete checkpoint began.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "perdure/journal/embedded/blocks/recent_heads.hpp"

namespace perdure::detail::blocks {

/// One pass at a time over the heads that were recent when it began. Those of one kind go in the
/// order of their names, so that neighbours share the pages that they dirty.
class Checkpoint {
 public:
  bool running() const { return from_ != 0; }
  /// How many heads the pass began with.
  std::size_t size() const { return size_; }

  /// `nextBlock` is the first block that is not committed. With `evict`, the heads leave memory.
  void start(RecentHeads& heads, std::uint64_t nextBlock, bool evict);
  /// Puts up to `count` heads. With the last of them, it moves `state.rescanFrom`.
  void stage(Editor& editor, std::size_t count, StoreState& state);
  /// One of these follows each `stage`. A head that the same commit changed is not evicted.
  void committed(RecentHeads& heads);
  void failed();

 private:
  struct Waiting {
    /// The start of the key, so that few comparisons have to fetch the rest.
    std::array<std::uint64_t, 2> rank;
    RecentHead* item;

    bool operator>(const Waiting& other) const {
      return rank != other.rank ? rank > other.rank : item->key > other.item->key;
    }
  };

  /// The next block when the pass began; 0 if there is no pass.
  std::uint64_t from_ = 0;
  bool evict_ = false;
  std::size_t size_ = 0;
  /// A heap, which spreads the cost of sorting over the slices.
  std::vector<Waiting> waiting_;
  std::vector<Waiting> staged_;
  bool finishing_ = false;
};

}  // namespace perdure::detail::blocks
