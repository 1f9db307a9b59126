#include "perdure/journal/embedded/log/window.hpp"

#include <sys/mman.h>

#include <algorithm>

#include "perdure/core/detail/prefetch.hpp"
#include "perdure/journal/detail/records.hpp"
#include "perdure/runtime/detail/huge_arena.hpp"

namespace perdure::detail::wal {

// The applier reads a window in no order, which huge pages make cheaper (`persist-many`). A light
// load stays within the small ones at its start.
Window::Window(std::size_t capacity) {
  bytes_.reserve(capacity);
  constexpr std::size_t page = arena::hugePageSize;
  const std::size_t small = 2 * page - reinterpret_cast<std::uintptr_t>(bytes_.data()) % page;
  if (capacity >= small + page)
    ::madvise(bytes_.data() + small, (capacity - small) / page * page, MADV_HUGEPAGE);
  clear();
}

void Window::clear() {
  bytes_.clear();
  keys_.clear();
  writes_.clear();
  actors_.clear();
  tagged_.clear();
  firstWithOperations_ = none;
  slots_.assign(std::max<std::size_t>(slots_.size(), 4), {});
  acknowledged_ = {};
}

std::size_t Window::slotFor(std::string_view key, std::uint64_t keyHash) const {
  for (std::size_t index = wrap(keyHash);; index = wrap(index + 1)) {
    const Slot& slot = slots_[index];
    if (slot.actor == 0 || (slot.hash == static_cast<std::uint32_t>(keyHash) &&
                            keyOf(actors_[slot.actor - 1]) == key)) {
      return index;
    }
  }
}

void Window::rehash(std::size_t size) {
  for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(size))) {
    if (slot.actor == 0 || slot.actor > actors_.size()) continue;
    std::size_t index = wrap(slot.hash);
    while (slots_[index].actor != 0) index = wrap(index + 1);
    slots_[index] = slot;
  }
}

bool Window::add(const LoggedWrite& write, std::uint64_t keyHash) {
  if (2 * actors_.size() >= slots_.size()) rehash(2 * slots_.size());
  Slot& slot = slots_[slotFor(write.key, keyHash)];
  if (slot.actor != 0 && actors_[slot.actor - 1].last != write.expected) return false;

  const auto index = static_cast<std::uint32_t>(writes_.size());
  const auto offset = static_cast<std::uint32_t>(bytes_.size());
  addLoggedWrite(bytes_, write);
  prefetchAhead(bytes_.data() + bytes_.size(), usualRecordSize);
  if (slot.actor == 0) {
    const auto keyOffset = static_cast<std::uint32_t>(keys_.size());
    keys_.append(write.key);
    actors_.push_back({keyOffset,
                       static_cast<std::uint32_t>(write.key.size()),
                       0,
                       false,
                       false,
                       write.expected,
                       {}});
    slot = {static_cast<std::uint32_t>(keyHash), static_cast<std::uint32_t>(actors_.size())};
  }
  writes_.push_back({offset, slot.actor - 1});
  Actor& actor = actors_[slot.actor - 1];
  actor.last = write.last();
  ++actor.writes;
  if (write.tagged) {
    actor.hasTags = true;
    tagged_.push_back(index);
  }
  if (!write.operations.empty()) {
    actor.hasOperations = true;
    firstWithOperations_ = std::min<std::size_t>(firstWithOperations_, index);
  }
  return true;
}

// Each pass needs what the one before has fetched: the slot, its actor, and that actor's key.
void Window::prefetch(std::span<const std::uint64_t> keyHashes) const {
  const auto actorFor = [this](std::uint64_t keyHash) {
    const std::uint32_t actor = slots_[wrap(keyHash)].actor;
    return actor == 0 ? nullptr : &actors_[actor - 1];
  };
  for (const std::uint64_t keyHash : keyHashes) detail::prefetch(&slots_[wrap(keyHash)]);
  for (const std::uint64_t keyHash : keyHashes) detail::prefetch(actorFor(keyHash));
  for (const std::uint64_t keyHash : keyHashes) {
    if (const Actor* actor = actorFor(keyHash)) detail::prefetch(keyOf(*actor).data());
  }
}

void Window::discardTentative() {
  for (; writes_.size() > acknowledged_.writes; writes_.pop_back()) {
    Actor& actor = actors_[writes_.back().actor];
    actor.last = writeAt(writes_.back().offset).expected;
    --actor.writes;
  }
  while (!tagged_.empty() && tagged_.back() >= writes_.size()) tagged_.pop_back();
  if (!hasOperations()) firstWithOperations_ = none;
  bytes_.resize(acknowledged_.bytes);
  if (actors_.size() == acknowledged_.actors) return;
  keys_.resize(actors_[acknowledged_.actors].keyOffset);
  actors_.resize(acknowledged_.actors);
  rehash(slots_.size());
}

const Window::Actor* Window::find(std::string_view key, std::uint64_t keyHash) const {
  const std::uint32_t actor = slots_[slotFor(key, keyHash)].actor;
  return actor == 0 || actor > acknowledged_.actors ? nullptr : &actors_[actor - 1];
}

LoggedWrite Window::writeAt(std::uint32_t offset) const {
  blocks::FieldReader body(std::string_view(bytes_).substr(offset));
  return takeLoggedWrite(body);
}

}  // namespace perdure::detail::wal
