#pragma once

#include <cstddef>
#include <utility>
#include <vector>

namespace perdure::detail {

/// A queue that allocates only to grow. A `std::deque` allocates as it goes.
template <class T>
class Fifo {
 public:
  bool empty() const { return taken_ == std::ssize(items_); }
  std::size_t size() const { return std::ssize(items_) - taken_; }
  const T& front() const { return items_[taken_]; }

  void push(T item) { items_.push_back(std::move(item)); }
  T pop() {
    T item = std::move(items_[taken_++]);
    if (2 * taken_ >= std::ssize(items_)) {
      items_.erase(items_.begin(), items_.begin() + std::exchange(taken_, 0));
    }
    return item;
  }

 private:
  std::vector<T> items_;
  std::ptrdiff_t taken_ = 0;
};

}  // namespace perdure::detail
