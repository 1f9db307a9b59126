#include "perdure/runtime/detail/overload_detector.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

#include "perdure/core/detail/probe.hpp"

namespace perdure::detail {
namespace {

/// The length of a queue with a fixed number of clients wavers. Growth by less than this share of
/// what was served is taken for that.
constexpr std::uint64_t noiseShare = 16;

}  // namespace

[[gnu::noinline]] void OverloadDetector::endPeriod(Duration now, std::size_t waiting) {
  if (isShedding() && now - lastShed_ > patience_) allowed_ = unlimited;
  if (served_ == 0) return;  // the server is held up, or slow, and the period goes on

  const double share = std::chrono::duration<double>(patience_) / (now - periodStart_);
  const auto servedInPatience = static_cast<std::size_t>(static_cast<double>(served_) * share);
  const std::size_t shortest = 1 + servedInPatience / waitShare_;
  if (isShedding()) {
    // An idle server serves less than it could, so its rate would shorten the queue further.
    allowed_ =
        ranEmpty_ ? std::min(2 * allowed_, 1 + servedInPatience) : std::max(shortest, allowed_ / 2);
  } else {
    const bool grew = lost_ || waiting > waitingBefore_ + served_ / noiseShare;
    grownFor_ = grew ? std::min(grownFor_ + 1, periodsPerPatience) : 0;
    if (grownFor_ == periodsPerPatience && waiting > servedInPatience) {
      probe<"overload: a queue begins to shed">();
      allowed_ = shortest;
      lastShed_ = now;
    }
  }
  periodStart_ = now;
  waitingBefore_ = waiting;
  served_ = 0;
  lost_ = ranEmpty_ = false;
}

}  // namespace perdure::detail
