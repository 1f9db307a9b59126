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
  alignas(64) std::atomic<ListHook<>*> newest_ = nullptr;
  std::atomic<bool> sleeping_ = false;
  ListHook<> closed_;  // `newest_` points here once closed
};

}  // namespace perdure::detail
