#include "perdure/actor/detail/arrivals.hpp"

#include <span>
#include <utility>

#include "perdure/actor/detail/cell_prefetch.hpp"

namespace perdure::detail {

void Arrivals::add(Envelope& ask) {
  shard_.prefetchBucket(ask.target->hash());
  asks_[count_++] = &ask;
  count_ == asks_.size() ? run() : shard_.scheduler().schedule(*this);
}

// Accepting one may run a destructor of the user's that sends, so they are taken out first.
[[gnu::noinline, gnu::flatten]] void Arrivals::run() {
  const auto taken = asks_;
  const std::span asks(taken.data(), std::exchange(count_, 0));
  if (asks.size() > 1) {
    for (const Envelope* ask : asks) {
      prefetch(shard_.likelyCell(ask->target->hash()), CellPrefetch::usualCellSize);
    }
    for (const Envelope* ask : asks) {
      if (const Cell* cell = shard_.likelyCell(ask->target->hash())) CellPrefetch::step(*cell, 0);
    }
  }
  for (Envelope* ask : asks) shard_.accept(*ask);
}

}  // namespace perdure::detail
