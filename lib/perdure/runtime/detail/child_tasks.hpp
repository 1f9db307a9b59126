// What timeout, whenAll, whenAny and TaskGroup are made of.
#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <variant>

#include "perdure/runtime/detail/cancellation.hpp"
#include "perdure/runtime/detail/wait_list.hpp"
#include "perdure/runtime/task.hpp"

#pragma GCC visibility push(default)

namespace perdure::detail {

/// Spreads the starts of a burst of fibers over several rounds of the ready queue, in order. All at
/// once, they would go through each step together, out of the cache, and hold up every other job.
///
/// If tasks are spawned faster than the thread gets through them, this is where they queue. So it
/// is also where that overload is found, and only these tasks pay for it.
class StartPacer {
 public:
  StartPacer();
  ~StartPacer();

  /// `fiber` has just been queued to start. It may be taken off the ready queue for a later round.
  void pace(Fiber& fiber);

 private:
  struct Backlog;
  void nextRound();

  /// Made by the first burst.
  std::unique_ptr<Backlog> backlog_;
  /// Queued behind the fibers that have been started in this round.
  MemberJob<StartPacer, &StartPacer::nextRound> round_{*this};
  /// In this round, and in the one before.
  unsigned spawned_ = 0;
  unsigned spawnedBefore_ = 0;
};

class ChildTask;

/// Tasks that run side by side on one scheduler. An exception from one cancels them all.
class ChildTasks {
 public:
  ChildTasks();
  /// Destroys those that have not ended, newest first.
  ~ChildTasks();

  /// Queues `task` as a child of the running task. Children start in order.
  void spawn(Task<void> task);
  /// The same for one that has just been made, which it then owns.
  void adopt(ChildTask& child);
  /// Also cancels what is spawned before `join` next returns.
  void cancel();
  /// Waits for all, cancelling them if the caller is cancelled. Rethrows the first exception that
  /// was not `Cancelled`.
  Task<void> join();

 private:
  friend class ChildTask;

  StartPacer pacer_;
  List<ChildTask, ChildTasks> running_;
  WaitList joiners_;
  std::exception_ptr exception_;
  bool cancelled_ = false;
};

/// What stands for a task's value where `void` cannot.
template <class T>
using Stored = std::conditional_t<std::is_void_v<T>, std::monostate, T>;

/// The value of a task that has ended. Rethrows its exception.
template <class T>
Stored<T> valueOf(Task<T>& task) {
  if constexpr (std::is_void_v<T>) {
    task.await_resume();
    return {};
  } else {
    return task.await_resume();
  }
}

/// Leaves `slot` empty if the task throws or is cancelled.
template <class T>
Task<void> storeValue(Task<T> task, std::optional<Stored<T>>& slot) {
  const bool cancelled = co_await EndsCancelled<T>(task);
  if (!cancelled) slot.emplace(valueOf(task));
}

}  // namespace perdure::detail

#pragma GCC visibility pop
