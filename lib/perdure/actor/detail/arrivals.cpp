#include "perdure/actor/detail/arrivals.hpp"

#include <span>

#include "perdure/actor/detail/cell_prefetch.hpp"

namespace perdure::detail {

void Arrivals::add(Envelope& ask) {
  shard_.prefetchBucket(ask.target->hash());
  asks_[count_++] = &ask;
  count_ == asks_.size() ? run() : shard_.scheduler().schedule(*this);
}

// Accepting an ask runs no code of the user's, so none arrives meanwhile.
[[gnu::noinline, gnu::flatten]] void Arrivals::run() {
  const std::span asks(asks_.data(), count_);
  if (asks.size() > 1) {
    for (const Envelope* ask : asks) {
      prefetch(shard_.likelyCell(ask->target->hash()), CellPrefetch::usualCellSize);
    }
    for (const Envelope* ask : asks) {
      if (const Cell* cell = shard_.likelyCell(ask->target->hash())) CellPrefetch::step(*cell, 0);
    }
  }
  for (Envelope* ask : asks) shard_.accept(*ask);
  invariant(count_ == asks.size(), "no ask arrives while others are being accepted");
  count_ = 0;
}

}  // namespace perdure::detail
