// Counts an aggregate's members, by asking which lists of initialisers it accepts.
//
// A member that PERDURE_RECORD leaves out would silently not be stored, and C++20 cannot list a
// type's members. But `T{a, b, c}` compiles only if T has at least three. So this file tries lists
// of AnyMember, which converts to anything. To learn what is at one position, it puts a value there
// that refuses to become a Transient, or a base, and sees whether the list still compiles.
#pragma once

#include <cstddef>
#include <type_traits>
#include <utility>

#include "perdure/core/detail/hidden_members.hpp"
#include "perdure/core/fields.hpp"

#pragma GCC visibility push(default)

namespace perdure::detail {

template <class T>
constexpr std::size_t storedMembers();

// `const&&` loses to a member's forwarding constructor and beats its `const U&` one: neither ties.
// Never called, but a constexpr constructor such as std::optional's needs a definition.
struct AnyMember {
  template <class U>
  operator U() const&& {
    __builtin_unreachable();
  }
};

// Refuses by a private conversion. With none at all, or on clang with a deleted one, brace elision
// would try the member's members.
template <class Rule>
struct AnyMemberBut {
  template <class U>
    requires(!Rule::template refuses<U>())
  operator U() const&& {
    __builtin_unreachable();
  }

 private:
  template <class U>
    requires(Rule::template refuses<U>())
  operator U() const&& {
    __builtin_unreachable();
  }
};

template <class T>
inline constexpr bool isTransient = false;
template <class T>
inline constexpr bool isTransient<Transient<T>> = true;

struct Transients {
  template <class U>
  static constexpr bool refuses() {
    return isTransient<U>;
  }
};

/// The bases of T that have at least `Least` members to store.
template <class T, std::size_t Least>
struct BasesOf {
  template <class U>
  static constexpr bool refuses() {
    if constexpr (std::is_base_of_v<U, T> && !std::is_same_v<U, T>) {
      return storedMembers<U>() >= Least;
    } else {
      return false;
    }
  }
};

template <class T, std::size_t At, class Candidate, std::size_t... I>
constexpr bool accepts(std::index_sequence<I...>) {
  return requires { T{std::conditional_t<I == At, Candidate, AnyMember>{}...}; };
}

template <class T, std::size_t Count>
inline constexpr bool takes = accepts<T, 0, AnyMember>(std::make_index_sequence<Count>{});

template <class T, std::size_t Count, std::size_t At, class Rule>
inline constexpr bool matchesAt =
    !accepts<T, At, AnyMemberBut<Rule>>(std::make_index_sequence<Count>{});

/// Bases and members. A short list may be refused too, if it omits a member that has no default.
template <class T, std::size_t Count = 0>
constexpr std::size_t elementCount() {
  if constexpr (takes<T, Count> && !takes<T, Count + 1>) {
    return Count;
  } else if constexpr (Count == 200) {
    return 0;
  } else {
    return elementCount<T, Count + 1>();
  }
}

template <class T, std::size_t Count, std::size_t At, std::size_t Least = 0>
constexpr std::size_t storedMembersAt() {
  if constexpr (matchesAt<T, Count, At, BasesOf<T, Least>>) {
    return storedMembersAt<T, Count, At, Least + 1>();
  } else if constexpr (Least > 0) {
    return Least - 1;
  } else {
    return matchesAt<T, Count, At, Transients> ? 0 : 1;
  }
}

/// The members of T and of its bases that are not Transient.
template <class T>
constexpr std::size_t storedMembers() {
  if constexpr (std::is_aggregate_v<T>) {
    return []<std::size_t... I>(std::index_sequence<I...>) {
      return (std::size_t{0} + ... + storedMembersAt<T, sizeof...(I), I>());
    }(std::make_index_sequence<elementCount<T>()>{});
  } else {
    return hiddenMembers<T>();
  }
}

}  // namespace perdure::detail

#pragma GCC visibility pop
