#pragma once

#include <concepts>
#include <type_traits>
#include <utility>

#include "perdure/core/result.hpp"
#include "perdure/runtime/moved.hpp"
#include "perdure/runtime/task.hpp"

#pragma GCC visibility push(default)

namespace perdure {
namespace detail {

template <class T>
inline constexpr bool givesResult = false;
template <class T>
inline constexpr bool givesResult<Task<Result<T>>> = true;

/// What a kept copy of the callable `F` returns.
template <class F>
using TaskFrom = std::invoke_result_t<std::decay_t<Unwrapped<F>>&>;

/// A callable that takes nothing and returns a Task.
template <class F>
concept MakesTask = isTask<TaskFrom<F>>;
template <class F>
concept MakesResultTask = givesResult<TaskFrom<F>>;
template <class F, class T>
concept MakesTaskOf = std::same_as<TaskFrom<F>, Task<T>>;

/// `callable` is a parameter, so it lies in this frame and outlives the task that it makes.
template <class F>
TaskFrom<F> runCallable(F callable) {
  TaskFrom<F> task = callKept(callable);
  co_return co_await task;
}

/// `taskOf` for the calls that are not awaited, and so need no guard against g++ 12.
template <class F>
TaskFrom<F> keepAndRun(F&& callable) {
  return runCallable<std::decay_t<Unwrapped<F>>>(unwrap(std::forward<F>(callable)));
}

}  // namespace detail

/// A task that owns `callable`, calls it when it starts, and gives the outcome of the task that
/// the call returns. The callable's captures last until the task is destroyed.
template <detail::MakesTask F>
detail::TaskFrom<F> taskOf(F&& callable) {
  detail::guardKept<F>();
  return detail::keepAndRun(std::forward<F>(callable));
}

}  // namespace perdure

#pragma GCC visibility pop
