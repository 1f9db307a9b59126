// Running a task for a thread that has no scheduler.
#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <utility>

#include "perdure/core/result.hpp"
#include "perdure/runtime/task.hpp"

#pragma GCC visibility push(default)

namespace perdure::detail {

Error errorOf(const std::exception_ptr& exception);
Error neverFinished();

/// Calls `callback` exactly once, even if the task that owns it is destroyed.
template <class T, class F>
class CallbackOnce {
 public:
  explicit CallbackOnce(F callback) : callback_(std::make_unique<F>(std::move(callback))) {}
  CallbackOnce(CallbackOnce&&) noexcept = default;
  ~CallbackOnce() { call(fail(neverFinished())); }

  void call(Result<T> result) {
    if (const auto callback = std::move(callback_)) (*callback)(std::move(result));
  }

 private:
  std::unique_ptr<F> callback_;
};

// The callback is the first parameter, so that the task is destroyed before it is.
template <class T, class F>
Task<void> runAndComplete(CallbackOnce<T, F> callback, Task<Result<T>> task) {
  std::optional<Result<T>> result;
  try {
    Task<Result<T>> running = std::move(task);
    result.emplace(co_await running);
  } catch (...) {
    result.emplace(fail(errorOf(std::current_exception())));
  }
  callback.call(std::move(*result));
}

/// Lets one thread wait for another, which may still be in `set` when the waiter destroys it.
class Latch {
 public:
  Latch();
  void set() const;
  void wait() const;

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace perdure::detail

#pragma GCC visibility pop
