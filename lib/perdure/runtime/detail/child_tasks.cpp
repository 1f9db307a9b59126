#include "perdure/runtime/detail/child_tasks.hpp"

#include <algorithm>
#include <memory>

#include "perdure/core/detail/invariant.hpp"
#include "perdure/runtime/detail/child_task.hpp"
#include "perdure/runtime/detail/overload_detector.hpp"
#include "perdure/runtime/detail/scheduler.hpp"

namespace perdure::detail {
namespace {

/// Fewer keep a burst in the cache, and more get it started sooner (`timers`, `latency`).
constexpr unsigned startsPerRound = 32;
/// A task that spawns round after round would outrun that pace for good. So a round also starts as
/// many as were spawned in both of the last two rounds, up to this many (`latency`).
constexpr unsigned mostForSteadySpawning = 1024;
/// Of tasks that wait, only one for each such time that the round took. More would outrun the
/// landing of writes, and the backlog would move on to the mailboxes, where it costs more
/// (`overload`).
constexpr Duration startOneEvery = std::chrono::microseconds(8);
/// Tasks that are shed take little time. So that they drain, a round starts this many more of them
/// than were spawned in it (`overload`).
constexpr unsigned lateStartsPerRound = 256;
/// Even a task that is shed passes through the backlog, and costs several times as much if it has
/// left the cache meanwhile (`overload`).
constexpr unsigned waitShare = 2048;

class VoidChild final : public ChildTask {
 public:
  VoidChild(ChildTasks& owner, Task<void> task) : ChildTask(owner), task_(std::move(task)) {
    start(TaskAccess::handle(task_));
  }

 private:
  void takeOutcome() override { task_.await_resume(); }

  Task<void> task_;
};

}  // namespace

struct StartPacer::Backlog : Pooled {
  explicit Backlog(const Scheduler& scheduler)
      : detector(scheduler.now(), scheduler.overloadAfter(), waitShare) {}

  List<Fiber> unstarted;
  std::size_t size = 0;
  Duration lastRound{};
  /// Only compared. It is gone by the next round, unless it had to wait.
  const Fiber* lastServed = nullptr;
  OverloadDetector detector;
};

StartPacer::StartPacer() = default;
StartPacer::~StartPacer() = default;

void StartPacer::pace(Fiber& fiber) {
  ++spawned_;
  if (round_.linked()) {
    const Scheduler& scheduler = Scheduler::here();
    if (backlog_ == nullptr) backlog_ = std::make_unique<Backlog>(scheduler);
    backlog_->detector.arrived(scheduler.now(), backlog_->size++);
    backlog_->unstarted.pushBack(fiber);
  } else if (spawned_ == startsPerRound) {
    Scheduler::here().schedule(round_);
  }
}

void StartPacer::nextRound() {
  Scheduler& scheduler = Scheduler::here();
  const bool drained = backlog_ == nullptr || backlog_->unstarted.empty();
  unsigned steady = std::min({spawned_, spawnedBefore_, mostForSteadySpawning});
  unsigned lateLeft = lateStartsPerRound + spawned_;
  spawnedBefore_ = drained ? 0 : spawned_;
  spawned_ = 0;
  if (drained) return;
  Backlog& backlog = *backlog_;
  const Duration round = scheduler.now() - std::exchange(backlog.lastRound, scheduler.now());
  const Fiber* waiting = static_cast<ChildTask*>(backlog.unstarted.front())->previous();
  if (waiting != nullptr && waiting == backlog.lastServed) {
    steady = static_cast<unsigned>(std::min<std::int64_t>(steady, round / startOneEvery));
  }
  for (unsigned left = startsPerRound + steady; left != 0 && !backlog.unstarted.empty();) {
    Fiber& fiber = *backlog.unstarted.popFront();
    --backlog.size;
    if (lateLeft != 0 && backlog.detector.sheds(scheduler.now(), backlog.size)) {
      fiber.markLate();
      --lateLeft;
    } else {
      backlog.detector.served();
      backlog.lastServed = &fiber;
      --left;
    }
    fiber.prefetchRoot();
    prefetch(backlog.unstarted.front(), sizeof(VoidChild));
    scheduler.schedule(fiber);
  }
  scheduler.schedule(round_);
}

// The task's frame goes last, because its parameters may be what keeps `owner_` alive.
void ChildTask::finished() {
  const std::unique_ptr<ChildTask> self(this);
  ListHook<ChildTasks>::unlink();
  try {
    takeOutcome();
  } catch (const Cancelled&) {
    owner_.cancel();
  } catch (...) {
    if (!owner_.exception_) owner_.exception_ = std::current_exception();
    owner_.cancel();
  }
  if (owner_.running_.empty()) owner_.joiners_.wakeAll();
}

ChildTasks::ChildTasks() = default;

ChildTasks::~ChildTasks() {
  while (ChildTask* child = running_.back()) {
    invariant(child != current.fiber, "a task destroyed the TaskGroup that runs it");
    child->ListHook<ChildTasks>::unlink();
    delete child;
  }
}

void ChildTasks::spawn(Task<void> task) { adopt(*new VoidChild(*this, std::move(task))); }

void ChildTasks::adopt(ChildTask& child) {
  running_.pushBack(child);
  if (cancelled_) child.cancel();
  pacer_.pace(child);
}

void ChildTasks::cancel() {
  if (std::exchange(cancelled_, true)) return;
  for (ChildTask* child = running_.front(); child != nullptr; child = running_.after(*child)) {
    child->cancel();
  }
}

Task<void> ChildTasks::join() {
  while (!running_.empty()) {
    if (current.fiber->cancelled()) {
      cancel();
      co_await joiners_.waitIgnoringCancellation("its cancelled child tasks");
    } else {
      co_await joiners_.wait("its child tasks");
    }
  }
  cancelled_ = false;
  if (exception_) std::rethrow_exception(std::exchange(exception_, nullptr));
}

}  // namespace perdure::detail
