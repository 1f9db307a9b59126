#pragma once

#include <coroutine>
#include <exception>
#include <type_traits>
#include <utility>

#include "perdure/actor/detail/body.hpp"
#include "perdure/runtime/task.hpp"

#pragma GCC visibility push(default)

namespace perdure::detail {

/// A task that has not started, with its type erased. Whoever takes it destroys the coroutine.
struct Invocation {
  std::coroutine_handle<> coroutine;
  /// Once it has ended: its answer, or its exception rethrown.
  Answer (*outcome)(std::coroutine_handle<> coroutine) = nullptr;
};

/// `Reply` tells a Task<Result<Reply>> from a Task<Reply>.
template <class Reply, class T>
Invocation invocationOf(Task<T> task) {
  const auto outcome = [](std::coroutine_handle<> coroutine) -> Answer {
    using Handle = std::coroutine_handle<typename Task<T>::promise_type>;
    auto& promise = Handle::from_address(coroutine.address()).promise();
    if (promise.exception) std::rethrow_exception(promise.exception);
    if constexpr (std::is_same_v<T, Result<Reply>>) {
      return Answer::of(std::move(*promise.value));
    } else {
      Answer answer;
      if constexpr (!std::is_void_v<T>) answer.value = makeBody<T>(std::move(*promise.value));
      return answer;
    }
  };
  return {TaskAccess::release(std::move(task)), outcome};
}

}  // namespace perdure::detail

#pragma GCC visibility pop
