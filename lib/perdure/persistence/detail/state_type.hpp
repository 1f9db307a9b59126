// How the library applies, replays and saves a user's state.
#pragma once

#include <array>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <variant>
#include <vector>

#include "perdure/actor/actor.hpp"
#include "perdure/persistence/options.hpp"
#include "perdure/persistence/unconfirmed.hpp"

namespace perdure {

/// Old events and snapshots that a State can still read, each through a `static upgrade(Old)`.
template <class... Old>
struct Upgrades {};

namespace detail {

/// Turns stored bytes into a change of the state. It throws what the user's code throws.
struct Reader {
  const Schema& (*schema)();
  /// The records have one description. It counts in `done` those that have taken effect.
  Result<void> (*read)(void* state, std::span<const std::string_view> records, std::uint64_t& done);
  bool ofSnapshot;
};

struct EventType {
  const ValueType* value;
  void (*apply)(void* state, const void* event);
  /// Null if it has none.
  std::vector<std::string> (*tags)(const void* event);
};

struct StateType {
  std::span<const EventType> events;
  /// Those of the present types come before the upgrades.
  std::span<const Reader> readers;
  /// Null if the state is not a record.
  const ValueType* snapshot;

  void* (*stateOf)(ActorBase& actor);
  PersistenceOptions (*options)(const ActorBase& actor);
  Task<Result<void>> (*notify)(ActorBase& actor, Unconfirmed delivery, bool rejected);
};

template <class State, class E>
concept Applies = requires(State& state, const E& event) { state.apply(event); };

template <class State, class E>
constexpr EventType describeEvent() {
  checkRecord<E>();
  static_assert(Applies<State, E>, "perdure: the state has no apply() for one of its Events");
  EventType type{&valueType<E>, nullptr, nullptr};
  if constexpr (Applies<State, E>) {
    type.apply = [](void* state, const void* event) {
      static_cast<State*>(state)->apply(*static_cast<const E*>(event));
    };
  }
  if constexpr (requires(const E& event) { event.tags(); }) {
    type.tags = [](const void* event) -> std::vector<std::string> {
      return static_cast<const E*>(event)->tags();
    };
  }
  return type;
}

template <class State, class E>
inline constexpr EventType eventType = describeEvent<State, E>();

template <class State>
struct UpgradesOf {
  using Type = Upgrades<>;
};
template <class State>
  requires requires { typename State::Upgrades; }
struct UpgradesOf<State> {
  using Type = typename State::Upgrades;
};

/// Whether T is the State, or upgrades to it.
template <class State, class T>
constexpr bool isSnapshotOf() {
  if constexpr (in<T>(typename UpgradesOf<State>::Type{})) {
    return isSnapshotOf<State, decltype(State::upgrade(std::declval<T>()))>();
  } else {
    return std::is_same_v<State, T>;
  }
}

/// Takes what was stored, or what an upgrade made of it.
template <class State, class T>
void absorb(State& state, T value) {
  const auto each = [&](auto&&... parts) { (detail::absorb(state, std::move(parts)), ...); };
  if constexpr (in<T>(typename State::Events{})) {
    if constexpr (Applies<State, T>) state.apply(std::as_const(value));
  } else if constexpr (std::is_same_v<State, T>) {
    state = std::move(value);
    if constexpr (requires { state.onLoaded(); }) state.onLoaded();
  } else if constexpr (in<T>(typename UpgradesOf<State>::Type{})) {
    if constexpr (std::is_void_v<decltype(State::upgrade(std::move(value)))>) {
      State::upgrade(std::move(value));
    } else {
      detail::absorb(state, State::upgrade(std::move(value)));
    }
  } else if constexpr (requires { value.has_value(); }) {
    if (value.has_value()) each(*value);
  } else if constexpr (requires { std::variant_size<T>::value; }) {
    std::visit(each, value);
  } else if constexpr (std::ranges::range<T>) {
    for (auto& part : value) each(part);
  } else if constexpr (requires { std::tuple_size<T>::value; }) {
    std::apply(each, value);
  } else {
    static_assert(sizeof(T) == 0,
                  "perdure: an upgrade returns the state, an event, void, or an optional, variant, "
                  "vector or tuple of events");
  }
}

template <class State, class T>
constexpr Reader readerOf() {
  checkRecord<T>();
  const auto read = [](void* into, std::span<const std::string_view> records,
                       std::uint64_t& done) -> Result<void> {
    constexpr bool applied = in<T>(typename State::Events{}) && Applies<State, T>;
    auto& state = *static_cast<State*>(into);
    for (auto next = records.begin(); next != records.end();) {
      auto value = blank<T>();
      // Using it again spares its strings an allocation each.
      do {
        if (auto decoded = decodeInto(*next, value); !decoded) return decoded;
        if constexpr (applied) {
          state.apply(std::as_const(value));
        } else {
          detail::absorb(state, std::move(value));
        }
        ++done;
      } while (++next != records.end() && applied && overwritesItself<T>());
    }
    return {};
  };
  return {schemaOf<T>, read, isSnapshotOf<State, T>()};
}

template <class State, class... E, class... Old>
constexpr auto readersOf(Events<E...>, Upgrades<Old...>) {
  if constexpr (Named<State>) {
    return std::array{readerOf<State, State>(), readerOf<State, E>()..., readerOf<State, Old>()...};
  } else {
    return std::array<Reader, sizeof...(E) + sizeof...(Old)>{readerOf<State, E>()...,
                                                             readerOf<State, Old>()...};
  }
}

template <class State, class... E>
constexpr auto eventTypesOf(Events<E...>) {
  static_assert(distinctNames(Events<E...>{}), "perdure: two events have one stored name");
  return std::array<EventType, sizeof...(E)>{eventType<State, E>...};
}

}  // namespace detail
}  // namespace perdure
