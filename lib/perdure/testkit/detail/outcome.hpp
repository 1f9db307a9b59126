#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <utility>

#include "perdure/core/result.hpp"
#include "perdure/runtime/task.hpp"

#pragma GCC visibility push(default)

namespace perdure::detail {

/// How a task of a simulation ended. Shared, since the task may outlive the wait for it.
template <class T>
class Outcome {
 public:
  static Task<void> record(Task<Result<T>> task, std::shared_ptr<Outcome> outcome) {
    try {
      Result<T> result = co_await task;
      outcome->result_.emplace(std::move(result));
    } catch (...) {
      outcome->exception_ = std::current_exception();
    }
  }

  bool ready() const { return result_ || exception_; }

  /// The task's result or exception, unless `waited` says why it has none.
  Result<T> take(Result<void> waited) {
    if (!waited) return fail(std::move(waited).error());
    if (exception_) std::rethrow_exception(exception_);
    return std::move(*result_);
  }

 private:
  std::optional<Result<T>> result_;
  std::exception_ptr exception_;
};

}  // namespace perdure::detail

#pragma GCC visibility pop
