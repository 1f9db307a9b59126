// Several machines and their network on one thread. The seed decides everything that happens.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <string>

#include "perdure/core/result.hpp"
#include "perdure/runtime/task.hpp"
#include "perdure/testkit/detail/outcome.hpp"
#include "perdure/testkit/detail/sim_clock.hpp"
#include "perdure/testkit/detail/sim_machine.hpp"
#include "perdure/testkit/detail/sim_network.hpp"

namespace perdure::detail {

class SimWorld {
 public:
  /// How long `runUntil` goes on before it calls the run stuck.
  struct RunLimits {
    Duration time = std::chrono::days(7);
    std::uint64_t steps = 3'000'000;
  };

  explicit SimWorld(std::uint64_t seed) : clock_(seed), network_(clock_) {}
  SimWorld(const SimWorld&) = delete;
  SimWorld& operator=(const SimWorld&) = delete;
  ~SimWorld();

  SimClock& clock() { return clock_; }
  const SimClock& clock() const { return clock_; }
  SimNetwork& network() { return network_; }
  /// The machine has no scheduler yet, and lasts as long as the world.
  SimMachine& addMachine(std::string name);

  void advance(Duration duration) { clock_.runTo(clock_.now() + duration); }
  /// Checks `done` after every step. TimedOut, with who waits for what, if nothing more can happen
  /// or `limits` are reached.
  Result<void> runUntil(const std::function<bool()>& done);

  /// Runs `task` on `scheduler` and the world until it ends. Rethrows what it throws.
  template <class T>
  Result<T> blockOn(Scheduler& scheduler, Task<Result<T>> task) {
    const auto outcome = std::make_shared<Outcome<T>>();
    scheduler.spawn(Outcome<T>::record(std::move(task), outcome));
    return outcome->take(runUntil([&] { return outcome->ready(); }));
  }

  /// A line for each task of each machine that waits.
  std::string describeWaits() const;

  RunLimits limits;

 private:
  SimClock clock_;
  SimNetwork network_;
  std::deque<SimMachine> machines_;
};

}  // namespace perdure::detail
