// A fiber is one chain of coroutines awaiting each other: the unit of scheduling and cancellation.
//
// A fiber is in one of four states:
//
//     ready     `next_` is the coroutine to resume, and the fiber is queued as a Job
//     running   it is `current.fiber`, or has called `startNow` or `wakeNow` for the one that is
//     parked    `wait_` is the one Wait that it is suspended in; waking that makes it ready
//     finished  its root coroutine has returned
//
// Cancelling is not a state but a flag that stays set. It asks the present Wait to end early, and
// later ones check the flag before they park.
//
// Destroying a suspended chain is always safe, because each awaiter's destructor withdraws it from
// whatever it waits for. Simulated crashes, shutdown and ~TaskGroup rely on that.
#pragma once

#include <coroutine>
#include <cstdint>
#include <string>
#include <utility>

#include "perdure/core/detail/invariant.hpp"
#include "perdure/core/detail/prefetch.hpp"
#include "perdure/core/time.hpp"
#include "perdure/runtime/detail/job.hpp"

#pragma GCC visibility push(default)

namespace perdure {
template <class T>
class Task;
}  // namespace perdure

namespace perdure::detail {

class ChildFiber;
class Fiber;
class Scheduler;
class Wait;

struct AllFibers;

/// How much of a coroutine's frame is prefetched. Too little leaves cache misses, and too much
/// loads memory that the coroutine does not touch (`persist-many`).
inline constexpr std::size_t usualFrameSize = 256;

/// What this thread is running. Any member may be null.
struct Current {
  Scheduler* scheduler;
  Fiber* fiber;
  /// The scheduler's list of its fibers, if it keeps one.
  List<Fiber, AllFibers>* census;
};
[[gnu::tls_model("initial-exec")]] extern constinit thread_local Current current;

/// On whose behalf a fiber runs. Fibers started by a task inherit it, which is how an actor's
/// output gate covers its child tasks. Counted, and confined to one scheduler.
class Scope {
 public:
  void retain() { ++references_; }
  void release() {
    invariant(references_ != 0, "a scope is released no more often than it was retained");
    if (--references_ == 0) unused();
  }
  bool isShared() const { return references_ > 1; }
  virtual std::string describe() const = 0;
  /// These two are for catch_up.hpp.
  virtual Task<void> catchUp();
  bool ahead = false;

 protected:
  ~Scope() = default;
  virtual void unused() = 0;

 private:
  std::uint32_t references_ = 0;
};

/// A derived class owns the root Task, as a member so that it is destroyed first.
class Fiber : public Job, public ListHook<AllFibers> {
 public:
  /// Belongs to the current scheduler. `scope` may be null.
  explicit Fiber(Scope* scope) : scheduler_(current.scheduler), scope_(scope) {
    invariant(scheduler_ != nullptr, "this call needs a scheduler's thread");
    if (scope_ != nullptr) scope_->retain();
    if (current.census != nullptr) current.census->pushBack(*this);
  }
  ~Fiber() override {
    if (scope_ != nullptr) scope_->release();
  }

  /// Queues the root coroutine.
  void start(std::coroutine_handle<> root);
  /// Runs the root coroutine at once, up to its first wait. `finished` may be called meanwhile.
  /// Defined in scheduler.hpp.
  inline void startNow(std::coroutine_handle<> root);

  /// Interrupts the present wait and every later one that can be, here and in its children. The
  /// task still has to return.
  void cancel();
  bool cancelled() const { return cancelled_; }
  Scope* scope() const { return scope_; }
  /// Null unless it is parked.
  const Wait* waitingFor() const { return wait_; }

  /// A *stretch* is a run in which the fiber is not preempted: it keeps the thread until it next
  /// waits, however many awaits that takes. `mark` names the stretch, and 0 ends it.
  void beginStretch(std::uint64_t mark) { stretch_ = mark; }
  /// The mark of `beginStretch`, or 0 if the fiber has waited since.
  std::uint64_t stretch() const { return stretch_; }

  /// It starts too late to be worth its work. An ask that it or a child makes before its first wait
  /// is shed.
  void markLate() { late_ = true; }
  bool takeLateMark() { return std::exchange(late_, false); }

  /// Starts loading the frame of the root coroutine.
  void prefetchRoot() const { prefetch(root_.address(), usualFrameSize); }

  /// Resumes `next` once the running coroutine has suspended. A loop does that, not symmetric
  /// transfer, which is not a tail call in debug and sanitizer builds.
  void transferTo(std::coroutine_handle<> next) { next_ = next; }

 protected:
  /// The root coroutine has returned. May destroy the fiber.
  virtual void finished() = 0;

 private:
  friend class ChildFiber;
  friend class Wait;
  /// A chain of awaits that never waits goes to the back of the queue after this many, unless
  /// it is in a stretch. More saves trips through the queue, but holds up the other jobs for longer
  /// (`persist-async`).
  static constexpr int transfersPerRun = 512;

  void run() final;
  inline void proceed();

  Scheduler* scheduler_;
  Scope* scope_;
  std::coroutine_handle<> root_;
  std::coroutine_handle<> next_;
  Wait* wait_ = nullptr;
  List<ChildFiber, ChildFiber> children_;
  std::uint64_t stretch_ = 0;
  bool cancelled_ = false;
  bool late_ = false;
};

/// A fiber with the scope of the running one, and cancelled with it. Either may end first.
class ChildFiber : public Fiber, public ListHook<ChildFiber> {
 public:
  ChildFiber();
};

/// The scope of the running task, if any.
inline Scope* currentScope() { return current.fiber != nullptr ? current.fiber->scope() : nullptr; }

/// The base of every awaiter that suspends. Used on the fiber's own scheduler only.
class Wait {
 public:
  Wait() = default;
  Wait(const Wait&) = delete;
  Wait& operator=(const Wait&) = delete;

  /// What is waited for, to complete "waits for ..." in the report of a stuck simulation.
  virtual std::string describe() const = 0;

  bool parked() const { return fiber_ != nullptr; }
  /// Starts loading the parked fiber and its innermost frame.
  void prefetchTask() const {
    prefetch(fiber_, sizeof(Fiber));
    prefetch(coroutine_.address(), usualFrameSize);
  }
  /// Queues the fiber, if it is parked.
  void wake();
  /// Runs the fiber, which must be parked, before returning. The awaiter may be gone by then.
  void wakeNow();

 protected:
  ~Wait() {
    if (parked()) fiber_->wait_ = nullptr;
  }

  /// Call from `await_suspend`. A wait that can be interrupted checks `cancelled` first.
  void park(std::coroutine_handle<> coroutine) {
    invariant(!parked() && current.fiber->wait_ == nullptr,
              "a fiber parks in one wait at a time, and a wait holds one fiber");
    fiber_ = current.fiber;
    fiber_->wait_ = this;
    fiber_->late_ = false;
    coroutine_ = coroutine;
  }
  /// The fiber was cancelled while parked. The default keeps waiting.
  virtual void interrupt() {}

 private:
  friend class Fiber;
  Fiber& unpark();

  Fiber* fiber_ = nullptr;
  std::coroutine_handle<> coroutine_;
};

}  // namespace perdure::detail

#pragma GCC visibility pop
