#pragma once

#include <cstring>
#include <string_view>

#include "perdure/runtime/detail/pool.hpp"

#pragma GCC visibility push(default)

namespace perdure::detail {

/// A fixed copy of some bytes, in the pool.
class PooledBytes {
 public:
  explicit PooledBytes(std::string_view bytes) : size_(bytes.size()) {
    if (size_ == 0) return;
    data_ = static_cast<char*>(allocate(size_));
    std::memcpy(data_, bytes.data(), size_);
  }
  PooledBytes(const PooledBytes&) = delete;
  PooledBytes& operator=(const PooledBytes&) = delete;
  ~PooledBytes() {
    if (data_ != nullptr) release(data_, size_);
  }

  std::string_view view() const { return {data_, size_}; }
  /// Starts loading the first bytes. The processor prefetches the rest once it sees them read.
  void prefetchStart() const { prefetch(data_, 2 * cacheLine); }

 private:
  char* data_ = nullptr;
  std::size_t size_;
};

}  // namespace perdure::detail

#pragma GCC visibility pop
