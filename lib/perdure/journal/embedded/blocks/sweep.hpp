// Frees the space of deleted records.
//
// A deletion only moves a trim point, since the records lie in blocks among those of other actors.
// Copying the survivors to the end of the log would break the chains, marks and tag pages that
// point to them. So a block is rewritten under its own key, and each run keeps its position.
//
// A sweep drops what runs say about their heads, and whole blocks too. The rescan needs both, so a
// sweep may touch only the blocks below `LogState::rescanFrom`.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "perdure/journal/embedded/blocks/recent_heads.hpp"

namespace perdure::detail::blocks {

/// How far a pass has come: through the blocks below `LogState::rescanFrom`, then through the pages
/// of the tags.
struct SweepCursor {
  /// The next key to look at.
  std::string next{std::string_view(blockKey(0))};
  std::uint64_t keptBytes = 0;
};

/// Erases the blocks and tag pages that are wholly dead, and rewrites those that are largely so.
/// Damaged ones are left alone.
class Sweeper {
 public:
  Sweeper(Editor& editor, const RecentHeads& heads) : editor_(editor), heads_(heads) {}

  /// Looks at about `budget` bytes, and at no block from `end` on. With `eager`, a small gain is
  /// worth a rewrite. False once the pass is complete.
  bool advance(SweepCursor& cursor, std::uint64_t end, std::uint64_t budget, bool eager);

 private:
  /// These two give the bytes that remain.
  std::uint64_t sweepBlock(const KeyValue& block);
  std::uint64_t sweepTagPage(const KeyValue& page);
  std::uint64_t trimmed(std::string_view key, Stream stream);
  bool worthRewriting(std::uint64_t live, std::uint64_t total) const;

  Editor& editor_;
  const RecentHeads& heads_;
  bool eager_ = false;
  BlockDirectory directory_;
  BlockBuilder builder_;
  std::vector<Run> live_;
  std::vector<std::string> deadMarks_;
  /// The last actor that was looked up in this slice.
  std::string knownKey_;
  ActorHead known_;
};

}  // namespace perdure::detail::blocks
