#include "perdure/runtime/detail/pool.hpp"

#include <memory>
#include <utility>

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
    for (FreeList& list : *lists_) {
      while (list.head != nullptr) ::operator delete(std::exchange(list.head, list.head->next));
    }
  }

 private:
  std::unique_ptr<FreeLists> lists_ = std::make_unique<FreeLists>();
};

constinit thread_local bool started = false;

}  // namespace

[[gnu::noinline]] void* allocateSlowly(std::size_t size) {
  if (recycles && !std::exchange(started, true)) {
    static thread_local ThreadFreeLists pool;
  }
  return ::operator new(size <= largestPooled ? blockSize(sizeClass(size)) : size);
}

[[gnu::noinline]] void releaseSlowly(void* block, std::size_t /*size*/) noexcept {
  ::operator delete(block);
}

}  // namespace perdure::detail
