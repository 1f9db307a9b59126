#include "perdure/testkit/detail/sim_host.hpp"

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

class SimHost::Thread final : public Activity {
 public:
  explicit Thread(SimHost& host)
      : scheduler(host, host.network_.makeDriver(host.id_)),
        host_(host),
        clock_(host.clock_),
        longestTick_(clock_.upTo(400us)) {
    static constexpr std::array<unsigned, 4> sizes{2, 8, 64, 256};
    mostJobsPerTick_ = sizes[clock_.random().below(sizes.size())];
    scheduler.keepCensus();
    clock_.addScheduler(*this);
  }

  Duration due() override {
    if (host_.paused_) return idle;
    if (woken_ == idle && scheduler.hasWork()) woken_ = clock_.now();
    const auto deadline = woken_ == idle ? scheduler.nextDeadline() : std::nullopt;
    if (woken_ == idle && !deadline) return idle;
    return std::max(deadline ? *deadline - host_.bootOffset_ : woken_, stalledUntil) + lateness_;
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
  SimHost& host_;
  SimClock& clock_;
  Duration longestTick_;
  unsigned mostJobsPerTick_;
  Duration woken_ = idle;
  Duration lateness_{1};
};

/// A job runs all at once, at the moment when a real one would finish.
class SimHost::Pool final : public Workers, public Activity, public ListHook<SimHost> {
 public:
  Pool(SimHost& host, std::string_view name, unsigned threads)
      : host_(host), name_(name), pace_(host.pace(name)), threads_(std::max(threads, 1U)) {
    host.pools_.pushBack(*this);
    host.clock_.addWorkers(*this);
  }
  ~Pool() override {
    while (!dead_ && !jobs_.empty()) run(0);
    discardJobs();
  }

  void post(std::function<void()> job) override {
    jobs_.push_back(std::move(job));
    if (jobs_.size() == 1) plan();
  }

  Duration due() override {
    if (jobs_.empty() || dead_ || pace_.held || host_.paused_) return idle;
    return finishes_ + pace_.slowness;
  }
  void step() override { run(host_.clock_.random().below(std::min(threads_, jobs_.size()))); }

  void kill() { dead_ = true; }
  void discardJobs() {
    while (!jobs_.empty()) std::exchange(jobs_, {});
  }
  void describeWait(std::vector<std::string>& lines) const {
    if (dead_ || !pace_.held || jobs_.empty()) return;
    lines.push_back(fmt::format("{} is held by the test, and has work", name_));
  }

 private:
  void plan() { finishes_ = host_.clock_.now() + host_.clock_.upTo(pace_.latency); }
  void run(std::size_t index) {
    const std::function<void()> job = std::move(jobs_[index]);
    jobs_.erase(jobs_.begin() + static_cast<std::ptrdiff_t>(index));
    plan();
    job();
  }

  SimHost& host_;
  std::string name_;
  Pace& pace_;
  std::size_t threads_;
  std::deque<std::function<void()>> jobs_;
  Duration finishes_{};
  bool dead_ = false;
};

SimHost::SimHost(SimClock& clock, SimNetwork& network, std::string name)
    : clock_(clock),
      network_(network),
      name_(std::move(name)),
      id_(network.addHost(name_)),
      bootOffset_(clock.upTo(1000h)) {}

SimHost::~SimHost() { crash(); }

Scheduler& SimHost::addScheduler() {
  network_.powerOn(id_);
  return threads_.emplace_back(std::make_unique<Thread>(*this))->scheduler;
}

SimHost::Pace& SimHost::pace(std::string_view workers) {
  const auto found = paces_.find(workers);
  if (found != paces_.end()) return found->second;
  return paces_.emplace(workers, Pace{.latency = clock_.upTo(4ms)}).first->second;
}

void SimHost::stallAScheduler(Duration duration) {
  if (threads_.empty()) return;
  threads_[clock_.random().below(threads_.size())]->stalledUntil = clock_.now() + duration;
}

void SimHost::crash(bool silently, const std::function<void()>& destroyProcess) {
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

std::vector<std::string> SimHost::describeWaits() const {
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

Timestamp SimHost::wallClock() {
  return std::chrono::floor<Timestamp::duration>(simulatedEpoch + clock_.now() + wallOffset_);
}

std::unique_ptr<Workers> SimHost::makeWorkers(std::string_view name, unsigned threads) {
  return std::make_unique<Pool>(*this, name, threads);
}

Workers& SimHost::sharedWorkers() {
  if (!shared_) shared_ = makeWorkers("offload", simulatedSharedThreads);
  return *shared_;
}

}  // namespace perdure::detail
