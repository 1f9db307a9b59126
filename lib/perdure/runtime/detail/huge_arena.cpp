#include "perdure/runtime/detail/huge_arena.hpp"

#include <sys/mman.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <cstdlib>

namespace perdure::detail::arena {
namespace {

/// More hold more of a large load, and stay taken after it (`persist-many`, `deliver`).
constexpr std::size_t pages = 24;
constexpr std::size_t size = pages * hugePageSize;

constinit std::atomic<char*> region = nullptr;
constinit std::atomic<std::size_t> pagesTaken = 0;
/// Blocks are pushed singly but taken all at once, so a compare-and-swap cannot be fooled.
constinit std::array<std::atomic<FreeList::Block*>, std::tuple_size_v<FreeLists>> givenBack{};

char* reserve() {
  auto* made = static_cast<char*>(std::aligned_alloc(hugePageSize, size));
  if (made != nullptr) ::madvise(made, size, MADV_HUGEPAGE);
  region.store(made, std::memory_order_relaxed);
  return made;
}

}  // namespace

std::span<char> takePage() {
  static char* const start = reserve();
  if (start == nullptr || pagesTaken.load(std::memory_order_relaxed) >= pages) return {};
  const std::size_t page = pagesTaken.fetch_add(1, std::memory_order_relaxed);
  return page < pages ? std::span(start + page * hugePageSize, hugePageSize) : std::span<char>();
}

bool holds(const void* block) {
  const auto start = reinterpret_cast<std::uintptr_t>(region.load(std::memory_order_relaxed));
  return start != 0 && reinterpret_cast<std::uintptr_t>(block) - start < size;
}

void giveBack(void* block, std::size_t itsClass) {
  std::atomic<FreeList::Block*>& head = givenBack[itsClass];
  auto* added = new (block) FreeList::Block{head.load(std::memory_order_relaxed)};
  while (!head.compare_exchange_weak(added->next, added, std::memory_order_release,
                                     std::memory_order_relaxed)) {
  }
}

FreeList::Block* takeGivenBack(std::size_t itsClass) {
  std::atomic<FreeList::Block*>& head = givenBack[itsClass];
  if (head.load(std::memory_order_relaxed) == nullptr) return nullptr;
  return head.exchange(nullptr, std::memory_order_acquire);
}

}  // namespace perdure::detail::arena
