#pragma once

#include <optional>
#include <utility>

#include "perdure/core/result.hpp"
#include "perdure/core/time.hpp"
#include "perdure/runtime/detail/child_tasks.hpp"
#include "perdure/runtime/task.hpp"
#include "perdure/runtime/task_of.hpp"

#pragma GCC visibility push(default)

namespace perdure {
namespace detail {

/// Runs `task` to its end, cancelling it after `limit`. Gives whether the limit cancelled it.
Task<bool> runWithin(Duration limit, Task<void> task);
tl::unexpected<Error> timedOutOrCancelled(Duration limit, bool expired);

}  // namespace detail

/// Cancels `task` once `limit` has passed, waits for it to end, and then fails with `TimedOut`.
/// If the task reaches an outcome of its own all the same, that is returned, so no value is lost.
template <class T>
Task<Result<T>> timeout(Duration limit, Task<Result<T>> task) {
  std::optional<Result<T>> outcome;
  const bool expired =
      co_await detail::runWithin(limit, detail::storeValue(std::move(task), outcome));
  if (!outcome || (expired && !*outcome && outcome->error().code == ErrorCode::Cancelled)) {
    co_return detail::timedOutOrCancelled(limit, expired);
  }
  co_return std::move(*outcome);
}

/// The same for a task that has no Result of its own.
template <class T>
  requires(!detail::givesResult<Task<T>>)
Task<Result<T>> timeout(Duration limit, Task<T> task) {
  std::optional<detail::Stored<T>> value;
  const bool expired =
      co_await detail::runWithin(limit, detail::storeValue(std::move(task), value));
  if (!value) co_return detail::timedOutOrCancelled(limit, expired);
  if constexpr (std::is_void_v<T>) {
    co_return {};
  } else {
    co_return std::move(*value);
  }
}

/// The same for the task that `callable` returns. The callable is kept until that has ended.
template <detail::MakesTask F>
auto timeout(Duration limit, F&& callable) {
  return timeout(limit, taskOf(std::forward<F>(callable)));
}

}  // namespace perdure

#pragma GCC visibility pop
