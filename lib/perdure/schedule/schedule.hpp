// Starting a workflow or delivering a message at set times. See docs/schedules.md.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// IWYU pragma: begin_exports
#include "perdure/schedule/definition.hpp"
#include "perdure/schedule/timing.hpp"
// IWYU pragma: end_exports
#include "perdure/schedule/detail/protocol.hpp"
#include "perdure/workflow/run_ref.hpp"

#pragma GCC visibility push(default)

namespace perdure {

inline constexpr std::size_t maxScheduleNameSize = 200;
/// For the encoded message or input.
inline constexpr std::size_t maxScheduledSize = std::size_t{256} << 10U;

/// What each firing does. A mistake in it is the error of `Schedule::declare`.
class ScheduleAction {
 public:
  /// Starts a run with this input, or an input's type and its fields. The run's id is the
  /// schedule's name, '@' and the time when it was due: see `dueTimeOf`.
  template <class I = detail::Deduce, class W, class... A>
  static ScheduleAction start(const Workflows<W>& kind, A&&... input) {
    try {
      const Record starting = kind["any"].template deliverStart<I>(std::forward<A>(input)...);
      return {Kind::Start, Parcel::of(starting)};
    } catch (const BadResult& failure) {
      return {Kind::Start, fail(failure.error())};
    }
  }
  /// Delivers the same message each time.
  template <class M = detail::Deduce, class P, class... A>
  static ScheduleAction deliver(const ActorRef<P>& destination, A&&... message) {
    return {Kind::Deliver, Parcel::of(makeDelivery<M>(destination, std::forward<A>(message)...))};
  }
  /// Delivers a Firing, which says when it was due.
  static ScheduleAction notify(const ActorRef<Messages<Firing>>& destination);

 private:
  friend class Schedule;
  using Kind = detail::scheduling::Action::Kind;
  ScheduleAction(Kind kind, Result<Parcel> parcel) : kind_(kind), parcel_(std::move(parcel)) {}

  Kind kind_;
  Result<Parcel> parcel_;
};

/// The address of a schedule, cheap to copy and usable from any thread. Its calls work wherever
/// `ask` does, complete once they are durable, and fail as `ask` can. All but `trigger` are safe to
/// repeat, and all but `declare` and `remove` give NotFound if it is not declared.
class Schedule {
 public:
  /// Empty: every call fails.
  Schedule() = default;

  std::string_view name() const { return actor_.id(); }

  /// Makes this the schedule's definition, and writes nothing if it already is. So call it at each
  /// start of the program, on every node. A paused schedule stays paused.
  Task<Result<void>> declare(const Timing& timing, const ScheduleAction& action,
                             ScheduleOptions options = {}) const;
  /// Firings that are owed, or come due before `resume`, never happen.
  Task<Result<void>> pause() const;
  Task<Result<void>> resume() const;
  /// One more firing, now, also while it is paused. Rejected if that would be an overlap which the
  /// schedule does not allow.
  Task<Result<void>> trigger() const;
  /// Forgets the schedule. Firings that have happened still reach their destination.
  Task<Result<void>> remove() const;
  Task<Result<ScheduleStatus>> status() const;

 private:
  friend class Schedules;
  explicit Schedule(ActorRef<detail::scheduling::Protocol> actor) : actor_(std::move(actor)) {}

  ActorRef<detail::scheduling::Protocol> actor_;
};

/// The schedules of a journal, by name. Cheap to copy, and usable from any thread.
class Schedules {
 public:
  /// Empty: every call through it fails.
  Schedules() = default;
  /// It is valid before `hostSchedules`.
  explicit Schedules(System& system);

  /// A name is any 1 to `maxScheduleNameSize` bytes.
  Schedule operator[](std::string_view name) const { return Schedule(entities_[name]); }

  /// Up to `limit` of those whose names sort after `after`, and fewer only at the end. It loads no
  /// others.
  Task<Result<std::vector<ScheduleStatus>>> list(std::string_view after = {},
                                                 std::size_t limit = 1000) const;

 private:
  Entities<detail::scheduling::Protocol> entities_;
  IndexQuery index_;
};

/// Lets the schedules of the system's journal fire, as entities of the kind "perdure.schedule".
/// Call it once, on every node.
Schedules hostSchedules(System& system);

/// When the run with this id was due, if a schedule started it.
std::optional<Timestamp> dueTimeOf(std::string_view runId);

}  // namespace perdure

#pragma GCC visibility pop
