// The messages of a projection's actor.
#pragma once

#include "perdure/actor/any_value.hpp"
#include "perdure/projection/status.hpp"

#pragma GCC visibility push(default)

namespace perdure::projection::detail {

struct Control {
  enum class Action : std::uint8_t { Pause, Resume, Skip, Rebuild, CancelRebuild };

  Action action = Action::Resume;
  /// For Skip.
  std::uint64_t position = 0;
  PERDURE_RECORD("perdure.projection.control", action, position);
};

struct GetStatus {
  using Reply = Status;
  PERDURE_RECORD("perdure.projection.getStatus");
};

struct AwaitEnd {
  PERDURE_RECORD("perdure.projection.awaitEnd");
};

struct GetState {
  using Reply = AnyValue;
  PERDURE_RECORD("perdure.projection.getState");
};

using Protocol = Messages<Control, GetStatus, AwaitEnd, GetState>;

}  // namespace perdure::projection::detail

#pragma GCC visibility pop
