// Decides when a queue is overloaded, and how long it may then be.
//
// A long queue is not overload. A burst drains, a fixed number of clients keeps its length, and a
// server that is held up will catch up. Refusing any of those would fail requests that were going
// to be answered. A queue is overloaded if it is being served, has *grown* for a whole `patience`
// even so, and takes longer than that to serve. From then on it is kept just long enough for its
// server never to be idle, until nothing has been refused for a `patience`.
//
// It has no timer. Its owner tells it the time with each arrival.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>

#include "perdure/core/time.hpp"
#include "perdure/runtime/detail/pool.hpp"

namespace perdure::detail {

class OverloadDetector : public Pooled {
 public:
  /// Under overload the wait is held to about `patience / waitShare`. A shorter one lowers the
  /// latency, and at first lets the server run idle between two bursts.
  OverloadDetector(Duration now, Duration patience, unsigned waitShare = 32)
      : patience_(patience), periodStart_(now), waitShare_(waitShare) {}

  /// One has arrived, and finds `waiting` before it.
  void arrived(Duration now, std::size_t waiting) {
    if (now - periodStart_ >= patience_ / periodsPerPatience) endPeriod(now, waiting);
    ranEmpty_ = ranEmpty_ || waiting == 0;
  }
  void served() { ++served_; }
  /// One has left unserved for another reason, such as a timeout, and so hides the growth.
  void lost() { lost_ = true; }

  bool isShedding() const { return allowed_ != unlimited; }
  /// Whether to refuse one, given how many others are waiting.
  bool sheds(Duration now, std::size_t waiting) {
    if (waiting < allowed_) return false;
    lastShed_ = now;
    return true;
  }

 private:
  static constexpr std::size_t unlimited = std::numeric_limits<std::size_t>::max();
  static constexpr unsigned periodsPerPatience = 4;

  void endPeriod(Duration now, std::size_t waiting);

  Duration patience_;
  Duration periodStart_;
  Duration lastShed_{};
  std::size_t allowed_ = unlimited;
  std::size_t waitingBefore_ = 0;
  /// These three are of the present period.
  std::uint64_t served_ = 0;
  bool lost_ = false;
  bool ranEmpty_ = false;
  /// Periods in a row.
  unsigned grownFor_ = 0;
  unsigned waitShare_;
};

}  // namespace perdure::detail
