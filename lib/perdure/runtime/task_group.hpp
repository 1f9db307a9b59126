#pragma once

#include <optional>
#include <utility>

#include "perdure/core/result.hpp"
#include "perdure/runtime/detail/child_tasks.hpp"
#include "perdure/runtime/task.hpp"
#include "perdure/runtime/task_of.hpp"

#pragma GCC visibility push(default)

namespace perdure {

/// Tasks that run side by side on one scheduler. The first error or exception cancels the others.
/// A task that has ended takes no memory, so a server can spawn one per connection for ever.
class TaskGroup {
 public:
  TaskGroup();
  TaskGroup(const TaskGroup&) = delete;
  TaskGroup& operator=(const TaskGroup&) = delete;
  /// Destroys unfinished tasks where they stand: their destructors run, their code does not.
  /// So declare a group after whatever its tasks refer to.
  ~TaskGroup();

  /// Starts `task` once the caller waits, after those spawned before it. It is cancelled if the
  /// calling task is. Inside an actor, its output passes that actor's gate.
  void spawn(Task<Result<void>> task);
  /// The same for the task that `callable` returns. The callable is kept until that has ended.
  template <detail::MakesTaskOf<Result<void>> F>
  void spawn(F&& callable) {
    spawn(detail::keepAndRun(std::forward<F>(callable)));
  }
  /// Cancels every task, and those spawned before `join` next returns. Ending with `Cancelled`
  /// after this call is not an error.
  void cancel();
  /// Waits for every task, then gives the first error or rethrows the first exception. Cancelling
  /// the caller cancels the tasks, and still waits. Afterwards the group is as new.
  Task<Result<void>> join();

 private:
  class Member;
  void ended(Result<void> outcome);

  std::optional<Error> error_;
  bool cancelRequested_ = false;
  detail::ChildTasks children_;
};

}  // namespace perdure

#pragma GCC visibility pop
