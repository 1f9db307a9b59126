// Takes the deleted records out of blocks, for a sweep or a copy. Each run that is left keeps its
// position, and loses what it says about its head.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "perdure/journal/embedded/blocks/heads.hpp"

namespace perdure::detail::blocks {

/// Remembers the trim points of the last actor that it was asked about.
class TrimPoints {
 public:
  explicit TrimPoints(std::function<ActorHead(std::string_view key)> headOf)
      : headOf_(std::move(headOf)) {}

  std::uint64_t of(std::string_view key, Stream stream);

 private:
  std::function<ActorHead(std::string_view)> headOf_;
  std::string key_;
  ActorHead head_;
};

/// Both functions throw Corrupt.
class BlockPruner {
 public:
  /// About how many bytes the runs of a block take up. The two are equal only if nothing is dead.
  struct Measure {
    std::uint64_t live = 0;
    std::uint64_t total = 0;
  };

  Measure read(const KeyValue& block, TrimPoints& trimPoints);
  /// What is left of the block that was read; empty if nothing is.
  std::string_view prune();
  /// The keys of the marks that point to runs which `prune` drops.
  const std::vector<std::string>& deadMarks() const { return deadMarks_; }

 private:
  struct LiveRun {
    Run run;
    /// How many of its first records are deleted.
    std::uint64_t dead = 0;
  };

  std::uint64_t number_ = 0;
  BlockDirectory directory_;
  BlockBuilder builder_;
  std::vector<LiveRun> live_;
  std::vector<std::string> deadMarks_;
};

}  // namespace perdure::detail::blocks
