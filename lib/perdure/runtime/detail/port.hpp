// A queue with many producers and one consumer, which takes no lock and allocates nothing.
//
// Producers push onto a stack, linked through each job's own ListHook. The scheduler takes the
// whole stack with one exchange and reverses it, which restores the order of posting.
//
// Waking a thread costs a system call, so a producer does that only if `sleeping_` is set. The
// scheduler sets the flag and then looks for jobs; a producer pushes and then looks at the flag.
// All four steps are sequentially consistent, so at least one of the two sees the other.
#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "perdure/runtime/detail/job.hpp"

namespace perdure::detail {

/// How other threads reach a scheduler, without a lock. It may outlive the scheduler.
/// Jobs posted by one thread run in the order posted.
class Port {
 public:
  explicit Port(std::function<void()> wake) : wake_(std::move(wake)) {}

  /// `job` is in no list. If the scheduler has closed, the job is dropped on this thread.
  void post(Job& job);
  /// Moves the whole list with one atomic operation.
  void post(List<Job>& jobs);
  /// `work` is destroyed without being called if the scheduler has closed.
  void post(std::function<void()> work);

 private:
  friend class Scheduler;

  void push(ListHook<>* newest, ListHook<>* oldest);
  void takeAll(List<Job>& into);
  /// Until `awake`, a post wakes the driver. False if something is already waiting.
  bool maySleep();
  void awake() { sleeping_.store(false, std::memory_order_relaxed); }
  bool hasJobs() const;
  /// Drops what is waiting and everything posted later.
  void close();
  static void collect(ListHook<>* newest, List<Job>& into);

  std::function<void()> wake_;
  alignas(cacheLine) std::atomic<ListHook<>*> newest_ = nullptr;
  std::atomic<bool> sleeping_ = false;
  ListHook<> closed_;  // `newest_` points here once closed
};

}  // namespace perdure::detail
