// How the library makes and calls a user's actor class.
#pragma once

#include <array>
#include <concepts>
#include <functional>
#include <memory>
#include <span>
#include <utility>

#include "perdure/actor/actor.hpp"
#include "perdure/actor/detail/invocation.hpp"
#include "perdure/actor/detail/upgrade.hpp"

#pragma GCC visibility push(default)

namespace perdure::detail {

class Shard;
struct StateType;

struct Handler {
  const ValueType* message;
  /// `body` holds a `message`, and outlives the invocation.
  Invocation (*invoke)(ActorBase& actor, Body& body, Handling& handling);
};

/// How to make and call the actors of one call of `spawn` or `host`.
struct Kind {
  std::span<const Handler> handlers;
  std::function<std::unique_ptr<ActorBase>()> construct;
  /// Null unless the actor is persistent.
  const StateType* state = nullptr;
  /// The upgrades that the actor's class lists, and those of its State. Both apply to messages.
  UpgradeTable messageUpgrades;
  UpgradeTable eventUpgrades;
  /// Set if one of its types cannot be used. It lasts as long as the program.
  const Error* defect = nullptr;

  /// Null if there is none, as for the null type of an EncodedBody.
  const Handler* handlerOf(const ValueType* type) const {
    for (const Handler& handler : handlers) {
      if (handler.message == type) return &handler;
    }
    return nullptr;
  }

  /// Turns an EncodedBody into a value for which there is a handler. It applies upgrades. Invalid
  /// or Corrupt, naming the message, if it cannot. A body that holds a value already is given back.
  Result<BodyPtr> decode(BodyPtr encoded) const;

  /// As `checkTypes`, for its messages.
  Result<void> checkMessages() const;

 private:
  const Handler* handlerNamed(std::string_view name) const;
};

template <class T, class Reply>
concept RepliesWith = std::same_as<T, Task<Result<Reply>>> || std::same_as<T, Task<Reply>>;

template <class A, class M>
concept HandlesAtOnce = requires(A& actor, M message) {
  { actor.handle(std::move(message)) } -> RepliesWith<ReplyOf<M>>;
};

template <class A, class M>
concept HandlesLater = requires(A& actor, M message, Responder<ReplyOf<M>> responder) {
  { actor.handle(std::move(message), std::move(responder)) } -> std::same_as<Task<void>>;
};

template <class A, class M>
Invocation invokeHandler(ActorBase& base, Body& body, [[maybe_unused]] Handling& handling) {
  [[maybe_unused]] auto& actor = static_cast<A&>(base);
  if constexpr (HandlesAtOnce<A, M>) {
    return invocationOf<ReplyOf<M>>(actor.handle(std::move(valueOf<M>(body))));
  } else if constexpr (HandlesLater<A, M>) {
    return invocationOf<void>(
        actor.handle(std::move(valueOf<M>(body)), Responder<ReplyOf<M>>(handling)));
  } else {
    static_assert(sizeof(M) == 0, "perdure: a message has no handle(), or its reply type differs");
    return {};
  }
}

template <class A, class... M>
std::span<const Handler> handlersOf(Messages<M...>) {
  static_assert(distinctNames(Messages<M...>{}), "perdure: two messages have one stored name");
  static constexpr std::array<Handler, sizeof...(M)> handlers{
      Handler{&valueType<M>, invokeHandler<A, M>}...};
  return handlers;
}

template <class T>
inline constexpr bool isOneValue =
    !std::is_void_v<T> && !OptionalLike<T> && !RangeLike<T> && !TupleLike<T>;

template <class A, class... Old>
UpgradeTable messageUpgradesOf(Upgrades<Old...>) {
  static_assert((isOneValue<Upgraded<A, Old>> && ...),
                "perdure: an upgrade of a message returns a message, or a variant of messages");
  return upgradesOf<A>();
}

template <class A, class... Args>
Kind kindOf(Args... arguments) {
  constexpr bool constructible = std::is_constructible_v<A, const Args&...>;
  static_assert(constructible, "perdure: arguments are kept and copied at each restart");
  Kind kind;
  kind.handlers = handlersOf<A>(typename A::Protocol{});
  kind.messageUpgrades = messageUpgradesOf<A>(typename UpgradesOf<A>::Type{});
  if constexpr (constructible) {
    // Shared, because std::function cannot hold what can only be moved.
    kind.construct = [kept = std::make_shared<const std::tuple<Args...>>(std::move(arguments)...)] {
      return std::apply(
          [](const Args&... each) { return std::unique_ptr<ActorBase>(new A(each...)); }, *kept);
    };
  }
  return kind;
}

}  // namespace perdure::detail

#pragma GCC visibility pop
