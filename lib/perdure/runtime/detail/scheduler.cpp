#include "perdure/runtime/detail/scheduler.hpp"

#include <algorithm>

#include "perdure/runtime/detail/driver.hpp"

namespace perdure::detail {
namespace {
/// Enough for a cell or an envelope.
constexpr std::size_t usualJobSize = 192;
/// About how many a timer sets off if its task makes a request.
constexpr unsigned jobsPerTimer = 5;
/// A slow tick earns more timers, or a slow task would leave them all late.
constexpr Duration tickTimePerTimer = std::chrono::microseconds(10);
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
  driver_.reset();  // it wakes the fibers that outlive us, which needs the ready queue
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

void Scheduler::cross(const std::shared_ptr<Port>& port, Job& job) {
  auto crossing = std::ranges::find_if(
      crossings_, [&](const auto& each) { return each->port == port || !each->port; });
  if (crossing == crossings_.end()) {
    crossing = crossings_.insert(crossing, std::make_unique<Crossing>());
  }
  if (!(*crossing)->port) (*crossing)->port = port;
  (*crossing)->jobs.pushBack(job);
}

void Scheduler::flushCrossings() {
  ticking_ = false;  // what a closed port drops is answered directly
  for (const auto& crossing : crossings_) {
    if (crossing->port) std::exchange(crossing->port, nullptr)->post(crossing->jobs);
  }
}

void Scheduler::tookTime(const Scope* scope, Duration took) {
  jobsLeft_ = 0;  // slow jobs make short ticks
  if (took > stallLimit_) reportStall_(scope, took);
}

void Scheduler::tick() {
  const Entered entered(*this);
  ticking_ = true;
  coarseNow_ = platform_.coarseMonotonic();
  port_->awake();
  port_->takeAll(ready_);
  for (jobsLeft_ = jobsPerTick_; jobsLeft_ > 0 && !ready_.empty();) {
    --jobsLeft_;
    Job* job = ready_.popFront();
    // With many actors, each job is out of the cache by the time that its turn comes.
    if (const Job* next = ready_.front()) {
      if (const Job* later = ready_.after(*next)) prefetch(later, usualJobSize);
    }
    job->run();
  }
  const Duration before = std::exchange(now_, platform_.monotonic());
  const auto earned = static_cast<std::size_t>((now_ - before) / tickTimePerTimer);
  // Waking tasks faster than they run would only make the ready queue too long for the cache.
  timers_.advance(now_, 1 + jobsPerTick_ / jobsPerTimer + earned);
  while (Job* job = endOfTick_.popFront()) job->run();
  flushCrossings();
}

bool Scheduler::hasWork() {
  return !ready_.empty() || !endOfTick_.empty() || timers_.needsAdvance() || !port_->maySleep();
}

void Scheduler::runUntil(const std::function<bool()>& done) {
  const Entered entered(*this);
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
