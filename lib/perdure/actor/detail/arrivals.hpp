// Asks that have reached a shard with many actors, and are about to be given to them.
//
// Finding an actor takes four cache misses, each of which needs the one before: its bucket, its
// cell, its name and its mailbox. So asks gather here for the rest of a round, and take each of
// those steps together (`latency`, `persist-many`). Any other envelope lets them go first, which
// keeps the order of arrival.
#pragma once

#include <array>
#include <cstddef>

#include "perdure/actor/detail/envelope.hpp"

namespace perdure::detail {

class Shard;

class Arrivals final : public Job {
 public:
  explicit Arrivals(Shard& shard) : shard_(shard) {}

  bool empty() const { return count_ == 0; }
  void add(Envelope& ask);
  /// Passes them all to `Shard::accept`.
  void run() override;
  void drop() override { run(); }

 private:
  Shard& shard_;
  std::size_t count_ = 0;
  std::array<Envelope*, 64> asks_{};
};

}  // namespace perdure::detail
