// Frees the space of deleted records.
//
// A deletion only moves a trim point, since the records lie in blocks among those of other actors.
// Copying the survivors into new blocks would break the chains, marks and tag pages that
// point to them. So a block is rewritten under its own key, and each run keeps its position.
//
// A sweep drops what runs say about their heads, and whole blocks too. The rescan needs both, so a
// sweep may touch only the blocks below `StoreState::rescanFrom`.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "perdure/journal/embedded/blocks/block_pruner.hpp"
#include "perdure/journal/embedded/blocks/recent_heads.hpp"

namespace perdure::detail::blocks {

/// How far a pass has come: through the blocks below `StoreState::rescanFrom`, then through the
/// pages of the tags.
struct SweepCursor {
  /// The next key to look at.
  std::string next{std::string_view(blockKey(0))};
  std::uint64_t keptBytes = 0;
  /// The first damage that the pass met.
  std::optional<std::string> damage;

  /// Runs `step`, and keeps the damage that it meets.
  template <class F>
  void notingDamage(F step) {
    try {
      step();
    } catch (const StoreFailure& failure) {
      if (!isDamage(failure)) throw;
      if (!damage) damage = failure.what();
    }
  }
};

/// How much of a block or a page must be dead for it to be rewritten: much, little, or anything.
enum class SweepMode : std::uint8_t { Thrifty, Eager, Exact };

/// Erases the blocks and tag pages that are wholly dead, and rewrites those that are largely so.
/// Damaged ones are left alone.
class Sweeper {
 public:
  Sweeper(Editor& editor, const RecentHeads& heads) : editor_(editor), heads_(heads) {}

  /// Looks at about `budget` bytes, and at no block from `end` on. False once the pass is complete.
  bool advance(SweepCursor& cursor, std::uint64_t end, std::uint64_t budget, SweepMode mode);

 private:
  /// These two give the bytes that remain.
  std::uint64_t sweepBlock(const KeyValue& block, TrimPoints& trimPoints);
  std::uint64_t sweepTagPage(const KeyValue& page, TrimPoints& trimPoints);
  bool worthRewriting(std::uint64_t live, std::uint64_t total) const;

  Editor& editor_;
  const RecentHeads& heads_;
  SweepMode mode_ = SweepMode::Thrifty;
  BlockPruner pruner_;
};

}  // namespace perdure::detail::blocks
