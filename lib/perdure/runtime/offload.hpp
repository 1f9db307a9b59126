#pragma once

#include <functional>
#include <optional>
#include <type_traits>
#include <utility>

#include "perdure/runtime/moved.hpp"
#include "perdure/runtime/task.hpp"

#pragma GCC visibility push(default)

namespace perdure {
namespace detail {

/// `work` is not running once this task has ended or been destroyed.
Task<void> runOffloaded(std::function<void()> work);

template <class T, class F>
Task<T> offloadOwned(F work) {
  if constexpr (std::is_void_v<T>) {
    Task<void> call = runOffloaded(std::ref(work));
    co_await call;
  } else {
    std::optional<T> value;
    Task<void> call = runOffloaded([&] { value.emplace(work()); });
    co_await call;
    co_return std::move(*value);
  }
}

}  // namespace detail

/// Calls `work`, which may block, on a worker thread, and gives its value or rethrows its
/// exception. A named `work` is copied, or borrowed if it cannot be.
///
/// Throws `Cancelled` if the task is cancelled before `work` begins; after that it waits. Even
/// destroying the task waits, blocking its thread, so `work` may refer to the task's variables.
template <class F>
Task<std::invoke_result_t<detail::Unwrapped<F>&>> offload(F&& work) {
  detail::guardKept<F>();
  using Work = detail::Unwrapped<F>;
  using T = std::invoke_result_t<Work&>;
  if constexpr (std::is_constructible_v<std::decay_t<Work>, Work>) {
    return detail::offloadOwned<T>(detail::unwrap(std::forward<F>(work)));
  } else {
    return detail::offloadOwned<T>(std::ref(work));
  }
}

}  // namespace perdure

#pragma GCC visibility pop
