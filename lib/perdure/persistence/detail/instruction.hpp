#pragma once

#include <cstdint>
#include <string>

#include "perdure/actor/detail/body.hpp"
#include "perdure/actor/detail/target.hpp"
#include "perdure/delivery/delivery_id.hpp"

namespace perdure::detail {

/// What a Record asks of the write that it is passed to.
struct Instruction {
  enum class Action : std::uint8_t { Event, Deliver, Abandon, Schedule, Unschedule, AllowWhenFull };

  Action action;
  /// The event or the message.
  BodyPtr body{};
  TargetPtr destination{};
  RawId delivery{};
  std::string key{};
  Timestamp due{};
};

}  // namespace perdure::detail
