#pragma once

#include <span>

#include "perdure/actor/detail/kind.hpp"
#include "perdure/persistence/unconfirmed.hpp"

namespace perdure::detail {

/// How a decision on a held delivery reaches its sender from outside: as a message that every
/// persistent actor takes, so that it finds the actor wherever that runs.
struct Decisions {
  struct Decide {
    DeliveryId id;
    Decision decision = Decision::Abandon;
    PERDURE_RECORD("perdure.builtIn.decide", id, decision);
  };

  /// For `Kind::builtIn`.
  static std::span<const Handler> handlers();
  /// NotFound if the delivery is no longer held.
  static Task<Result<void>> decide(const Unconfirmed& held, Decision decision);
};

}  // namespace perdure::detail
