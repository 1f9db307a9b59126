// Refuses a function that has the name of one of an actor's virtual hooks and does not override it.
//
// Such a function hides the hook, and the library would go on calling the default. The check runs
// in a class derived from the actor's, so that it sees protected functions too. It has to let a
// private one pass, since nothing tells a private override, which is correct, from a private
// function with another signature.
#pragma once

#include <type_traits>
#include <utility>

#include "perdure/core/detail/declares.hpp"
#include "perdure/persistence/options.hpp"
#include "perdure/persistence/unconfirmed.hpp"
#include "perdure/runtime/task.hpp"

#pragma GCC visibility push(default)

namespace perdure::detail {

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and types
/// A template may have the right type, but never overrides. The last trial call finds overloads,
/// which have no one address.
#define PERDURE_CHECK_OVERRIDE(Returned, hook, parameters, ...)                              \
  if constexpr (                                                                             \
      !requires { static_cast<Returned(Self::*) parameters>(&Self::hook); } ||               \
      requires(Self& actor) { actor.template hook<>(__VA_ARGS__); }) {                       \
    constexpr bool isData = requires { requires AddressOfData<decltype(&Self::hook)>; };     \
    constexpr bool isVisible =                                                               \
        requires { &Self::hook; } || requires(Self& actor) { actor.hook(__VA_ARGS__); };     \
    static_assert(isData || !isVisible, "perdure: declare `" #Returned " " #hook #parameters \
                                        " override`, or give this function another name");   \
  }
// NOLINTEND(bugprone-macro-parentheses)

template <class A>
struct Overrides : BaseIfDerivable<A> {
  template <bool Persistent, class Self = std::conditional_t<Derivable<A>, Overrides, A>>
  static constexpr void perdureCheck() {
    PERDURE_CHECK_OVERRIDE(Task<Result<void>>, onStart, (), )
    PERDURE_CHECK_OVERRIDE(Task<void>, onStop, (), )
    if constexpr (Persistent) {
      PERDURE_CHECK_OVERRIDE(PersistenceOptions, options, () const, )
      PERDURE_CHECK_OVERRIDE(Task<Result<void>>, onUnconfirmed, (Unconfirmed),
                             std::declval<Unconfirmed>())
      PERDURE_CHECK_OVERRIDE(Task<Result<void>>, onRejected, (Unconfirmed),
                             std::declval<Unconfirmed>())
      PERDURE_CHECK_OVERRIDE(Task<Result<void>>, onHeld, (Unconfirmed), std::declval<Unconfirmed>())
    }
  }
};

#undef PERDURE_CHECK_OVERRIDE

}  // namespace perdure::detail

#pragma GCC visibility pop
