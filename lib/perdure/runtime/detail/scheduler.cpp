#include "perdure/runtime/detail/scheduler.hpp"

#include <algorithm>

#include "perdure/runtime/detail/driver.hpp"

namespace perdure::detail {
namespace {

/// After a sleep of this length the clock is read before the jobs too, or `now` would be stale.
constexpr Duration longSleep = std::chrono::milliseconds(20);

/// With many actors, a job has left the cache by the time that it is run (`persist-many`).
[[gnu::always_inline]] inline void prefetchUpcoming(const List<Job>& ready) {
  constexpr std::size_t usualJobSize = 192;  // enough for a cell or an envelope
  if (const Job* next = ready.front()) {
    if (const Job* later = ready.after(*next)) prefetch(later, usualJobSize);
  }
}

/// How many timers a tick fires before it postpones the rest. Waking tasks faster than they run
/// would only make the ready queue too long for the cache, and waking them more slowly makes them
/// late (`timers`, `latency`).
std::size_t timerBudget(unsigned jobsPerTick, Duration sinceLastTick) {
  // About how many jobs a timer sets off if its task makes a request.
  constexpr unsigned jobsPerTimer = 5;
  // A slow tick earns more timers, or one slow task would leave them all late.
  constexpr Duration tickTimePerTimer = std::chrono::microseconds(10);
  return 1 + jobsPerTick / jobsPerTimer +
         static_cast<std::size_t>(sinceLastTick / tickTimePerTimer);
}

}  // namespace

class Scheduler::Spawned final : public Fiber, public ListHook<Scheduler>, public Pooled {
 public:
  explicit Spawned(Task<void> task) : Fiber(nullptr), task_(std::move(task)) {
    start(TaskAccess::handle(task_));
  }

 private:
  void finished() override {
    const std::unique_ptr<Spawned> self(this);
    try {
      task_.await_resume();
    } catch (const Cancelled&) {
      return;
    } catch (...) {
      brokenInvariant(describe(std::current_exception()).c_str());
    }
  }

  Task<void> task_;
};

Scheduler::Scheduler(Platform& platform, std::unique_ptr<Driver> driver)
    : platform_(platform),
      driver_(std::move(driver)),
      port_(std::make_shared<Port>(driver_->waker())),
      random_(platform),
      now_(platform.monotonic()) {}

Scheduler::~Scheduler() {
  close();
  driver_.reset();  // now, since it wakes the fibers that wait for I/O, which needs `ready_`
}

void Scheduler::close() {
  const Entered entered(*this);
  closed_ = true;
  port_->close();
  while (!spawned_.empty() || !ready_.empty() || !endOfTick_.empty()) {
    while (Spawned* task = spawned_.popFront()) delete task;
    ready_.splice(endOfTick_);
    while (Job* job = ready_.popFront()) job->drop();
  }
}

void Scheduler::spawn(Task<void> task) {
  const Entered entered(*this);
  spawned_.pushBack(*new Spawned(std::move(task)));
}

void Scheduler::cancelSpawned() {
  for (Spawned* task = spawned_.front(); task != nullptr; task = spawned_.after(*task)) {
    task->cancel();
  }
}

void Scheduler::addToBatch(const std::shared_ptr<Port>& port, Job& job) {
  auto batch = std::ranges::find_if(
      portBatches_, [&](const auto& each) { return each->port == port || !each->port; });
  if (batch == portBatches_.end()) {
    batch = portBatches_.insert(batch, std::make_unique<PortBatch>());
  }
  if (!(*batch)->port) (*batch)->port = port;
  (*batch)->jobs.pushBack(job);
}

void Scheduler::postBatches() {
  ticking_ = false;  // a job that a closed port drops may `send`, which must not add to a batch
  for (const auto& batch : portBatches_) {
    if (batch->port) std::exchange(batch->port, nullptr)->post(batch->jobs);
  }
}

void Scheduler::noteSlowFiber(const Scope* scope, Duration took) {
  jobsLeft_ = 0;  // ends the tick, so that timers and I/O wait for one slow job at most
  if (took > stallLimit_) reportStall_(scope, took);
}

void Scheduler::tick() {
  const Entered entered(*this);
  ticking_ = true;
  const Duration before = std::exchange(coarseNow_, platform_.coarseMonotonic());
  const Duration lastTick = now_;
  if (coarseNow_ - before > longSleep) now_ = platform_.monotonic();
  port_->awake();
  port_->takeAll(ready_);
  runReadyJobs();
  now_ = lastTick;  // the timers' budget goes by the time since then
  fireTimers();
  while (Job* job = endOfTick_.popFront()) job->run();
  postBatches();
}

void Scheduler::runReadyJobs() {
  for (jobsLeft_ = jobsPerTick_; jobsLeft_ > 0 && !ready_.empty();) {
    --jobsLeft_;
    Job* job = ready_.popFront();
    prefetchUpcoming(ready_);
    job->run();
  }
}

void Scheduler::fireTimers() {
  const Duration before = std::exchange(now_, platform_.monotonic());
  timers_.advance(now_, timerBudget(jobsPerTick_, now_ - before));
}

bool Scheduler::hasWork() {
  return !ready_.empty() || !endOfTick_.empty() || timers_.needsAdvance() || !port_->maySleep();
}

void Scheduler::runUntil(const std::function<bool()>& done) {
  const Entered entered(*this);
  struct Restore {
    ~Restore() { thread = outer; }
    const Current*& thread;
    const Current* outer;
  };
  const Restore restore{loopThread_, std::exchange(loopThread_, &current)};
  for (tick(); !done(); tick()) {
    if (hasWork()) {
      driver_->poll();
    } else if (const auto deadline = nextDeadline()) {
      driver_->wait(std::max(*deadline - platform_.monotonic(), Duration::zero()));
    } else {
      driver_->wait(std::nullopt);
    }
  }
}

void Scheduler::watchForStalls(Duration limit, std::function<void(const Scope*, Duration)> report) {
  stallLimit_ = limit;
  reportStall_ = std::move(report);
}

std::vector<std::string> Scheduler::describeWaits() const {
  invariant(census_ != nullptr, "describeWaits needs keepCensus");
  std::vector<std::string> lines;
  for (const Fiber* fiber = census_->front(); fiber != nullptr; fiber = census_->after(*fiber)) {
    if (const Wait* wait = fiber->waitingFor()) {
      const std::string who = fiber->scope() != nullptr ? fiber->scope()->describe() : "a task";
      lines.push_back(who + " waits for " + wait->describe());
    }
  }
  return lines;
}

}  // namespace perdure::detail
