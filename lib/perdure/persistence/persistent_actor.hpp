#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "perdure/actor/actor.hpp"
#include "perdure/persistence/detail/overrides.hpp"
#include "perdure/persistence/detail/state_type.hpp"
#include "perdure/persistence/event_stream.hpp"
#include "perdure/persistence/write.hpp"

#pragma GCC visibility push(default)

namespace perdure {

template <class State, class P>
class PersistentActor;

namespace detail {

/// Applies an event as it was stored. `decoded` holds a value that it may use again.
using ApplyStored = void (*)(void* state, std::string_view bytes, BodyPtr& decoded);

template <class State, class E>
void applyStored(void* state, std::string_view bytes, BodyPtr& decoded) {
  if (!overwritesItself<E>() || decoded == nullptr || decoded->type() != &valueType<E>) {
    decoded.reset(new ValueBody<E>([] { return blank<E>(); }));
  }
  // An event that is not a record has its error already, and is spared a second.
  if constexpr (Named<E>) {
    if (auto read = decodeInto(bytes, valueOf<E>(*decoded)); !read)
      throw KnownFailure(read.error());
  }
  eventType<State, E>.apply(state, decoded->value());
}

/// One argument of a write: an event, or some records.
struct WritePart {
  const EventType* type = nullptr;
  const void* event = nullptr;
  std::span<const Record> records{};
  /// Set if the event is the caller's, and so may lie in the state that applying it changes.
  ApplyStored applyStored = nullptr;
};

template <class State, class T>
WritePart partOf(const T& argument) {
  if constexpr (std::is_same_v<T, Record>) {
    return {.records = {&argument, 1}};
  } else if constexpr (std::is_same_v<T, Batch>) {
    return {.records = RecordAccess::records(argument)};
  } else if constexpr (in<T>(typename State::Events{})) {
    return {&eventType<State, T>, &argument, {}, applyStored<State, T>};
  } else {
    static_assert(sizeof(T) == 0, "perdure: this event is not in State::Events");
    return {};
  }
}

/// For an event that the library has built.
template <class State, class E>
WritePart ownPartOf(const E& event) {
  WritePart part = partOf<State>(event);
  part.applyStored = nullptr;
  return part;
}

template <class State, class E>
WritePart partOf(const Event<E>& argument) {
  return ownPartOf<State>(argument.value());
}

/// The compiled part of PersistentActor.
struct Persistence {
  static Write write(ActorBase& actor, std::span<const WritePart> parts);
  static Write flush(ActorBase& actor);
  static std::uint64_t lastEventNumber(const ActorBase& actor);
  static Task<Result<void>> saveSnapshot(ActorBase& actor);
  static Task<Result<void>> deleteEvents(ActorBase& actor, std::uint64_t upTo);
  /// `state` is about to be destroyed.
  static void retire(ActorBase& actor, void* state) noexcept;
  static std::shared_ptr<EventCursor> cursor(const ActorBase& actor, std::uint64_t first);
  static std::size_t unconfirmedCount(const ActorBase& actor);
  static Task<void> unconfirmedAtMost(ActorBase& actor, std::size_t count);
  static std::vector<std::string> unconfirmedDestinations(const ActorBase& actor);
  static Task<void> deliveriesChanged(ActorBase& actor);
  static void setUnloading(ActorBase& actor, Unloading unloading);
  static Task<Result<void>> logUnsettled(ActorBase& actor, Unconfirmed delivery, bool rejected);
  static Task<Result<void>> doNothing();

  static Record deliver(const TargetPtr& destination, BodyPtr message);
  static Record decide(DeliveryId id, Decision decision);
  static Record schedule(std::string_view key, Timestamp due, BodyPtr message);
  static Record unschedule(std::string_view key);
  static Record index(std::string_view name, std::vector<std::string> keys, std::string_view value);
  static Record purge(void (*emptyState)(void* state), bool keepsLedger);
  static Record allowWhenFull();
  static Record keepPending();
  static Record mayBeLost();
  static Record reject(std::string reason);
  /// Without a `rejection`, it consumes.
  static Record forResponder(ActorBase& actor, const PendingReply& responder,
                             std::optional<std::string> rejection);

  template <class State, class E, class... A>
  static Write writeAll(ActorBase& actor, A&&... arguments) {
    guard<A...>();
    if constexpr (std::is_same_v<E, Deduce>) {
      const std::array<WritePart, sizeof...(A)> parts{partOf<State>(arguments)...};
      return write(actor, parts);
    } else if constexpr (BuildsFrom<E, A...>) {
      const E built = detail::build<E>(std::forward<A>(arguments)...);
      const WritePart part = ownPartOf<State>(built);
      return write(actor, {&part, 1});
    } else {
      static_assert(sizeof(E) == 0, "perdure: wrong fields for this event");
      return flush(actor);
    }
  }

  template <class State>
  static Record purgeOf(bool keepsLedger) {
    static_assert(std::is_move_assignable_v<State>,
                  "perdure: purge() needs a State that can be assigned");
    const auto emptyState = [](void* state) {
      // On the heap, since a state may be too large for the stack.
      const std::unique_ptr<State> empty(new State{});
      *static_cast<State*>(state) = std::move(*empty);
    };
    return purge(emptyState, keepsLedger);
  }

  /// Null unless the actor class `A` is persistent. It also checks the hooks of either sort.
  template <class A>
  static const StateType* stateTypeOf(const A* actor) {
    constexpr bool persistent = requires { Persistence::describeState(actor); };
    Overrides<A>::template perdureCheck<persistent>();
    if constexpr (persistent) return Persistence::describeState(actor);
    return nullptr;
  }

 private:
  template <class State, class P>
  static const StateType* describeState(const PersistentActor<State, P>*) {
    using Self = PersistentActor<State, P>;
    static constexpr auto events = eventTypesOf<State>(typename State::Events{});
    static constexpr auto readers =
        readersOf<State>(typename State::Events{}, typename UpgradesOf<State>::Type{});
    static constexpr StateType type{
        events,
        readers,
        snapshotTypeOf<State>(),
        historyOf<State>(),
        [](ActorBase& actor) -> void* { return &static_cast<Self&>(actor).state_; },
        [](const ActorBase& actor) { return static_cast<const Self&>(actor).options(); },
        [](ActorBase& actor, Unconfirmed delivery, bool rejected) {
          auto& self = static_cast<Self&>(actor);
          if (delivery.hold()) return self.onHeld(std::move(delivery));
          return rejected ? self.onRejected(std::move(delivery))
                          : self.onUnconfirmed(std::move(delivery));
        }};
    return &type;
  }

  template <class State>
  static constexpr const ValueType* snapshotTypeOf() {
    if constexpr (Named<State>) return &valueType<State>;
    return nullptr;
  }
};

}  // namespace detail

/// What an actor's `deliver` gives, for code that is no member of the actor.
template <class M = detail::Deduce, class P, class... A>
Record makeDelivery(const ActorRef<P>& destination, A&&... message) {
  detail::checkRecord<detail::Picked<M, A...>>();
  return detail::Persistence::deliver(detail::RefAccess::target(destination),
                                      detail::makeMessageFor<P, M>(std::forward<A>(message)...));
}

/// An actor whose `State` changes only by events, and is recovered from them. `State` lists them in
/// `using Events = perdure::Events<...>` and has an `apply` for each; if it is a record, it is also
/// saved in snapshots. docs/guarantees.md has what each call promises.
template <class State, class P>
class PersistentActor : public Actor<P> {
 public:
  ~PersistentActor() override { detail::Persistence::retire(*this, &state_); }

  virtual PersistenceOptions options() const { return {}; }

  /// Runs like a handler, once per delivery and incarnation, after `warnAfterAttempts` sends that
  /// did not settle it. The default logs.
  virtual Task<Result<void>> onUnconfirmed(Unconfirmed delivery) {
    return detail::Persistence::logUnsettled(*this, std::move(delivery), false);
  }
  /// Runs for a delivery that its receiver rejected, and takes effect exactly once, as the handler
  /// of a delivery does. The default logs.
  virtual Task<Result<void>> onRejected(Unconfirmed delivery) {
    return detail::Persistence::logUnsettled(*this, std::move(delivery), true);
  }
  /// Runs like a handler, once per delivery and incarnation, for a delivery or a durable timer that
  /// waits for a decision. The default leaves that to `System::decide`.
  virtual Task<Result<void>> onHeld(Unconfirmed /*delivery*/) {
    return detail::Persistence::doNothing();
  }

 protected:
  /// With every event so far applied, durable or not.
  const State& state() const { return state_; }
  std::uint64_t lastEventNumber() const { return detail::Persistence::lastEventNumber(*this); }

  /// Applies events at once and stores them, with any records and batches, whole or not at all. It
  /// takes those, or one event's type and its fields. No message is handled during its `co_await`.
  template <class E = detail::Deduce, class... A>
  HeldWrite persist(A&&... parts) {
    return HeldWrite(detail::Persistence::writeAll<State, E>(*this, std::forward<A>(parts)...));
  }
  /// The same, but later messages are handled during its `co_await`, which may be left out.
  template <class E = detail::Deduce, class... A>
  Write persistAsync(A&&... parts) {
    return detail::Persistence::writeAll<State, E>(*this, std::forward<A>(parts)...);
  }
  /// Resumes once every earlier write is durable. It gives up the turn as `persistAsync` does.
  Write flush() { return detail::Persistence::flush(*this); }

  /// Sends a message once the write is durable, and again until it is settled.
  template <class M = detail::Deduce, class Q, class... A>
  Record deliver(const ActorRef<Q>& destination, A&&... message) {
    return makeDelivery<M>(destination, std::forward<A>(message)...);
  }
  /// Stops resending. The message may already have taken effect, or still do so.
  Record abandonDelivery(DeliveryId delivery) {
    return detail::Persistence::decide(delivery, Decision::Abandon);
  }
  /// These two are the other Decisions. They do nothing to a delivery that is not held.
  Record resendDelivery(DeliveryId delivery) {
    return detail::Persistence::decide(delivery, Decision::Resend);
  }
  Record compensateDelivery(DeliveryId delivery) {
    return detail::Persistence::decide(delivery, Decision::Compensate);
  }

  /// The write does not consume the message being handled, which a crash or an error brings back.
  /// For noting an attempt.
  Record keepPending() { return detail::Persistence::keepPending(); }
  /// The write rejects the message being handled, whatever the handler returns.
  Record reject(std::string reason) { return detail::Persistence::reject(std::move(reason)); }
  /// The write comes after the one that consumed the message, and a crash may lose it.
  Record mayBeLost() { return detail::Persistence::mayBeLost(); }
  /// The write is the effect, or the rejection, of the message that `responder` answers.
  template <class T>
  Record consume(const Responder<T>& responder) {
    return detail::Persistence::forResponder(*this, detail::ResponderAccess::pending(responder),
                                             {});
  }
  template <class T>
  Record reject(const Responder<T>& responder, std::string reason) {
    return detail::Persistence::forResponder(*this, detail::ResponderAccess::pending(responder),
                                             std::move(reason));
  }

  /// Delivers a message to this actor once the wall clock reaches `due`, loading it if need be. It
  /// replaces the timer with the same key, which has up to 255 bytes.
  template <class M = detail::Deduce, class D = Timestamp::duration, class... A>
  Record schedule(std::string_view key, std::chrono::sys_time<D> due, A&&... message) {
    detail::checkRecord<detail::Picked<M, A...>>();
    return detail::Persistence::schedule(key, std::chrono::ceil<Timestamp::duration>(due),
                                         detail::makeMessageFor<P, M>(std::forward<A>(message)...));
  }
  /// Also withdraws the timer's message if that is in the mailbox.
  Record unschedule(std::string_view key) { return detail::Persistence::unschedule(key); }

  /// Lists this actor under `key` in the index of that name, in place of whatever it had there.
  /// `System::index` finds it by that key, with `value`, from when the write is durable.
  Record indexAs(std::string_view index, std::string_view key, std::string_view value = {}) {
    return detail::Persistence::index(index, {std::string(key)}, value);
  }
  /// The same for up to 64 keys.
  Record indexAsEach(std::string_view index, std::vector<std::string> keys,
                     std::string_view value = {}) {
    return detail::Persistence::index(index, std::move(keys), value);
  }
  Record unindex(std::string_view index) { return detail::Persistence::index(index, {}, {}); }

  /// Deletes what this actor stored before the write: its events, snapshots, durable timers and
  /// index entries. The state becomes `State{}`, and the write's other parts follow, wherever this
  /// stands among them. Event numbers go on, and unsettled deliveries and receipts stay.
  Record purge() { return detail::Persistence::purgeOf<State>(false); }
  /// The same, but durable timers and idempotency keys stay too. For an actor that goes on, and
  /// writes again in this write what it still needs.
  Record purgeHistory() { return detail::Persistence::purgeOf<State>(true); }

  /// Lets the write use the reserve of a full store. For writes that lead to deletion.
  Record allowWhenFull() { return detail::Persistence::allowWhenFull(); }

  /// Over all destinations, with those that are held.
  std::size_t unconfirmedCount() const { return detail::Persistence::unconfirmedCount(*this); }
  /// Keeps the turn. It throws Cancelled if the task is cancelled.
  Task<void> unconfirmedAtMost(std::size_t count) {
    return detail::Persistence::unconfirmedAtMost(*this, count);
  }
  /// Where deliveries are unconfirmed, held, or rejected and still to go through `onRejected`.
  /// Each is as `Unconfirmed::destination` gives it.
  std::vector<std::string> unconfirmedDestinations() const {
    return detail::Persistence::unconfirmedDestinations(*this);
  }
  /// Waits until deliveries may have been settled. It throws Cancelled if the task is cancelled.
  Task<void> deliveriesChanged() { return detail::Persistence::deliveriesChanged(*this); }

  /// For an entity that knows when its next message is likely. It holds until the next restart.
  void setUnloading(Unloading unloading) { detail::Persistence::setUnloading(*this, unloading); }

  /// Saves the state as it is when this is awaited. Keeps the turn.
  Task<Result<void>> saveSnapshot() { return detail::Persistence::saveSnapshot(*this); }
  /// Refused beyond the newest snapshot. Drops the snapshots that it strands, and waits for no
  /// registered reader.
  Task<Result<void>> deleteEvents(std::uint64_t upTo) {
    return detail::Persistence::deleteEvents(*this, upTo);
  }
  /// Up to `limit` of this actor's durable events from number `first` on, fewer if they are large.
  template <class... E>
  Task<Result<std::vector<Stored<E...>>>> readEvents(std::uint64_t first, std::size_t limit) {
    return EventStream<E...>(detail::Persistence::cursor(*this, first)).poll(limit);
  }

 private:
  friend struct detail::Persistence;
  State state_{};
};

}  // namespace perdure

#pragma GCC visibility pop
