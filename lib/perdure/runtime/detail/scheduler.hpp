// The event loop of one thread.
//
// Nothing in a scheduler takes a lock: its queues, its timers and its driver belong to its thread.
// Other threads hand it jobs through its Port. A simulation runs many schedulers on one thread, so
// `current.scheduler`, and not the thread, tells which of them is running.
//
// A loop that ran jobs until none was left would let busy tasks starve the timers and the I/O, and
// one that polled after each job would pay a system call for each. So work is done in ticks:
//
//  1. Take the jobs that other threads have posted.
//  2. Run a bounded number of ready jobs.
//  3. Fire the timers that are due.
//  4. Run the end-of-tick jobs, which send the tick's output as one batch.
//  5. Post the tick's jobs for other schedulers, with one atomic operation for each scheduler.
//
// Between two ticks the driver polls for I/O, or sleeps if there is no work.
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
class Scheduler {
 public:
  /// Makes a scheduler the thread's current one for a while.
  class Entered {
   public:
    explicit Entered(Scheduler& scheduler)
        : outer_(std::exchange(current, {&scheduler, nullptr, scheduler.census_.get()})) {
      scheduler.checkThread();
    }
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
  Driver& driver() const {
    checkThread();
    return *driver_;
  }
  const std::shared_ptr<Port>& port() const { return port_; }
  Random& random() { return random_; }
  /// The monotonic clock as of the last tick.
  Duration now() const { return now_; }

  /// The actor layer's Shard on this scheduler, or null. It is untyped because that layer is above.
  void* tenant() const { return tenant_; }
  void setTenant(void* tenant) { tenant_ = tenant; }

  /// Queues `job`, unless it is queued already.
  void schedule(Job& job) {
    checkThread();
    if (!job.linked()) ready_.pushBack(job);
  }
  /// Runs `job` when this tick ends, unless it is queued already.
  void atEndOfTick(Job& job) {
    checkThread();
    if (!job.linked()) endOfTick_.pushBack(job);
  }
  /// Posts to any scheduler's port, from any thread. During a tick the job is held back, and
  /// posted with the tick's other jobs for that port.
  static void send(const std::shared_ptr<Port>& port, Job& job) {
    Scheduler* self = current.scheduler;
    if (self == nullptr || !self->ticking_ || self->closed_) return port->post(job);
    self->port_ == port ? self->ready_.pushBack(job) : self->addToBatch(port, job);
  }
  /// Starts `timer` anew. A timer never fires early.
  void startTimer(Timer& timer, Duration delay) {
    checkThread();
    timers_.start(timer, delay);
  }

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
  /// The patience of each OverloadDetector on this thread.
  void setOverloadAfter(Duration patience) { overloadAfter_ = patience; }
  Duration overloadAfter() const { return overloadAfter_; }
  /// `report` hears of each fiber that kept the thread for longer than `limit`.
  void watchForStalls(Duration limit, std::function<void(const Scope*, Duration)> report);
  /// Keeps a list of all fibers, for `describeWaits`, which costs each fiber a little. Call this
  /// before the scheduler is entered.
  void keepCensus() { census_ = std::make_unique<List<Fiber, AllFibers>>(); }
  /// After `keepCensus`, a line for each parked fiber: who it is and what it waits for.
  std::vector<std::string> describeWaits() const;

 private:
  friend class Fiber;
  class Spawned;
  /// The jobs that this tick has sent to one port. `port` is null while the batch is not in use.
  struct PortBatch {
    std::shared_ptr<Port> port;
    List<Job> jobs;
  };

  /// A longer tick makes larger batches and polls less often, but keeps timers, I/O and other
  /// threads waiting for longer. See `persist-many` for the first and `latency` for the second.
  static constexpr unsigned defaultJobsPerTick = 256;

  void checkThread() const {
    invariant(loopThread_ == &current || loopThread_ == nullptr,
              "while a scheduler runs, other threads use only its port");
  }
  void runReadyJobs();
  void fireTimers();
  void noteFiberRan(const Scope* scope) {
    const Duration now = platform_.coarseMonotonic();
    if (now != coarseNow_) noteSlowFiber(scope, now - std::exchange(coarseNow_, now));
  }
  [[gnu::noinline]] void noteSlowFiber(const Scope* scope, Duration took);
  void addToBatch(const std::shared_ptr<Port>& port, Job& job);
  void postBatches();

  Platform& platform_;
  std::unique_ptr<Driver> driver_;
  std::shared_ptr<Port> port_;
  Random random_;
  void* tenant_ = nullptr;
  /// The `current` of the thread that is in `runUntil`, whose address stands for that thread.
  const Current* loopThread_ = nullptr;
  List<Job> ready_;
  List<Job> endOfTick_;
  std::unique_ptr<List<Fiber, AllFibers>> census_;
  List<Spawned, Scheduler> spawned_;
  std::vector<std::unique_ptr<PortBatch>> portBatches_;  // those in use come first
  TimerWheel timers_;
  Duration now_;
  Duration coarseNow_{};
  bool ticking_ = false;
  bool closed_ = false;
  unsigned jobsPerTick_ = defaultJobsPerTick;
  unsigned jobsLeft_ = 0;
  Duration overloadAfter_ = Duration::max();
  Duration stallLimit_ = Duration::max();
  std::function<void(const Scope*, Duration)> reportStall_;
};

inline void Fiber::startNow(std::coroutine_handle<> root) {
  root_ = next_ = root;
  proceed();
}

inline void Fiber::proceed() {
  invariant(scheduler_ == current.scheduler, "a fiber runs only on the scheduler that made it");
  invariant(next_ && wait_ == nullptr, "a fiber runs only after it was started or woken");
  Fiber* outer = std::exchange(current.fiber, this);
  for (std::int64_t budget = transfersPerRun; next_ && (budget > 0 || stretch_ != 0); --budget) {
    std::exchange(next_, nullptr).resume();
    if (Job::linked()) break;  // woken while it was parking, so it is in the ready queue
  }
  stretch_ = 0;
  current.fiber = outer;
  scheduler_->noteFiberRan(scope_);
  if (next_) {
    scheduler_->schedule(*this);
  } else if (root_.done()) {
    finished();
  }
}

}  // namespace perdure::detail
