// How many writes land in one round of a scheduler's ready queue. It changes no result.
//
// A commit brings many batches back at once. If all their writes landed together, each actor would
// leave the cache between its landing, its handler's end and its next write. So a few land in each
// round: as many as that round can carry through to their next write. `persist-many` and `deliver`
// measure the gain, and `latency` and `persist-async` the floors that keep landing from falling
// behind.
#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>

#include "perdure/runtime/detail/scheduler.hpp"

namespace perdure::detail {

class LandingPace {
 public:
  void begin(Duration now) { lastRound_ = now; }
  /// A write was made while others were waiting to land.
  void writeMade() { ++made_; }

  /// For this round. `bytesInFlight` is the size of the batches that have not wholly landed.
  std::size_t takeQuota(const Scheduler& scheduler, std::size_t bytesInFlight) {
    const std::size_t made = std::exchange(made_, 0);
    const Duration round = scheduler.now() - std::exchange(lastRound_, scheduler.now());
    // With as many as were made, the rounds of actors that write again at once would never shrink.
    const std::size_t forWrites = bytesInFlight < hurryBytes ? made * 15 / 16 : 2 * made;
    const auto forTime = static_cast<std::size_t>(round / landOneEvery);
    return std::max<std::size_t>({1 + scheduler.jobsPerTick() / jobsPerWrite, forWrites, forTime});
  }

 private:
  /// About how many jobs a write sets off, with the request that follows it.
  static constexpr unsigned jobsPerWrite = 5;
  /// So that slow neighbours, which make the rounds long, do not hold writes back.
  static constexpr Duration landOneEvery = std::chrono::microseconds(8);
  /// From here on, landing outruns those who write without waiting. It is well below
  /// where they would be stalled.
  static constexpr std::size_t hurryBytes = std::size_t{8} << 20;

  std::size_t made_ = 0;
  Duration lastRound_{};
};

}  // namespace perdure::detail
