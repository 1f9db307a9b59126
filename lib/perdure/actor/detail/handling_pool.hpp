#pragma once

#include <array>
#include <cstddef>

#include "perdure/actor/detail/handling.hpp"

namespace perdure::detail {

/// A shard's free list of the Handlings of messages. Making one anew would be a tenth of the cost
/// of a message in `ping-pong`.
class HandlingPool {
 public:
  HandlingPool() = default;
  HandlingPool(const HandlingPool&) = delete;
  HandlingPool& operator=(const HandlingPool&) = delete;
  ~HandlingPool();

  /// One with the role of Message.
  Handling& take(Cell& owner) {
    if (count_ == 0) [[unlikely]] {
      return make(owner);
    }
    Handling& spare = *spares_[--count_];
    spare.cell = &owner;
    return spare;
  }
  /// Whether `keep` would take it, once it is cleared.
  bool wants(const Handling& ended) const { return ended.isReusable() && count_ < capacity; }
  void keep(Handling& cleared) {
    invariant(cleared.request == nullptr, "a message is answered before its Handling is reused");
    cleared.unlink();
    spares_[count_++] = &cleared;
  }

 private:
  /// As many as end in one tick of `persist-many`. More would only keep cold memory.
  static constexpr std::size_t capacity = 256;

  static Handling& make(Cell& owner);

  std::size_t count_ = 0;
  std::array<Handling*, capacity> spares_{};
};

}  // namespace perdure::detail
