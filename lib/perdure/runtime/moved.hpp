#pragma once

#include <memory>
#include <type_traits>
#include <utility>

#include "perdure/core/detail/gcc12.hpp"

#pragma GCC visibility push(default)

namespace perdure {
namespace detail {

template <class T>
struct Moved {
  T* named;
};

/// The argument of an awaitable call that keeps it: forwarded, or moved from inside `moved`.
template <class A>
constexpr A&& unwrap(A&& argument) {
  return std::forward<A>(argument);
}
template <class T>
constexpr T&& unwrap(Moved<T> argument) {
  return std::move(*argument.named);
}

template <class A>
using Unwrapped = decltype(unwrap(std::declval<A>()));

}  // namespace detail

/// `std::move` for an argument of `Channel::send`, `timeout`, `taskOf` or `offload`. On g++ 12 they
/// refuse an aggregate or a lambda that may be a temporary, and this shows that it is none.
template <class T>
constexpr detail::Moved<T> moved(T& named) {
  return {std::addressof(named)};
}
template <class T>
void moved(const T&& temporary) = delete;

}  // namespace perdure

#pragma GCC visibility pop
