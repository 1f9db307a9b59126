// Awaiting several tasks at once. They run on the caller's thread and are cancelled with it, and
// every one has ended by the time the call returns.
#pragma once

#include <cstddef>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "perdure/runtime/detail/child_tasks.hpp"
#include "perdure/runtime/task.hpp"

#pragma GCC visibility push(default)

namespace perdure {
namespace detail {

template <class T>
using AllValues = std::conditional_t<std::is_void_v<T>, void, std::vector<Stored<T>>>;

template <std::size_t Index, class T, class Variant>
Task<void> compete(Task<T> task, std::optional<Variant>& winner, ChildTasks& rivals) {
  const bool cancelled = co_await EndsCancelled<T>(task);
  if (cancelled) co_return;
  Stored<T> value = valueOf(task);
  if (!winner) winner.emplace(std::in_place_index<Index>, std::move(value));
  rivals.cancel();
}

template <std::size_t... Index, class... T>
Task<std::variant<Stored<T>...>> race(std::index_sequence<Index...> /*indices*/, Task<T>... tasks) {
  std::optional<std::variant<Stored<T>...>> winner;
  ChildTasks rivals;
  (rivals.spawn(compete<Index>(std::move(tasks), winner, rivals)), ...);
  co_await rivals.join();
  if (!winner) throw Cancelled();
  co_return std::move(*winner);
}

}  // namespace detail

/// Gives a vector of the tasks' values in the order of `tasks`, or nothing for `Task<void>`.
/// An error in a Result is a value like any other. An exception cancels the rest and is rethrown.
template <class T>
Task<detail::AllValues<T>> whenAll(std::vector<Task<T>> tasks) {
  for (const Task<T>& task : tasks) detail::requireOwnCaptures(task, "whenAll");
  std::vector<std::optional<detail::Stored<T>>> slots(tasks.size());
  detail::ChildTasks children;
  for (std::size_t index = 0; index < tasks.size(); ++index) {
    children.spawn(detail::storeValue(std::move(tasks[index]), slots[index]));
  }
  co_await children.join();
  for (const auto& slot : slots) {
    if (!slot) throw Cancelled();
  }
  if constexpr (!std::is_void_v<T>) {
    std::vector<T> values;
    values.reserve(slots.size());
    for (auto& slot : slots) values.push_back(std::move(*slot));
    co_return values;
  }
}

/// Gives the value of the task that ends first, at that task's index; `std::monostate` stands for
/// `void`. The others are cancelled and their values dropped. An exception from any is rethrown.
template <class... T>
Task<std::variant<detail::Stored<T>...>> whenAny(Task<T>... tasks) {
  static_assert(sizeof...(T) > 0, "perdure: whenAny needs at least one task");
  return detail::race(std::index_sequence_for<T...>(), std::move(tasks)...);
}

}  // namespace perdure

#pragma GCC visibility pop
