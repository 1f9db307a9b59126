// The heads in memory: all that are newer than the stored ones, and some that are not.
//
// Storing an actor's head with each write would dirty a page of the tree for every actor in a
// commit, where the blocks alone dirty only its last pages. So a commit changes heads only here,
// and a checkpoint stores them later. A crash loses nothing, because each run says how it changed
// its head: `catchUp` applies the blocks from `StoreState::rescanFrom` to the stored heads again.
#pragma once

#include <cstdint>
#include <deque>
#include <memory_resource>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/journal/embedded/blocks/heads.hpp"

namespace perdure::detail::blocks {

struct RecentHead {
  static constexpr std::uint32_t notStaged = ~std::uint32_t{0};
  static constexpr Timestamp unknownWake = Timestamp::min();

  explicit RecentHead(std::pmr::memory_resource& memory) : key(&memory) {}

  /// Empty while this item is on the free list.
  std::pmr::string key;
  /// As of the last commit.
  ActorHead head;
  /// The stored head cannot be read, so `head` has only what the rescanned runs say, and serves
  /// only to list the actor. Its wake time is `unknownWake` if none of them sets one.
  bool partial = false;
  /// The rescan met one run of it, which only appends, and put off reading the stored head. `head`
  /// has that run alone, and `unknownWake`; `completed` gives the whole.
  bool deferred = false;
  // The rest is the writer's alone.
  /// Where the wake index lists the actor, which is the wake time of the stored head.
  Timestamp indexedWake = never;
  /// The index of its copy among the staged heads of the open commit.
  std::uint32_t staged = notStaged;
  /// Whether `head` may differ from the stored one.
  bool changed = false;
};

/// Adds the one run of a deferred head to `stored`, unless `stored` includes it already.
ActorHead completed(ActorHead stored, const ActorHead& deferred);

/// An open-addressing hash table. With many actors the writer's time goes on cache misses here, and
/// no standard container can be prefetched so that they overlap (`persist-many`).
class RecentHeads {
 public:
  RecentHeads() { clear(); }

  std::size_t size() const { return items_.size() - free_.size(); }
  /// What these two give stays in place until it is removed.
  RecentHead* find(std::string_view key) const;
  RecentHead& add(std::string_view key, const ActorHead& stored);
  /// Makes a deferred item an ordinary one.
  static void complete(RecentHead& item, const ActorHead& stored);
  void remove(RecentHead& item);
  void clear();
  /// For after many have been removed (`workflow-sleeping`).
  void shrinkTable();
  /// Makes `find` quick for a few keys.
  void prefetch(std::span<const std::string_view> keys) const;

  /// In an order that depends only on what was added and removed.
  template <class F>
  void forEach(F visit) const {
    for (RecentHead& item : items_) {
      if (!item.key.empty()) visit(item);
    }
  }

  /// The recent head, or else the stored one.
  ActorHead current(ReadTransaction& view, std::string_view key) const;

  /// Applies the blocks of `view` that it has not seen, and gives about how many bytes they made
  /// dead. It searches for few stored heads, so its time does not depend on the size of the store.
  std::uint64_t catchUp(ReadTransaction& view);
  /// The block after the last that `catchUp` saw, and the size of those that it saw.
  std::uint64_t nextBlock() const { return nextBlock_; }
  std::uint64_t scannedBytes() const { return scannedBytes_; }

 private:
  struct Slot {
    std::uint64_t hash = 0;
    RecentHead* item = nullptr;
  };

  std::size_t wrap(std::uint64_t index) const { return index & (slots_.size() - 1); }
  /// Where `key` is, or else the empty slot where it would go.
  std::size_t slotFor(std::string_view key, std::uint64_t keyHash) const;
  void rehash(std::size_t slots);

  std::pmr::unsynchronized_pool_resource memory_;
  mutable std::pmr::deque<RecentHead> items_{&memory_};
  std::vector<RecentHead*> free_;
  /// Probed linearly. Its size is a power of two, and it is at most half full.
  std::vector<Slot> slots_;
  std::uint64_t firstBlock_ = 0;
  std::uint64_t nextBlock_ = 0;
  std::uint64_t scannedBytes_ = 0;
};

}  // namespace perdure::detail::blocks
