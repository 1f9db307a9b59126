#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/runtime/detail/platform.hpp"
#include "perdure/runtime/detail/scheduler.hpp"
#include "perdure/testkit/detail/sim_clock.hpp"
#include "perdure/testkit/detail/sim_network.hpp"

namespace perdure::detail {

/// A simulated machine, and the one process on it. All of it is used on the simulation's thread.
class SimMachine final : public Platform {
 public:
  /// How the workers of one name run. It lasts through crashes.
  struct WorkerSpeed {
    /// The longest that a job takes.
    Duration latency;
    /// Added to each job from now on.
    Duration slowness{};
    /// While set, no job runs.
    bool held = false;
  };

  SimMachine(SimClock& clock, SimNetwork& network, std::string name);
  SimMachine(const SimMachine&) = delete;
  SimMachine& operator=(const SimMachine&) = delete;
  ~SimMachine() override;

  const std::string& name() const { return name_; }
  MachineId id() const { return id_; }
  void note(std::string text) { clock_.note(name_, std::move(text)); }

  /// One more thread. It lasts until the machine crashes.
  Scheduler& addScheduler();
  WorkerSpeed& speedOf(std::string_view workers);

  /// As by SIGSTOP and SIGCONT: time and the network go on, the process does not.
  void pause() { paused_ = true; }
  void resume() { paused_ = false; }
  /// Turns that much of a pause into a suspension, which the monotonic clock does not count.
  void wasSuspendedFor(Duration duration) {
    bootOffset_ -= duration;
    suspended_ += duration;
  }
  /// Keeps one scheduler from running for a while.
  void stallAScheduler(Duration duration);
  void jumpWallClock(Duration by) { wallOffset_ += by; }
  /// Spares a long wait its look at the clock every few seconds.
  void promiseSteadyWallClock() { wallClockMayJump_ = false; }

  /// Discards the workers' jobs, cuts the connections, calls `destroyProcess` and destroys the
  /// schedulers with their tasks. Not from one of this machine's own tasks or jobs. Workers made
  /// before never run a job again.
  void crash(bool silently = false, const std::function<void()>& destroyProcess = {});

  /// A line for each waiting task and for each pool of workers that is held.
  std::vector<std::string> describeWaits() const;

  Duration monotonic() override { return clock_.now() + bootOffset_; }
  Duration coarseMonotonic() override { return monotonic(); }
  Duration sinceBoot() override { return monotonic() + suspended_; }
  Timestamp wallClock() override;
  bool wallClockMayJump() const override { return wallClockMayJump_; }
  std::uint64_t entropy() override { return clock_.random().next(); }
  Result<std::unique_ptr<Driver>> makeDriver() override { return network_.makeDriver(id_); }
  std::unique_ptr<Workers> makeWorkers(std::string_view name, unsigned threads) override;
  Workers& sharedWorkers() override;

 private:
  class Thread;
  class Pool;

  SimClock& clock_;
  SimNetwork& network_;
  std::string name_;
  MachineId id_;
  Duration bootOffset_;
  Duration suspended_{};
  Duration wallOffset_{};
  bool wallClockMayJump_ = true;
  bool paused_ = false;
  std::map<std::string, WorkerSpeed, std::less<>> speeds_;
  List<Pool, SimMachine> pools_;
  std::unique_ptr<Workers> shared_;
  std::vector<std::unique_ptr<Thread>> threads_;
};

}  // namespace perdure::detail
