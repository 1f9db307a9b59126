// What an inspection does on one shard. Each of these is started by `onShard`.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "perdure/actor/detail/target.hpp"
#include "perdure/delivery/detail/outbox.hpp"
#include "perdure/persistence/unconfirmed.hpp"
#include "perdure/runtime/task.hpp"
#include "perdure/system/detail/inspection/views.hpp"

namespace perdure::detail {
class DurableShard;

}  // namespace perdure::detail

namespace perdure::detail::inspection {

enum class Operation : std::uint8_t {
  Retry,
  Abandon,
  Resend,
  Compensate,
  Restart,
  Snapshot,
  Purge
};

/// An action on an actor, or on one of its deliveries or timers.
struct Act {
  Operation operation = Operation::Retry;
  Item item{};
  /// As in `decide`.
  std::optional<Trouble> seen{};
  PERDURE_RECORD("perdure.admin.act", operation, item, seen);
};

/// Only the actors of the partitions that are set in `wanted`, unless that is empty.
Task<Result<StuckPage>> findStuckOn(DurableShard& shard, StuckQuery query,
                                    std::vector<bool> wanted);

/// These three give Fenced, having done nothing, if the actor is not this node's.
Task<Result<ActorView>> viewActorOn(DurableShard& shard, TargetPtr actor);
Task<Result<void>> actOn(DurableShard& shard, TargetPtr actor, Act act);
Task<Result<void>> actOnDelivery(DurableShard& shard, TargetPtr sender, Act act);

/// Empty unless it is held.
std::optional<Trouble> holdOf(const Outgoing& delivery);
Place placeOf(Address address);
/// All but its id and its message.
DeliveryView standingOf(const Outgoing& delivery, DurableShard& shard);

}  // namespace perdure::detail::inspection
