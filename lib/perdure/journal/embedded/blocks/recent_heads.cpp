#include "perdure/journal/embedded/blocks/recent_heads.hpp"

#include <fmt/format.h>

#include <bit>

#include "perdure/core/detail/invariant.hpp"
#include "perdure/core/detail/prefetch.hpp"

namespace perdure::detail::blocks {
namespace {

bool onlyAppends(const Run& run) {
  return run.count != 0 && run.change.trim == PerStream<std::uint64_t>() && !run.change.wake &&
         !run.change.snapshots;
}

}  // namespace

ActorHead completed(ActorHead stored, const ActorHead& deferred) {
  for (const Stream stream : {Stream::Events, Stream::Ledger}) {
    StreamHead& whole = stored.streams[stream];
    const StreamHead& run = deferred.streams[stream];
    if (run.last <= whole.last) continue;
    whole = {run.last, whole.trimmed, run.tail,
             run.unmarked == 0 ? 0 : whole.unmarked + run.unmarked,
             whole.liveBytes + run.liveBytes};
  }
  return stored;
}

void RecentHeads::complete(RecentHead& item, const ActorHead& stored) {
  item.head = completed(stored, item.head);
  item.indexedWake = stored.wake;
  item.deferred = false;
}

std::size_t RecentHeads::slotFor(std::string_view key, std::uint64_t keyHash) const {
  for (std::size_t index = wrap(keyHash);; index = wrap(index + 1)) {
    const Slot& slot = slots_[index];
    if (slot.item == nullptr || (slot.hash == keyHash && slot.item->key == key)) return index;
  }
}

RecentHead* RecentHeads::find(std::string_view key) const {
  return slots_[slotFor(key, hash(key))].item;
}

void RecentHeads::rehash(std::size_t slots) {
  for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(slots))) {
    if (slot.item != nullptr) slots_[slotFor(slot.item->key, slot.hash)] = slot;
  }
}

void RecentHeads::shrinkTable() {
  const std::size_t enough = std::bit_ceil(2 * size() + 4);
  if (enough < slots_.size()) rehash(enough);
}

RecentHead& RecentHeads::add(std::string_view key, const ActorHead& stored) {
  if (2 * size() >= slots_.size()) rehash(2 * slots_.size());
  if (free_.empty()) free_.push_back(&items_.emplace_back(memory_));
  RecentHead& item = *free_.back();
  item.key = key;
  free_.pop_back();
  item.head = stored;
  item.indexedWake = stored.wake;
  item.changed = item.partial = item.deferred = false;
  const std::uint64_t keyHash = hash(key);
  Slot& slot = slots_[slotFor(key, keyHash)];
  invariant(slot.item == nullptr, "an actor has one recent head");
  slot = {keyHash, &item};
  return item;
}

void RecentHeads::remove(RecentHead& item) {
  invariant(!item.changed && item.staged == RecentHead::notStaged,
            "a head leaves memory only once it is stored and no open commit changes it");
  free_.push_back(&item);
  std::size_t gap = slotFor(item.key, hash(item.key));
  item.key.clear();
  // Move back whatever the gap would otherwise cut off from the slot where its search starts.
  for (std::size_t next = wrap(gap + 1); slots_[next].item != nullptr; next = wrap(next + 1)) {
    if (wrap(next - slots_[next].hash) >= wrap(next - gap)) {
      slots_[gap] = slots_[next];
      gap = next;
    }
  }
  slots_[gap] = {};
}

void RecentHeads::clear() {
  items_.clear();
  free_.clear();
  slots_.assign(4, {});
  firstBlock_ = nextBlock_ = scannedBytes_ = 0;
}

void RecentHeads::prefetch(std::span<const std::string_view> keys) const {
  for (const std::string_view key : keys) detail::prefetch(&slots_[wrap(hash(key))]);
  for (const std::string_view key : keys) {
    const std::uint64_t keyHash = hash(key);
    std::size_t index = wrap(keyHash);
    while (slots_[index].item != nullptr && slots_[index].hash != keyHash) index = wrap(index + 1);
    detail::prefetch(slots_[index].item, sizeof(RecentHead));
  }
}

ActorHead RecentHeads::current(ReadTransaction& view, std::string_view key) const {
  const RecentHead* recent = find(key);
  if (recent == nullptr || recent->partial) return storedHead(view, key);
  return recent->deferred ? completed(storedHead(view, key), recent->head) : recent->head;
}

std::uint64_t RecentHeads::catchUp(ReadTransaction& view) {
  if (const std::uint64_t from = readState(view).rescanFrom; from != firstBlock_) {
    clear();
    firstBlock_ = nextBlock_ = from;
  }
  std::uint64_t dead = 0;
  BlockDirectory directory;
  scan(view, Key(Table::Blocks), blockKey(nextBlock_), [&](const KeyValue& block) {
    if (lastNumberOf(block.key) != nextBlock_) {
      corrupt(fmt::format("block {} is missing", nextBlock_));
    }
    directory.read(nextBlock_, block.value);
    for (const Run& run : directory.runs()) {
      RecentHead* item = find(run.key);
      const bool first = item == nullptr;
      if (first) {
        item = &add(run.key, {.streams = {}, .wake = RecentHead::unknownWake, .snapshots = {}});
        item->deferred = true;
      }
      if (item->deferred && !(first && onlyAppends(run))) {
        const auto stored = readUnlessDamaged([&] { return storedHead(view, run.key); });
        if (stored) complete(*item, *stored);
        item->deferred = false;
        item->partial = !stored;
      }
      dead += item->head.apply(run);
      item->changed = !item->partial;
    }
    ++nextBlock_;
    scannedBytes_ += block.value.size();
    return true;
  });
  return dead;
}

}  // namespace perdure::detail::blocks
