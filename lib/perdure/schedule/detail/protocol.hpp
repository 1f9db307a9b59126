// The messages of a schedule's actor.
#pragma once

#include <cstdint>

#include "perdure/persistence/parcel.hpp"
#include "perdure/schedule/definition.hpp"

#pragma GCC visibility push(default)

namespace perdure::detail::scheduling {

struct Action {
  enum class Kind : std::uint8_t {
    /// The parcel as it is.
    Deliver,
    /// A Firing, to the parcel's destination.
    Notify,
    /// The parcel, which starts a run, to a new id each time.
    Start,
  };
  Kind kind = Kind::Deliver;
  Parcel parcel;

  bool operator==(const Action&) const = default;
  PERDURE_RECORD("perdure.schedule.action", kind, parcel);
};

struct Definition {
  Timing timing;
  Action action;
  ScheduleOptions options;

  bool operator==(const Definition&) const = default;
  PERDURE_RECORD("perdure.schedule.definition", timing, action, options);
};

struct SetPaused {
  bool paused = false;
  PERDURE_RECORD("perdure.schedule.setPaused", paused);
};
struct Trigger {
  PERDURE_RECORD("perdure.schedule.trigger");
};
struct Remove {
  PERDURE_RECORD("perdure.schedule.remove");
};
struct Show {
  using Reply = ScheduleStatus;
  PERDURE_RECORD("perdure.schedule.show");
};
/// The clock may have been put back.
struct Rewind {
  /// The firings after this are owed.
  Timestamp since{};
  PERDURE_RECORD("perdure.schedule.rewind", since);
};
/// The message of its one durable timer.
struct Tick {
  PERDURE_RECORD("perdure.schedule.tick");
};

using Protocol = Messages<Definition, SetPaused, Trigger, Remove, Show, Rewind, Tick>;

}  // namespace perdure::detail::scheduling

#pragma GCC visibility pop
