#pragma once

#include <cstddef>
#include <vector>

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
    if (spares_.empty()) [[unlikely]] {
      return make(owner);
    }
    Handling& spare = *spares_.back();
    spares_.pop_back();
    if (spares_.size() > warm) prefetch(spares_.back(), sizeof(Handling));
    spare.cell = &owner;
    return spare;
  }
  /// Whether `keep` would take it, once it is cleared.
  bool wants(const Handling& ended) const {
    return ended.isReusable() && spares_.size() < capacity;
  }
  void keep(Handling& cleared) {
    invariant(cleared.request == nullptr, "a message is answered before its Handling is reused");
    cleared.unlink();
    spares_.push_back(&cleared);
  }

 private:
  /// All the handlers that await one commit of `deliver` end before the next ones begin.
  static constexpr std::size_t capacity = 16'384;
  /// With more spares than end in one tick, the next has probably left the cache.
  static constexpr std::size_t warm = 256;

  static Handling& make(Cell& owner);

  std::vector<Handling*> spares_;
};

}  // namespace perdure::detail
