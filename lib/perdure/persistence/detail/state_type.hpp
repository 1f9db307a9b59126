// How the library applies, replays and saves a user's state.
#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "perdure/actor/actor.hpp"
#include "perdure/actor/detail/upgrade.hpp"
#include "perdure/persistence/detail/snapshot_stamp.hpp"
#include "perdure/persistence/options.hpp"
#include "perdure/persistence/unconfirmed.hpp"

#pragma GCC visibility push(default)

namespace perdure::detail {

struct Kind;

/// Turns stored bytes into a change of the state. It throws what the user's code throws.
struct Reader {
  const ValueType* type;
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

/// What it takes to read a history that other builds wrote.
struct StateHistory {
  UpgradeTable (*upgrades)();
  /// Of this build and this State: see snapshot_stamp.hpp. Null if the state is not a record.
  std::uint64_t (*stamp)();
  /// A state before its first event.
  std::shared_ptr<void> (*makeScratch)();
  bool checksSnapshots;
  /// Moves a state's contents into a new one. Null unless it is a record, and that is no copy.
  std::shared_ptr<void> (*moveOut)(void* state) = nullptr;
};

struct StateType {
  std::span<const EventType> events;
  /// Those of the present types come before the upgrades.
  std::span<const Reader> readers;
  /// Null if the state is not a record.
  const ValueType* snapshot;
  StateHistory history;

  void* (*stateOf)(ActorBase& actor);
  PersistenceOptions (*options)(const ActorBase& actor);
  Task<Result<void>> (*notify)(ActorBase& actor, Unconfirmed delivery, bool rejected);
};

template <class State, class E>
concept Applies = requires(State& state, const E& event) { state.apply(event); };

template <class E>
concept HasTags = requires(const E& event) { event.tags(); };

template <class State>
concept HasOnLoaded = requires(State& state) {
  { state.onLoaded() } -> std::same_as<void>;
};

template <class State>
concept HasCheckSnapshots = std::is_integral_v<decltype(State::checkSnapshots)>;

template <class State, class E>
constexpr EventType describeEvent() {
  checkRecord<E>();
  static_assert(Applies<State, E>, "perdure: the state has no apply() for one of its Events");
  EventType type{&valueType<E>, nullptr, nullptr};
  if constexpr (Applies<State, E>) {
    static_assert(std::is_void_v<decltype(std::declval<State&>().apply(std::declval<const E&>()))>,
                  "perdure: apply() must return void: change the state in place, and refuse a "
                  "command in its handler, before persist");
    type.apply = [](void* state, const void* event) {
      static_cast<State*>(state)->apply(*static_cast<const E*>(event));
    };
  }
  static_assert(HasTags<E> || !Declares::tags<E>(),
                "perdure: declare `std::vector<std::string> tags() const` public, or give this "
                "function another name");
  if constexpr (HasTags<E>) {
    type.tags = [](const void* event) -> std::vector<std::string> {
      return static_cast<const E*>(event)->tags();
    };
  }
  return type;
}

template <class State, class E>
inline constexpr EventType eventType = describeEvent<State, E>();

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
  if constexpr (in<T>(typename State::Events{})) {
    if constexpr (Applies<State, T>) state.apply(std::as_const(value));
  } else if constexpr (std::is_same_v<State, T>) {
    state = std::move(value);
    if constexpr (HasOnLoaded<State>) state.onLoaded();
  } else if constexpr (in<T>(typename UpgradesOf<State>::Type{})) {
    if constexpr (std::is_void_v<decltype(State::upgrade(std::move(value)))>) {
      State::upgrade(std::move(value));
    } else {
      auto result = State::upgrade(std::move(value));
      detail::forEachResult(result, [&](auto& part) { detail::absorb(state, std::move(part)); });
    }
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
  return {&valueType<T>, read, isSnapshotOf<State, T>()};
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

template <class State>
constexpr bool checksSnapshots() {
  static_assert(HasCheckSnapshots<State> || !Declares::checkSnapshots<State>(),
                "perdure: declare `static constexpr bool checkSnapshots` public");
  if constexpr (HasCheckSnapshots<State>) return State::checkSnapshots;
  return true;
}

template <class State>
constexpr StateHistory historyOf() {
  StateHistory history{upgradesOf<State>, nullptr,
                       [] { return std::shared_ptr<void>(new State{}); }, false};
  static_assert(Named<State> || !Declares::record<State>(),
                "perdure: put PERDURE_RECORD in the public part of its class");
  if constexpr (Named<State>) {
    static_assert(HasOnLoaded<State> || !Declares::onLoaded<State>(),
                  "perdure: declare `void onLoaded()` public, or give this member another name");
    history.stamp = [] {
      static const std::uint64_t stamp = stampOfBuild(signatureOfType<State>());
      return stamp;
    };
    history.checksSnapshots = checksSnapshots<State>();
    if constexpr (std::is_nothrow_move_assignable_v<State>) {
      history.moveOut = [](void* state) {
        std::shared_ptr<void> contents(new State{});
        *static_cast<State*>(contents.get()) = std::move(*static_cast<State*>(state));
        return contents;
      };
    }
  }
  return history;
}

/// Null if every type of `kind` can be stored and told from the others. The error is never freed.
const Error* findDefect(const Kind& kind);

}  // namespace perdure::detail

#pragma GCC visibility pop
