// Passing `Cancelled` between the library's own tasks without throwing it. A throw takes
// microseconds, and losing a race against a timer is routine.
#pragma once

#include <coroutine>
#include <exception>

#include "perdure/runtime/task.hpp"

#pragma GCC visibility push(default)

namespace perdure::detail {

/// One shared `Cancelled`, which can be recognised by comparing pointers.
inline const std::exception_ptr& cancellation() {
  static const std::exception_ptr shared = std::make_exception_ptr(Cancelled());
  return shared;
}

/// Awaited last in a `Task<void>`: if the task was cancelled, it ends as if it had thrown.
struct ReportCancellation {
  bool await_ready() const { return !current.fiber->cancelled(); }
  bool await_suspend(std::coroutine_handle<Task<void>::promise_type> self) const {
    self.promise().exception = cancellation();
    return false;
  }
  void await_resume() const {}
};

/// Runs a task and gives whether it ended with `cancellation()`. If not, the task's own
/// `await_resume` has its outcome.
template <class T>
class EndsCancelled {
 public:
  explicit EndsCancelled(Task<T>& task) : task_(task) {}

  bool await_ready() const { return false; }
  void await_suspend(std::coroutine_handle<> awaiting) const { task_.await_suspend(awaiting); }
  bool await_resume() const {
    return TaskAccess::handle(task_).promise().exception == cancellation();
  }

 private:
  Task<T>& task_;
};

}  // namespace perdure::detail

#pragma GCC visibility pop
