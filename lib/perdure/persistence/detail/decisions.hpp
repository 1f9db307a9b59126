#pragma once

#include "perdure/persistence/unconfirmed.hpp"
#include "perdure/runtime/task.hpp"

namespace perdure::detail {

/// Stores a decision from outside the sender. It does not wait for the sender's turn, since the
/// handler that has the turn may itself be waiting for that delivery to be settled.
struct Decisions {
  /// From any scheduler. NotFound if this node no longer holds the delivery.
  static Task<Result<void>> decide(Unconfirmed held, Decision decision);
};

}  // namespace perdure::detail
