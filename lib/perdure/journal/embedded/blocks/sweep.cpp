#include "perdure/journal/embedded/blocks/sweep.hpp"

#include <algorithm>

#include "perdure/core/detail/probe.hpp"
#include "perdure/journal/embedded/blocks/tags.hpp"

namespace perdure::detail::blocks {
namespace {

/// A block or page is rewritten once one part in this many is dead. More leaves less dead space,
/// and copies more live bytes to free it (`churn`). The second is for a full store.
constexpr std::uint64_t partsPerDeadPart = 3;
constexpr std::uint64_t partsPerDeadPartWhenFull = 16;

}  // namespace

bool Sweeper::advance(SweepCursor& cursor, std::uint64_t end, std::uint64_t budget,
                      SweepMode mode) {
  mode_ = mode;
  TrimPoints trimPoints([&](std::string_view key) {
    std::optional<ActorHead> head;
    cursor.notingDamage([&] { head.emplace(heads_.current(editor_.view(), key)); });
    return head.value_or(ActorHead());
  });
  for (std::uint64_t seen = 0; seen < budget;) {
    const char table = cursor.next.front();
    const bool inBlocks = table == static_cast<char>(Table::Blocks);
    // A damaged key may hide entries.
    if (mode == SweepMode::Exact) cursor.notingDamage([&] { seek(editor_.view(), cursor.next); });
    const auto entry = editor_.view().atOrAfter(cursor.next);
    if (!entry || entry->key < cursor.next || entry->key.front() != table ||
        (inBlocks && entry->key >= std::string_view(blockKey(end)))) {
      if (!inBlocks) return false;
      cursor.next = Key(Table::TagPages);
      continue;
    }
    cursor.next.assign(entry->key).push_back('\0');
    seen += entry->value.size() + entry->key.size();
    std::uint64_t kept = entry->value.size();
    cursor.notingDamage([&] {
      kept = inBlocks ? sweepBlock(*entry, trimPoints) : sweepTagPage(*entry, trimPoints);
    });
    if (inBlocks) cursor.keptBytes += kept;
  }
  return true;
}

bool Sweeper::worthRewriting(std::uint64_t live, std::uint64_t total) const {
  if (mode_ == SweepMode::Exact) return live != total;
  const bool eager = mode_ == SweepMode::Eager;
  return (total - live) * (eager ? partsPerDeadPartWhenFull : partsPerDeadPart) >= total;
}

std::uint64_t Sweeper::sweepBlock(const KeyValue& block, TrimPoints& trimPoints) {
  const Key key = blockKey(lastNumberOf(block.key));
  const auto [live, total] = pruner_.read(block, trimPoints);
  if (!worthRewriting(live, total)) return block.value.size();
  const std::string_view rewritten = pruner_.prune();
  for (const std::string& mark : pruner_.deadMarks()) editor_.erase(mark);
  if (rewritten.empty()) {
    probe<"journal: a sweep erased a block">();
    editor_.erase(key);
  } else {
    probe<"journal: a sweep rewrote a block">();
    editor_.putWhole(key, rewritten, false);
  }
  return rewritten.size();
}

std::uint64_t Sweeper::sweepTagPage(const KeyValue& page, TrimPoints& trimPoints) {
  const Key key(page.key);
  checkKeyOf(page);
  const std::string_view body = bodyOf(page);
  const std::size_t size = body.size();
  std::string live = pruneTagPage(editor_.view(), body, [&](std::string_view actor) {
    return trimPoints.of(actor, Stream::Events);
  });
  if (!absorbTombstonePage(editor_, key, live) && !worthRewriting(live.size(), size)) return size;
  probe<"journal: a sweep shrank or erased a page of a tag">();
  if (live.empty()) {
    editor_.erase(key);
  } else {
    editor_.put(key, live);
  }
  return live.size();
}

}  // namespace perdure::detail::blocks
