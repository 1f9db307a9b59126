// Projections: read models that the library keeps up to date from the events of a tag. See
// docs/projections.md.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "perdure/projection/detail/protocol.hpp"
#include "perdure/projection/detail/sink.hpp"
#include "perdure/projection/options.hpp"
#include "perdure/projection/status.hpp"

#pragma GCC visibility push(default)

namespace perdure::projection {

/// A running projection, on whichever node. Cheap to copy, and usable from any scheduler. Its calls
/// are asks, with their errors, and a command completes once it is durable.
class Projection {
 public:
  /// Empty: every call fails.
  Projection() = default;
  /// The projection of that name, which the program has started or will start.
  Projection(System& system, std::string_view name);

  [[nodiscard]] Projection withTimeout(Duration timeout) const;

  /// Completes once it has handled every event that was durable when this was called. So call it
  /// after a write is acknowledged, and the projection has seen that write. Unavailable if the
  /// projection is paused or stopped short of that.
  Task<Result<void>> caughtUp() const;
  /// From when this first succeeds, if not sooner, deletion waits for the projection.
  Task<Result<Status>> status() const;

  /// No handler runs from when this completes until `resume`, through restarts too.
  Task<Result<void>> pause() const;
  /// Also tries again at once, if it is stopped or retrying.
  Task<Result<void>> resume() const;
  /// Passes over the event that it is held up by, given as `Problem::position`. NotFound if it is
  /// not held up there, so a repeat skips nothing more.
  Task<Result<void>> skip(std::uint64_t position) const;
  /// Starts a new generation from the tag's first event, unless one is under way. The old one goes
  /// on until the new one has caught up. Invalid unless `Status::canRebuild`.
  Task<Result<void>> rebuild() const;
  Task<Result<void>> cancelRebuild() const;

 protected:
  ActorRef<detail::Protocol> actor_;
};

/// A projection into a `State` of its own.
template <class State>
class View : public Projection {
 public:
  View() = default;
  explicit View(Projection projection) : Projection(std::move(projection)) {}

  [[nodiscard]] View withTimeout(Duration timeout) const {
    return View(Projection::withTimeout(timeout));
  }

  /// A copy of the state as far as it has come, which no crash takes back.
  Task<Result<State>> read() const { return decoded(actor_.template ask<detail::GetState>()); }

 private:
  static Task<Result<State>> decoded(Task<Result<AnyValue>> asking) {
    PERDURE_TRY(const AnyValue state, co_await asking);
    co_return state.as<State>();
  }
};

/// Every projection that is registered in the journal, by name, as of its last checkpoint. It loads
/// no actor, so it also shows those that no program runs.
Task<Result<std::vector<Status>>> list(System& system);

namespace detail {

/// Checks the definition, and spawns its actor.
Result<Projection> start(System& system, std::string_view name, std::string_view tag,
                         const Options& options, Definition definition);

template <class State, class E>
void applyTo(State& state, const E& event, const Origin& origin) {
  if constexpr (requires { state.apply(event, origin); }) {
    static_assert(std::is_void_v<decltype(state.apply(event, origin))>,
                  "perdure: apply() must return void; throw to stop the projection");
    state.apply(event, origin);
  } else if constexpr (requires { state.apply(event); }) {
    static_assert(std::is_void_v<decltype(state.apply(event))>,
                  "perdure: apply() must return void; throw to stop the projection");
    state.apply(event);
  } else {
    static_assert(sizeof(E) == 0, "perdure: the state has no apply() for one of its Events");
  }
}

template <class State, class... E>
Definition foldInto(Events<E...>) {
  static constexpr FoldSink::Type type{
      [](const AnyValue& stored) -> Result<std::shared_ptr<void>> {
        if (stored.empty()) return std::make_shared<State>();
        Result<State> state = stored.as<State>();
        if (!state) return fail(std::move(state).error());
        if constexpr (perdure::detail::HasOnLoaded<State>) state->onLoaded();
        return std::make_shared<State>(std::move(*state));
      },
      [](void* state, const Feed& feed, std::size_t index) {
        std::visit(
            [&](const auto& event) {
              applyTo(*static_cast<State*>(state), event, feed.originOf(index));
            },
            FeedOf<E...>::eventIn(feed, index).event);
      },
      [](const void* state) { return AnyValue::of(*static_cast<const State*>(state)); }};
  Definition definition;
  definition.makeFeed = FeedOf<E...>::make;
  definition.makeSink = [](std::uint64_t, const Checkpoint& from) {
    return std::make_unique<FoldSink>(type, from);
  };
  return definition;
}

template <class F, class... A>
concept HandlerOf = std::is_invocable_r_v<Task<Result<void>>, const F&, A...>;

}  // namespace detail

// Each of these starts a projection. Call them where the program hosts and spawns its actors. A
// name has 1 to 64 letters, digits, '.', '_' and '-'.

/// Applies each event of `tag` exactly once to a `State`. That is a record, with `using Events` and
/// an `apply(event)` or `apply(event, const Origin&)` for each. It is stored whole, in up to 8 MB.
template <class State>
Result<View<State>> intoState(System& system, std::string_view name, std::string_view tag,
                              const Options& options = {}) {
  perdure::detail::checkRecord<State>();
  return detail::start(system, name, tag, options,
                       detail::foldInto<State>(typename State::Events{}))
      .map([](Projection started) { return View<State>(std::move(started)); });
}

/// Calls `handler` at least once for each event of `tag`, in order and one at a time. It is kept
/// for as long as the system. A handler that also takes the generation can be rebuilt.
template <class... E, class F>
  requires detail::HandlerOf<F, const Stored<E...>&> ||
           detail::HandlerOf<F, const Stored<E...>&, std::uint64_t>
Result<Projection> forEach(System& system, std::string_view name, std::string_view tag, F handler,
                           const Options& options = {}) {
  constexpr bool takesGeneration = !detail::HandlerOf<F, const Stored<E...>&>;
  const detail::CallSink::Handler call = [kept = std::make_shared<const F>(std::move(handler))](
                                             const detail::Feed& feed, std::size_t index,
                                             [[maybe_unused]] std::uint64_t generation) {
    if constexpr (takesGeneration) {
      return (*kept)(detail::FeedOf<E...>::eventIn(feed, index), generation);
    } else {
      return (*kept)(detail::FeedOf<E...>::eventIn(feed, index));
    }
  };
  detail::Definition definition;
  definition.makeFeed = detail::FeedOf<E...>::make;
  definition.makeSink = [call](std::uint64_t generation, const detail::Checkpoint& from) {
    return std::make_unique<detail::CallSink>(call, generation, from.offset);
  };
  if (!takesGeneration) {
    definition.cannotRebuild =
        "its handler takes no generation, and so would do all its work twice";
  }
  return detail::start(system, name, tag, options, std::move(definition));
}

}  // namespace perdure::projection

#pragma GCC visibility pop
