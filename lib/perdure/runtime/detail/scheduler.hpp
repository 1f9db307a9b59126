#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "perdure/core/detail/invariant.hpp"
#include "perdure/runtime/detail/fiber.hpp"
#include "perdure/runtime/detail/platform.hpp"
#include "perdure/runtime/detail/port.hpp"
#include "perdure/runtime/detail/random.hpp"
#include "perdure/runtime/detail/timer_wheel.hpp"
#include "perdure/runtime/task.hpp"

namespace perdure::detail {

/// Runs the jobs, fibers and timers of one thread. Other threads use only its `port`.
///
/// Work is done in ticks: a bounded number of ready jobs, then the end-of-tick jobs, timers and
/// I/O. So a busy task delays the rest by one tick at most, and output is batched by the tick.
class Scheduler {
 public:
  /// Makes a scheduler the thread's current one for a while.
  class Entered {
   public:
    explicit Entered(Scheduler& scheduler)
        : outer_(std::exchange(current, {&scheduler, nullptr, scheduler.census_.get()})) {}
    Entered(const Entered&) = delete;
    Entered& operator=(const Entered&) = delete;
    ~Entered() { current = outer_; }

   private:
    Current outer_;
  };

  Scheduler(Platform& platform, std::unique_ptr<Driver> driver);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler();

  static Scheduler& here() {
    invariant(current.scheduler != nullptr, "this call needs a scheduler's thread");
    return *current.scheduler;
  }

  Platform& platform() const { return platform_; }
  Driver& driver() const { return *driver_; }
  const std::shared_ptr<Port>& port() const { return port_; }
  Random& random() { return random_; }
  /// The monotonic clock as of the last tick.
  Duration now() const { return now_; }

  /// What the layer above keeps for this scheduler; null until it is set.
  void* tenant() const { return tenant_; }
  void setTenant(void* tenant) { tenant_ = tenant; }

  /// Queues `job`, unless it is queued already.
  void schedule(Job& job) {
    if (!job.linked()) ready_.pushBack(job);
  }
  /// Runs `job` when this tick ends, unless it is queued already.
  void atEndOfTick(Job& job) {
    if (!job.linked()) endOfTick_.pushBack(job);
  }
  /// Posts to any scheduler's port, from any thread. On a scheduler, the jobs of one tick cross
  /// together.
  static void send(const std::shared_ptr<Port>& port, Job& job) {
    Scheduler* self = current.scheduler;
    if (self == nullptr || !self->ticking_ || self->closed_) return port->post(job);
    self->port_ == port ? self->ready_.pushBack(job) : self->cross(port, job);
  }
  /// Starts `timer` anew. It never fires early.
  void startTimer(Timer& timer, Duration delay) { timers_.start(timer, delay); }

  /// Runs a task that nobody awaits, outside any scope. `Cancelled` may escape it; any other
  /// exception aborts.
  void spawn(Task<void> task);
  /// Cancels every spawned task.
  void cancelSpawned();

  /// One tick, which never blocks.
  void tick();
  /// Whether a tick would do something now. If not, a post from now on calls the driver's waker.
  bool hasWork();
  /// When, on the monotonic clock, timers next need a tick.
  std::optional<Duration> nextDeadline() { return timers_.nextDeadline(); }
  /// Ticks and sleeps until `done`, which is checked after each tick.
  void runUntil(const std::function<bool()>& done);
  /// Closes the port, destroys the spawned tasks where they stand and drops every queued job.
  void close();

  /// A simulation varies this to vary the interleaving.
  void setJobsPerTick(unsigned jobs) { jobsPerTick_ = jobs; }
  unsigned jobsPerTick() const { return jobsPerTick_; }
  /// `report` hears of each fiber that kept the thread for longer than `limit`.
  void watchForStalls(Duration limit, std::function<void(const Scope*, Duration)> report);
  /// Call it before the scheduler is entered. It costs every fiber a little.
  void keepCensus() { census_ = std::make_unique<List<Fiber, AllFibers>>(); }
  /// After `keepCensus`, a line for each parked fiber: who it is and what it waits for.
  std::vector<std::string> describeWaits() const;

 private:
  friend class Fiber;
  class Spawned;
  struct Crossing {
    std::shared_ptr<Port> port;
    List<Job> jobs;
  };

  void ran(const Scope* scope) {
    const Duration now = platform_.coarseMonotonic();
    if (now != coarseNow_) tookTime(scope, now - std::exchange(coarseNow_, now));
  }
  [[gnu::noinline]] void tookTime(const Scope* scope, Duration took);
  void cross(const std::shared_ptr<Port>& port, Job& job);
  void flushCrossings();

  Platform& platform_;
  std::unique_ptr<Driver> driver_;
  std::shared_ptr<Port> port_;
  Random random_;
  void* tenant_ = nullptr;
  List<Job> ready_;
  List<Job> endOfTick_;
  std::unique_ptr<List<Fiber, AllFibers>> census_;
  List<Spawned, Scheduler> spawned_;
  std::vector<std::unique_ptr<Crossing>> crossings_;  // those in use come first
  TimerWheel timers_;
  Duration now_;
  Duration coarseNow_{};
  bool ticking_ = false;
  bool closed_ = false;
  unsigned jobsPerTick_ = 256;
  unsigned jobsLeft_ = 0;
  Duration stallLimit_ = Duration::max();
  std::function<void(const Scope*, Duration)> reportStall_;
};

inline void Fiber::startNow(std::coroutine_handle<> root) {
  root_ = next_ = root;
  proceed();
}

inline void Fiber::proceed() {
  Fiber* outer = std::exchange(current.fiber, this);
  for (std::int64_t budget = transfersPerRun; next_ && (budget > 0 || stretch_ != 0); --budget) {
    std::exchange(next_, nullptr).resume();
    if (Job::linked()) break;  // woken as it parked, so it waits its turn
  }
  stretch_ = 0;
  current.fiber = outer;
  scheduler_->ran(scope_);
  if (next_) {
    scheduler_->schedule(*this);
  } else if (root_.done()) {
    finished();
  }
}

}  // namespace perdure::detail
