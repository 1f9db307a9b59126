// Per-thread free lists, so that frames and messages cost no heap allocation in the steady state.
//
// A block goes to the list of whichever thread releases it, so no list is ever shared. Each list
// has a limit, or a thread that only releases what another allocates would hoard without end. A
// block comes from `operator new` or from huge_arena.hpp, and can go back there from any thread.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <new>

#include "perdure/core/detail/prefetch.hpp"

#pragma GCC visibility push(default)

namespace perdure::detail {

struct FreeList {
  struct Block {
    Block* next;
  };
  Block* head;
  std::size_t room;
};

/// The step between size classes, which is that of malloc.
inline constexpr std::size_t poolGrain = 16;
/// Larger blocks go straight to the heap. More classes could keep more memory idle (`ping-pong`).
inline constexpr std::size_t largestPooled = 2040;
using FreeLists = std::array<FreeList, largestPooled / poolGrain + 1>;
/// Never null: a thread without a pool has lists that are empty and have no room.
[[gnu::tls_model("initial-exec")]] extern constinit thread_local FreeLists* freeLists;

/// Classes end 8 bytes short of a multiple of 16, as malloc's own do, so rounding wastes nothing.
constexpr std::size_t sizeClass(std::size_t size) { return (size + 7) / poolGrain; }

void* allocateSlowly(std::size_t size);
void releaseSlowly(void* block, std::size_t size) noexcept;

[[gnu::always_inline]] inline void* allocate(std::size_t size) {
  if (size <= largestPooled) {
    FreeList& list = (*freeLists)[sizeClass(size)];
    if (FreeList::Block* block = list.head) [[likely]] {
      list.head = block->next;
      prefetch(list.head);
      ++list.room;
      return block;
    }
  }
  return allocateSlowly(size);
}

/// From any thread, with the size that was asked for.
[[gnu::always_inline]] inline void release(void* block, std::size_t size) noexcept {
  if (size <= largestPooled) {
    FreeList& list = (*freeLists)[sizeClass(size)];
    if (list.room != 0) [[likely]] {
      list.head = new (block) FreeList::Block{list.head};
      --list.room;
      return;
    }
  }
  releaseSlowly(block, size);
}

/// A base that puts a class in the pool.
struct Pooled {
  // NOLINTNEXTLINE(misc-new-delete-overloads): the sized form below is its partner
  [[gnu::always_inline]] static void* operator new(std::size_t size) { return allocate(size); }
  [[gnu::always_inline]] static void operator delete(void* block, std::size_t size) noexcept {
    release(block, size);
  }
};

template <class T>
struct PoolAllocator {
  using value_type = T;  // NOLINT(readability-identifier-naming)
  PoolAllocator() = default;
  template <class U>
  PoolAllocator(const PoolAllocator<U>&) {}
  T* allocate(std::size_t count) { return static_cast<T*>(detail::allocate(count * sizeof(T))); }
  void deallocate(T* block, std::size_t count) noexcept { release(block, count * sizeof(T)); }
  bool operator==(const PoolAllocator&) const = default;
};

}  // namespace perdure::detail

#pragma GCC visibility pop
