// Reading stored events back. An event is tagged by a member `std::vector<std::string> tags()
// const`.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "perdure/actor/detail/body.hpp"
#include "perdure/actor/detail/upgrade.hpp"
#include "perdure/runtime/task.hpp"

#pragma GCC visibility push(default)

namespace perdure {

/// A place in the events of one tag or one actor, in one history of one store. It is opaque, and
/// may be a field of a record. The default is the beginning.
class Offset {
 public:
  Offset() = default;
  /// For `eventsById`: the place after that event. The caller vouches that the number was read from
  /// the history that the store has now.
  static Offset vouchedNumber(std::uint64_t number);

  /// How many events of its tag or actor lie wholly before it.
  std::uint64_t position() const;

  static constexpr std::string_view perdureName() { return "perdure.offset"; }
  bool operator==(const Offset&) const = default;

 private:
  friend struct Codec<Offset>;
  explicit Offset(std::string bytes) : bytes_(std::move(bytes)) {}

  std::string bytes_;
};

template <>
struct Codec<Offset> {
  static constexpr std::string_view name = Offset::perdureName();
  using Stored = std::string;
  static const Stored& toStored(const Offset& offset) { return offset.bytes_; }
  static Result<Offset> fromStored(Stored bytes) { return Offset(std::move(bytes)); }
};

/// List this among a query's types to be given, and not refused, the events of any other type.
struct OtherEvent {
  /// Its stored name.
  std::string name;
};

template <class... E>
struct Stored {
  /// Where to resume a query of the same tag or actor.
  Offset offset;
  /// The kind is empty for a spawned actor.
  std::string kind, id;
  std::uint64_t number = 0;
  Timestamp time;
  std::variant<E...> event;
};

namespace detail {

class EventCursor;

struct ReadEvent {
  Offset offset;
  std::string kind, id;
  std::uint64_t number = 0;
  Timestamp time;
  /// Which of the query's types `value` holds.
  std::size_t index = 0;
  BodyPtr value;
};

Task<Result<std::vector<ReadEvent>>> readEvents(std::shared_ptr<EventCursor> cursor,
                                                std::span<const ValueType* const> types,
                                                std::size_t limit, bool wait);
Task<Result<std::uint64_t>> lastPositionIn(std::shared_ptr<EventCursor> cursor);
Task<Result<Offset>> skipEvent(std::shared_ptr<EventCursor> cursor);
void skipDeleted(EventCursor* cursor);
void addUpgrades(EventCursor* cursor, UpgradeTable upgrades);
void acceptDamaged(EventCursor* cursor);

}  // namespace detail

/// Durable events in order, from any scheduler. Between calls it holds nothing of the store. Copies
/// share one position, and one call runs at a time. A call that fails or is cancelled takes
/// nothing.
template <class... E>
class EventStream {
 public:
  /// Empty: every read fails.
  EventStream() = default;
  explicit EventStream(std::shared_ptr<detail::EventCursor> cursor) : cursor_(std::move(cursor)) {}

  /// Waits for the first. NotFound if the next event was deleted; Invalid if its type is not
  /// listed, or if a restore has taken away the place from which the query was to resume. It passes
  /// over the events of a purge.
  Task<Result<std::vector<Stored<E...>>>> next(std::size_t limit = 256) {
    return read(cursor_, limit, true);
  }
  /// The same, but empty once it has caught up.
  Task<Result<std::vector<Stored<E...>>>> poll(std::size_t limit = 256) {
    return read(cursor_, limit, false);
  }
  /// How many events its tag or actor has had, wherever the stream stands.
  Task<Result<std::uint64_t>> lastPosition() const { return detail::lastPositionIn(cursor_); }
  /// Passes over the next event without decoding it, even if it is damaged. If it is deleted, it
  /// passes over all up to the next that is not. Gives where to resume, or NotFound at the end.
  Task<Result<Offset>> skip() { return detail::skipEvent(cursor_); }
  /// From now on, passes over deleted events instead of failing.
  void skipDeleted() { detail::skipDeleted(cursor_.get()); }
  /// From now on, applies the upgrades of this State too. Those of an actor that this system hosts
  /// or has spawned apply anyway.
  template <class State>
  void useUpgradesOf() {
    detail::addUpgrades(cursor_.get(), detail::upgradesOf<State>());
  }
  /// From now on, a query by id gives an event that fails the journal's checksum, if it can still
  /// be decoded. Its values may be wrong, so this is for events that carry a checksum of their own.
  void acceptDamaged() { detail::acceptDamaged(cursor_.get()); }

 private:
  template <class T>
  static std::variant<E...> take(detail::Body& body) {
    return std::variant<E...>(std::in_place_type<T>, std::move(detail::valueOf<T>(body)));
  }

  static std::vector<Stored<E...>> typed(std::vector<detail::ReadEvent> events) {
    static constexpr std::array takers{take<E>...};
    std::vector<Stored<E...>> stored;
    stored.reserve(events.size());
    for (detail::ReadEvent& each : events) {
      stored.push_back({std::move(each.offset), std::move(each.kind), std::move(each.id),
                        each.number, each.time, takers[each.index](*each.value)});
    }
    return stored;
  }

  static Task<Result<std::vector<Stored<E...>>>> read(std::shared_ptr<detail::EventCursor> cursor,
                                                      std::size_t limit, bool wait) {
    static_assert(((detail::Named<E> || std::is_same_v<E, OtherEvent>) && ...),
                  "perdure: this type needs PERDURE_RECORD");
    PERDURE_TRY(auto events, co_await detail::readEvents(std::move(cursor), types, limit, wait));
    co_return typed(std::move(events));
  }

  static constexpr std::array<const detail::ValueType*, sizeof...(E)> types{
      &detail::valueType<E>...};
  std::shared_ptr<detail::EventCursor> cursor_;
};

}  // namespace perdure

#pragma GCC visibility pop
