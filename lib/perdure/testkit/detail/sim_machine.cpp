#include "perdure/testkit/detail/sim_machine.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <deque>

namespace perdure::detail {

using namespace std::chrono_literals;

namespace {

constexpr Timestamp simulatedEpoch = std::chrono::sys_days(std::chrono::year(2030) / 1 / 1);
constexpr unsigned simulatedSharedThreads = 8;

}  // namespace

class SimMachine::Thread final : public Activity {
 public:
  explicit Thread(SimMachine& machine)
      : scheduler(machine, machine.network_.makeDriver(machine.id_)),
        machine_(machine),
        clock_(machine.clock_),
        longestTick_(clock_.upTo(400us)) {
    static constexpr std::array<unsigned, 4> sizes{2, 8, 64, 256};
    mostJobsPerTick_ = sizes[clock_.random().below(sizes.size())];
    scheduler.keepCensus();
    clock_.addScheduler(*this);
  }

  Duration due() override {
    if (machine_.paused_) return idle;
    if (woken_ == idle && scheduler.hasWork()) woken_ = clock_.now();
    const auto deadline = woken_ == idle ? scheduler.nextDeadline() : std::nullopt;
    if (woken_ == idle && !deadline) return idle;
    return std::max(deadline ? *deadline - machine_.bootOffset_ : woken_, stalledUntil) + lateness_;
  }

  void step() override {
    scheduler.setJobsPerTick(1 + clock_.random().below(mostJobsPerTick_));
    scheduler.tick();
    woken_ = idle;
    lateness_ = clock_.upTo(longestTick_);
  }

  Scheduler scheduler;
  Duration stalledUntil{};

 private:
  SimMachine& machine_;
  SimClock& clock_;
  Duration longestTick_;
  unsigned mostJobsPerTick_;
  Duration woken_ = idle;
  Duration lateness_{1};
};

/// A job runs all at once, at the moment when a real one would finish.
class SimMachine::Pool final : public Workers, public Activity, public ListHook<SimMachine> {
 public:
  Pool(SimMachine& machine, std::string_view name, unsigned threads)
      : machine_(machine),
        name_(name),
        speed_(machine.speedOf(name)),
        threads_(std::max(threads, 1U)) {
    machine.pools_.pushBack(*this);
    machine.clock_.addWorkers(*this);
  }
  ~Pool() override {
    while (!dead_ && !jobs_.empty()) run(0);
    discardJobs();
  }

  void post(std::function<void()> job) override {
    jobs_.push_back(std::move(job));
    if (jobs_.size() == 1) plan();
  }

  void postAfter(Duration delay, std::function<void()> job) override {
    delayed_.emplace(machine_.clock_.now() + delay, std::move(job));
  }

  Duration due() override {
    if (dead_ || speed_.held || machine_.paused_) return idle;
    if (jobs_.empty()) return delayed_.empty() ? idle : delayed_.begin()->first;
    return finishes_ + speed_.slowness;
  }
  void step() override {
    const bool hadJobs = !jobs_.empty();
    while (!delayed_.empty() &&
           (jobs_.empty() || delayed_.begin()->first <= machine_.clock_.now())) {
      post(std::move(delayed_.extract(delayed_.begin()).mapped()));
    }
    if (hadJobs) run(machine_.clock_.random().below(std::min(threads_, jobs_.size())));
  }

  void kill() { dead_ = true; }
  void discardJobs() {
    while (!jobs_.empty()) std::exchange(jobs_, {});
    delayed_.clear();
  }
  void describeWait(std::vector<std::string>& lines) const {
    if (dead_ || !speed_.held || jobs_.empty()) return;
    lines.push_back(fmt::format("{} is held by the test, and has work", name_));
  }

 private:
  void plan() { finishes_ = machine_.clock_.now() + machine_.clock_.upTo(speed_.latency); }
  void run(std::size_t index) {
    const std::function<void()> job = std::move(jobs_[index]);
    jobs_.erase(jobs_.begin() + static_cast<std::ptrdiff_t>(index));
    plan();
    job();
  }

  SimMachine& machine_;
  std::string name_;
  WorkerSpeed& speed_;
  std::size_t threads_;
  std::deque<std::function<void()>> jobs_;
  std::multimap<Duration, std::function<void()>> delayed_;
  Duration finishes_{};
  bool dead_ = false;
};

SimMachine::SimMachine(SimClock& clock, SimNetwork& network, std::string name)
    : clock_(clock),
      network_(network),
      name_(std::move(name)),
      id_(network.addMachine(name_)),
      bootOffset_(clock.upTo(1000h)) {}

SimMachine::~SimMachine() { crash(); }

Scheduler& SimMachine::addScheduler() {
  network_.powerOn(id_);
  return threads_.emplace_back(std::make_unique<Thread>(*this))->scheduler;
}

SimMachine::WorkerSpeed& SimMachine::speedOf(std::string_view workers) {
  const auto found = speeds_.find(workers);
  if (found != speeds_.end()) return found->second;
  return speeds_.emplace(workers, WorkerSpeed{.latency = clock_.upTo(4ms)}).first->second;
}

void SimMachine::stallAScheduler(Duration duration) {
  if (threads_.empty()) return;
  threads_[clock_.random().below(threads_.size())]->stalledUntil = clock_.now() + duration;
}

void SimMachine::crash(bool silently, const std::function<void()>& destroyProcess) {
  invariant(current.scheduler == nullptr || &current.scheduler->platform() != this,
            "a simulated node cannot be crashed by one of its own tasks");
  for (Pool* pool = pools_.front(); pool != nullptr; pool = pools_.after(*pool)) pool->kill();
  network_.crash(id_, silently);
  for (Pool* pool = pools_.front(); pool != nullptr; pool = pools_.after(*pool)) {
    pool->discardJobs();
  }
  if (destroyProcess) destroyProcess();
  for (const auto& thread : threads_) thread->scheduler.close();
  if (shared_) static_cast<Pool&>(*shared_).kill();  // a destructor may have made it
  shared_.reset();
  threads_.clear();
  paused_ = false;
  bootOffset_ = clock_.upTo(1000h);
}

std::vector<std::string> SimMachine::describeWaits() const {
  std::vector<std::string> lines;
  if (paused_) lines.emplace_back("the process is paused");
  for (const Pool* pool = pools_.front(); pool != nullptr; pool = pools_.after(*pool)) {
    pool->describeWait(lines);
  }
  for (const auto& thread : threads_) {
    std::ranges::move(thread->scheduler.describeWaits(), std::back_inserter(lines));
  }
  return lines;
}

Timestamp SimMachine::wallClock() {
  return std::chrono::floor<Timestamp::duration>(simulatedEpoch + clock_.now() + wallOffset_);
}

std::unique_ptr<Workers> SimMachine::makeWorkers(std::string_view name, unsigned threads) {
  return std::make_unique<Pool>(*this, name, threads);
}

Workers& SimMachine::sharedWorkers() {
  if (!shared_) shared_ = makeWorkers("offload", simulatedSharedThreads);
  return *shared_;
}

}  // namespace perdure::detail
