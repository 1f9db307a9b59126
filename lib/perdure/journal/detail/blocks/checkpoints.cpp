#include "perdure/journal/detail/blocks/checkpoints.hpp"

#include <algorithm>

namespace perdure::detail::blocks {
namespace {

constexpr auto laterKey = [](const RecentHeads::Item* a, const RecentHeads::Item* b) {
  return a->first > b->first;
};

}  // namespace

void Checkpoint::start(RecentHeads& heads, std::uint64_t nextBlock) {
  waiting_.clear();
  for (RecentHeads::Item& item : heads.all()) waiting_.push_back(&item);
  std::ranges::make_heap(waiting_, laterKey);
  size_ = waiting_.size();
  from_ = nextBlock;
}

void Checkpoint::stage(Editor& editor, std::size_t count, LogState& state) {
  for (; count != 0 && !waiting_.empty(); --count) {
    staged_.push_back(waiting_.front());
    std::ranges::pop_heap(waiting_, laterKey);
    waiting_.pop_back();
    const auto& [key, entry] = *staged_.back();
    if (entry.changed) putHead(editor, key, entry.head, entry.indexedWake);
  }
  finishing_ = waiting_.empty();
  if (finishing_) state.rescanFrom = from_;
}

void Checkpoint::committed(RecentHeads& heads) {
  for (RecentHeads::Item* item : staged_) {
    RecentHeads::Entry& entry = item->second;
    entry.indexedWake = entry.head.wake;
    if (entry.staged == RecentHeads::notStaged) heads.remove(*item);
  }
  staged_.clear();
  if (std::exchange(finishing_, false)) from_ = 0;
}

void Checkpoint::failed() {
  for (RecentHeads::Item* item : staged_) {
    waiting_.push_back(item);
    std::ranges::push_heap(waiting_, laterKey);
  }
  staged_.clear();
  finishing_ = false;
}

}  // namespace perdure::detail::blocks
