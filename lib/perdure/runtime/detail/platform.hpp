// The seam between the library and the machine. A simulation replaces all of it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include "perdure/core/result.hpp"
#include "perdure/core/time.hpp"

namespace perdure::detail {

class Driver;

/// Threads for work that blocks. Jobs start in the order posted, so one thread runs them in turn.
/// The destructor finishes them all, unless a simulated crash has discarded them.
class Workers {
 public:
  virtual ~Workers() = default;
  /// From any thread. `job` does not throw.
  virtual void post(std::function<void()> job) = 0;
  /// Posts `job` once `delay` has passed. The destructor drops one that is not due yet.
  virtual void postAfter(Duration delay, std::function<void()> job) = 0;
};

/// What one node's schedulers and journal share. Usable from any thread.
class Platform {
 public:
  virtual ~Platform() = default;

  virtual Duration monotonic() = 0;
  /// Much cheaper than `monotonic`, and a few milliseconds coarse.
  virtual Duration coarseMonotonic() = 0;
  /// Like `monotonic`, but it goes on while the machine is suspended.
  virtual Duration sinceBoot() = 0;
  virtual Timestamp wallClock() = 0;
  /// If it cannot, a durable timer need not look at it until it is due.
  virtual bool wallClockMayJump() const { return true; }
  /// Unpredictable bits, for seeds and identities. Slow.
  virtual std::uint64_t entropy() = 0;

  /// Call it on the thread that will run the scheduler.
  virtual Result<std::unique_ptr<Driver>> makeDriver() = 0;
  virtual std::unique_ptr<Workers> makeWorkers(std::string_view name, unsigned threads) = 0;
  /// The workers behind `offload` and name resolution.
  virtual Workers& sharedWorkers() = 0;
};

}  // namespace perdure::detail
