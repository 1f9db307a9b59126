#include "perdure/journal/embedded/blocks/checkpoints.hpp"

#include <algorithm>
#include <functional>

#include "perdure/core/detail/invariant.hpp"
#include "perdure/core/detail/probe.hpp"

namespace perdure::detail::blocks {
namespace {

/// One byte that stands for the kind, then the first fifteen of the name.
std::array<std::uint64_t, 2> rankOf(ActorKey key) {
  std::array<char, 16> bytes{static_cast<char>(hash(key.kind()))};
  key.name().copy(bytes.data() + 1, bytes.size() - 1);
  const std::string_view all(bytes.data(), bytes.size());
  return {numberAt(all, 0), lastNumberOf(all)};
}

}  // namespace

void Checkpoint::start(RecentHeads& heads, std::uint64_t nextBlock, bool evict) {
  if (evict) probe<"journal: a checkpoint began to evict heads">();
  waiting_.clear();
  heads.forEach([&](RecentHead& item) {
    if (evict || item.changed) waiting_.push_back({rankOf(ActorKey(item.key)), &item});
  });
  std::make_heap(waiting_.begin(), waiting_.end(), std::greater());
  size_ = waiting_.size();
  from_ = nextBlock;
  evict_ = evict;
}

void Checkpoint::stage(Editor& editor, std::size_t count, StoreState& state) {
  invariant(staged_.empty(), "a slice of a checkpoint is committed or put back before the next");
  for (; count != 0 && !waiting_.empty(); --count) {
    staged_.push_back(waiting_.front());
    std::pop_heap(waiting_.begin(), waiting_.end(), std::greater());
    waiting_.pop_back();
  }
  for (const Waiting& staged : staged_) {
    const RecentHead& item = *staged.item;
    invariant(!item.key.empty(), "a head stays in memory while a checkpoint waits to store it");
    if (!item.changed) continue;
    invariant(!item.partial, "a head that could not be read whole is never stored");
    if (!item.deferred) {
      putHead(editor, item.key, item.head, item.indexedWake);
    } else if (const auto stored =
                   readUnlessDamaged([&] { return storedHead(editor.view(), item.key); })) {
      putHead(editor, item.key, completed(*stored, item.head), stored->wake);
    }
  }
  finishing_ = waiting_.empty();
  if (finishing_) state.rescanFrom = from_;
}

void Checkpoint::committed(RecentHeads& heads) {
  for (const Waiting& staged : staged_) {
    RecentHead& entry = *staged.item;
    entry.indexedWake = entry.head.wake;
    entry.changed = false;
    if (evict_ && entry.staged == RecentHead::notStaged) heads.remove(*staged.item);
  }
  staged_.clear();
  if (!std::exchange(finishing_, false)) return;
  probe<"journal: a checkpoint completed">();
  from_ = 0;
  waiting_.shrink_to_fit();
  staged_.shrink_to_fit();
  if (evict_) heads.shrinkTable();
}

void Checkpoint::failed() {
  if (!staged_.empty()) probe<"journal: a slice of a checkpoint was in a failed commit">();
  for (const Waiting& staged : staged_) {
    waiting_.push_back(staged);
    std::push_heap(waiting_.begin(), waiting_.end(), std::greater());
  }
  staged_.clear();
  finishing_ = false;
}

}  // namespace perdure::detail::blocks
