// The runtime's jobs, and Boost.Asio's coroutines doing them on one thread.
#pragma once

#include <chrono>
#include <cstddef>

#include "harness/bench.hpp"

namespace perdure::bench {

/// Clients and server share the thread. Each client has one message in flight, over loopback.
struct EchoJob {
  static constexpr std::size_t messageSize = 64;

  std::size_t connections = 1;
  std::size_t tripsEach = 0;
};

/// A coroutine waits on each timer. Those to be cancelled are all pending at once.
struct TimerJob {
  /// Spread over 50 ms in no order, and an hour ahead if they are to be cancelled.
  std::chrono::microseconds delay(std::size_t index) const {
    return std::chrono::hours(cancelled ? 1 : 0) + std::chrono::microseconds(index * 7919 % 50'000);
  }

  std::size_t timers = 0;
  bool cancelled = false;
  /// A cancelled wait throws in its coroutine, instead of giving it an error.
  bool throws = false;
};

/// Round trips a second.
Baseline asioEcho(const EchoJob& job);
/// Timers a second, from setting the first to the end of the last.
Baseline asioTimers(const TimerJob& job);

}  // namespace perdure::bench
