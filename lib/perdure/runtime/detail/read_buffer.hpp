#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <span>
#include <string_view>
#include <vector>

#include "perdure/core/detail/invariant.hpp"

namespace perdure::detail {

/// Bytes that a socket has received and nobody has read yet.
class ReadBuffer {
 public:
  std::string_view bytes() const { return {storage_.data() + begin_, end_ - begin_}; }

  void consume(std::size_t count) {
    invariant(count <= end_ - begin_, "only bytes that a socket has received are consumed");
    begin_ += count;
    if (begin_ != end_) return;
    begin_ = end_ = 0;
    if (storage_.size() > largestKept) storage_ = std::vector<char>();
  }

  /// Room for more, while it holds fewer than `total` bytes. It grows only when full, so a peer
  /// has to send bytes in order to take memory.
  std::span<char> roomTowards(std::size_t total) {
    if (begin_ != 0) {
      std::memmove(storage_.data(), storage_.data() + begin_, end_ - begin_);
      end_ -= begin_;
      begin_ = 0;
    }
    if (end_ == storage_.size()) {
      const std::size_t size = std::max(smallest, std::min(total, 2 * end_));
      storage_.reserve(size);  // or `resize` may round up
      storage_.resize(size);
    }
    return std::span(storage_).subspan(end_);
  }
  void filled(std::size_t count) { end_ += count; }

  void append(std::string_view more) {
    storage_.resize(std::max(storage_.size(), end_ + more.size()));
    end_ += more.copy(storage_.data() + end_, more.size());
  }

 private:
  /// Larger sizes save system calls and allocations, and cost memory for each socket that reads
  /// frames.
  static constexpr std::size_t smallest = std::size_t{16} << 10;
  static constexpr std::size_t largestKept = std::size_t{256} << 10;

  std::vector<char> storage_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
};

}  // namespace perdure::detail
