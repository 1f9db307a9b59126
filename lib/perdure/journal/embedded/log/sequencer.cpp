#include "perdure/journal/embedded/log/sequencer.hpp"

#include <algorithm>

#include "perdure/core/detail/prefetch.hpp"
#include "perdure/journal/embedded/blocks/queries.hpp"

namespace perdure::detail::wal {
namespace {

/// How many writes are looked up together, under one hold of the window's mutex. More overlaps more
/// cache misses, and keeps a scheduler waiting for longer (`persist-many`).
constexpr std::size_t writesAtOnce = 32;
/// How many heads are read under one hold of the store's mutex (`scale`).
constexpr std::size_t headsAtOnce = 512;

}  // namespace

bool Sequencer::add(const WriteBatch& batch, Window& window, std::mutex& windowMutex) {
  for (std::span<const AtomicWrite> rest = batch.writes; !rest.empty();) {
    const auto some = rest.first(std::min(rest.size(), writesAtOnce));
    rest = rest.subspan(some.size());
    // The scheduler's core has just written these.
    prefetch(some.data(), 2 * writesAtOnce * sizeof(AtomicWrite));
    prefetch(batch.keys.data() + some.front().key.offset, writesAtOnce * some.front().key.size + 1);
    writes_.clear();
    hashes_.clear();
    for (const AtomicWrite& write : some) {
      writes_.push_back(toLoggedWrite(batch, write));
      if (write.epoch != epoch_ || !checkAlone(writes_.back())) return false;
      hashes_.push_back(blocks::hash(writes_.back().key));
    }
    window.prefetch(hashes_);
    const std::scoped_lock lock(windowMutex);
    for (std::size_t index = 0; index < writes_.size(); ++index) {
      if (!window.add(writes_[index], hashes_[index])) return false;
    }
  }
  return true;
}

Sequencer::Verdict Sequencer::checkNewActors(const Window& window, const Window* previous,
                                             bool mayBlock) {
  keys_.clear();
  expected_.clear();
  for (const Window::Actor& actor : window.tentativeActors()) {
    const std::string_view key = window.keyOf(actor);
    const Window::Actor* earlier =
        previous != nullptr ? previous->find(key, blocks::hash(key)) : nullptr;
    if (earlier == nullptr) {
      keys_.push_back(key);
      expected_.push_back(actor.before);
    } else if (earlier->last != actor.before) {
      return Verdict::InDoubt;
    }
  }
  if (keys_.empty()) return Verdict::Follows;
  return mayBlock ? checkInStore() : checkInMemory();
}

Sequencer::Verdict Sequencer::checkInMemory() {
  // Whoever holds this mutex may be reading the store's pages.
  const std::unique_lock lock(shared_.mutex, std::try_to_lock);
  if (!lock) return Verdict::Unread;
  for (std::size_t index = 0; index < keys_.size(); ++index) {
    const blocks::RecentHead* recent = shared_.heads.find(keys_[index]);
    if (recent != nullptr && (recent->partial || recent->deferred)) return Verdict::Unread;
    const auto head = recent != nullptr ? recent->head : shared_.cache.find(keys_[index]);
    if (!head) return Verdict::Unread;
    if (head->last() != expected_[index]) return Verdict::InDoubt;
  }
  return Verdict::Follows;
}

Sequencer::Verdict Sequencer::checkInStore() {
  for (std::size_t first = 0; first < keys_.size(); first += headsAtOnce) {
    const auto keys = std::span(keys_).subspan(first, std::min(headsAtOnce, keys_.size() - first));
    blocks::HeadsView heads(shared_, keys);
    for (std::size_t index = 0; index < keys.size(); ++index) {
      if (heads.head(index).last() != expected_[first + index]) return Verdict::InDoubt;
    }
    heads.cacheFound();
  }
  return Verdict::Follows;
}

}  // namespace perdure::detail::wal
