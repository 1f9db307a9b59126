#pragma once

#include <cstdint>
#include <string>

#include "perdure/actor/detail/body.hpp"
#include "perdure/actor/detail/handling.hpp"
#include "perdure/actor/detail/target.hpp"
#include "perdure/delivery/delivery_id.hpp"

namespace perdure::detail {

/// What a Record asks of the write that it is passed to.
struct Instruction {
  enum class Action : std::uint8_t {
    Event,
    // These change the ledger.
    Deliver,
    Abandon,
    Resend,
    Compensate,
    Schedule,
    Unschedule,
    // These say what the write means.
    AllowWhenFull,
    KeepPending,
    MayBeLost,
    Consume,
    Reject,
  };

  Action action;
  /// The event or the message.
  BodyPtr body{};
  TargetPtr destination{};
  RawId delivery{};
  /// A timer's key, or the reason of a rejection.
  std::string key{};
  Timestamp due{};
  /// Whether a Consume or a Reject is for a Responder, and its handling if it is still open.
  bool forResponder = false;
  HandlingRef responder{};
};

}  // namespace perdure::detail
