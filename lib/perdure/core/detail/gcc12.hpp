// Inside a co_await expression, g++ 12 destroys the members of a temporary aggregate twice, and
// likewise the captures of a temporary lambda. No signature prevents that, so the library's calls
// refuse such arguments at compile time. They cannot tell a temporary from `std::move(named)`.
#pragma once

#include <type_traits>

#include "perdure/core/detail/closure.hpp"

// A note rather than a warning: it reaches every way to build, and -Werror lets it pass.
#if !defined(__clang__) && __GNUC__ < 13 && !defined(PERDURE_ACCEPT_GCC12)
// clang-format off
#pragma message "perdure: g++ 12 frees a temporary aggregate or lambda twice in 'co_await f(Job{id, name})', and Perdure can refuse that only in its own calls. Use g++ 13 or clang, or name such temporaries (see 'g++ 12' in docs/runtime.md) and define PERDURE_ACCEPT_GCC12 to drop this note."
// clang-format on
#endif

#pragma GCC visibility push(default)

namespace perdure::detail {

#if !defined(__clang__) && __GNUC__ < 13
/// `A` is as deduced by `A&&`, so lvalues pass.
template <class A>
concept DestroyedTwice =
    !std::is_trivially_destructible_v<A> && (std::is_aggregate_v<A> || Closure<A>);
#else
template <class A>
concept DestroyedTwice = false;
#endif

/// For the calls that build a message or an event from their arguments.
template <class... A>
constexpr void guard() {
  static_assert(!((DestroyedTwice<A> && !Closure<A>) || ...),
                "perdure: g++ 12 destroys this temporary twice; write f<T>(fields...) or "
                "event<T>(fields...)");
  static_assert(!((DestroyedTwice<A> && Closure<A>) || ...),
                "perdure: g++ 12 destroys this closure twice; name it, or capture by reference");
}

/// For the calls that keep their argument, and accept `moved(x)`.
template <class A>
constexpr void guardKept() {
  static_assert(!DestroyedTwice<A> || Closure<A>,
                "perdure: g++ 12 destroys this temporary twice; name it, and pass x or moved(x)");
  static_assert(!DestroyedTwice<A> || !Closure<A>,
                "perdure: g++ 12 destroys this closure twice; name it, and pass f or moved(f)");
}

}  // namespace perdure::detail

#pragma GCC visibility pop
