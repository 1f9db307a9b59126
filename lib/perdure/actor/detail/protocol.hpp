// Compile-time checks of messages against protocols.
#pragma once

#include <array>
#include <string_view>
#include <type_traits>
#include <utility>

#include "perdure/core/record.hpp"

#pragma GCC visibility push(default)

namespace perdure {
namespace detail {

template <class P>
struct ProtocolOf {
  using Type = typename P::Protocol;
};
template <class... M>
struct ProtocolOf<Messages<M...>> {
  using Type = Messages<M...>;
};
template <class P>
using Protocol = typename ProtocolOf<P>::Type;

template <class P, class... M>
constexpr bool covers(Messages<M...>) {
  return (in<M>(Protocol<P>{}) && ...);
}

template <class M>
struct Replies {
  using Type = void;
};
template <class M>
  requires requires { typename M::Reply; }
struct Replies<M> {
  using Type = typename M::Reply;
};

template <class T, class... A>
concept BuildsFrom = requires { T{std::declval<A>()...}; };

/// Whether the call is sound, so that the caller can spare the user a second error.
template <class P, class M, class... A>
constexpr bool checkMessage() {
  guard<A...>();
  constexpr bool listed = in<Picked<M, A...>>(Protocol<P>{});
  constexpr bool builds = std::is_same_v<M, Deduce> || BuildsFrom<Picked<M, A...>, A...>;
  static_assert(listed, "perdure: this actor has no such message");
  static_assert(!listed || builds, "perdure: wrong fields for this message");
  return listed && builds;
}

template <class T>
constexpr std::string_view storedName() {
  if constexpr (Named<T>) return T::perdureName();
  return {};
}

template <template <class...> class List, class... T>
constexpr bool distinctNames(List<T...>) {
  const std::array<std::string_view, sizeof...(T)> names{storedName<T>()...};
  for (std::size_t i = 0; i < names.size(); ++i) {
    for (std::size_t j = 0; j < i; ++j) {
      if (!names[i].empty() && names[i] == names[j]) return false;
    }
  }
  return true;
}

}  // namespace detail

/// `M::Reply`, or void if there is none.
template <class M>
using ReplyOf = typename detail::Replies<M>::Type;

}  // namespace perdure

#pragma GCC visibility pop
