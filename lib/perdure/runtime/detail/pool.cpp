#include "perdure/runtime/detail/pool.hpp"

#include <memory>
#include <span>
#include <utility>

#include "perdure/runtime/detail/huge_arena.hpp"

namespace perdure::detail {

namespace {
constinit FreeLists noFreeLists{};
}  // namespace

constinit thread_local FreeLists* freeLists = &noFreeLists;

namespace {

// Recycling would hide a use after free from AddressSanitizer.
#if defined(__SANITIZE_ADDRESS__)
constexpr bool recycles = false;
#elif defined(__has_feature)
constexpr bool recycles = !__has_feature(address_sanitizer);
#else
constexpr bool recycles = true;
#endif

/// What one thread keeps for one size class. More spares a large burst the heap, and stays taken
/// after the burst (`persist-many`).
constexpr std::size_t bytesKeptPerClass = std::size_t{8} << 20;

constexpr std::size_t blockSize(std::size_t index) { return index * poolGrain + 8; }

class ThreadFreeLists {
 public:
  ThreadFreeLists() {
    for (std::size_t index = 0; index < lists_->size(); ++index) {
      (*lists_)[index].room = bytesKeptPerClass / blockSize(index);
    }
    freeLists = lists_.get();
  }

  ~ThreadFreeLists() {
    freeLists = &noFreeLists;
    for (std::size_t index = 0; index < lists_->size(); ++index) {
      for (FreeList::Block* block : {(*lists_)[index].head, takenBack_[index]}) {
        while (block != nullptr) releaseSlowly(std::exchange(block, block->next), blockSize(index));
      }
    }
  }

  /// Null if the block is to come from the heap.
  void* takeFromArena(std::size_t index) {
    FreeList::Block*& chain = takenBack_[index];
    if (chain == nullptr) chain = arena::takeGivenBack(index);
    if (chain != nullptr) return std::exchange(chain, chain->next);
    const std::size_t stride = (index + 1) * poolGrain;
    // A thread that needs little is not given a whole huge page.
    if (madeBytes_ += stride; madeBytes_ < arena::hugePageSize) return nullptr;
    if (page_.size() < stride) page_ = arena::takePage();
    return page_.empty() ? nullptr : std::exchange(page_, page_.subspan(stride)).data();
  }

 private:
  std::unique_ptr<FreeLists> lists_ = std::make_unique<FreeLists>();
  std::array<FreeList::Block*, std::tuple_size_v<FreeLists>> takenBack_{};
  std::span<char> page_;
  std::size_t madeBytes_ = 0;
};

constinit thread_local bool started = false;

ThreadFreeLists& ownLists() {
  static thread_local ThreadFreeLists lists;
  return lists;
}

}  // namespace

[[gnu::noinline]] void* allocateSlowly(std::size_t size) {
  if (size > largestPooled) return ::operator new(size);
  if (recycles && !std::exchange(started, true)) ownLists();
  void* block = freeLists != &noFreeLists ? ownLists().takeFromArena(sizeClass(size)) : nullptr;
  return block != nullptr ? block : ::operator new(blockSize(sizeClass(size)));
}

[[gnu::noinline]] void releaseSlowly(void* block, std::size_t size) noexcept {
  arena::holds(block) ? arena::giveBack(block, sizeClass(size)) : ::operator delete(block);
}

}  // namespace perdure::detail
