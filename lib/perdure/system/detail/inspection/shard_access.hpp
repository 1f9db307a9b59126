// How an inspection gets at a shard and at one of its actors, without passing a mailbox.
#pragma once

#include <chrono>
#include <cstdint>
#include <exception>
#include <functional>
#include <string_view>
#include <utility>

#include "perdure/persistence/detail/durable_shard.hpp"
#include "perdure/runtime/detail/promised.hpp"
#include "perdure/runtime/timeout.hpp"
#include "perdure/system/detail/launch.hpp"
#include "perdure/system/detail/node.hpp"

namespace perdure::detail::inspection {

/// How long a question waits for a thread, an actor or the journal. Another node gets a little
/// longer, so that it can still say which of those has not answered.
inline constexpr Duration localPatience = std::chrono::milliseconds(1500);
inline constexpr Duration nodePatience = std::chrono::seconds(2);
/// The same for an action. It covers the grace of a handler that hangs, and then a recovery.
inline constexpr Duration actionPatience = std::chrono::seconds(20);

template <class T>
using ShardWork = std::function<Task<Result<T>>(DurableShard&)>;

template <class T>
Task<Result<void>> keepOutcomeOf(DurableShard& shard, ShardWork<T> work,
                                 Promised<Result<T>> outcome) {
  try {
    Result<T> result = co_await work(shard);
    outcome.keep(std::move(result));
  } catch (...) {
    outcome.keep(fail(errorOf(std::current_exception())));
  }
  co_return {};
}

template <class T>
Task<Result<T>> awaitOutcome(Duration patience, Task<Result<Result<T>>> promised) {
  Result<Result<T>> outcome = co_await timeout(patience, std::move(promised));
  if (outcome) co_return std::move(*outcome);
  if (outcome.error().code != ErrorCode::Stopped) co_return fail(outcome.error());
  co_return fail(ErrorCode::OutcomeUnknown, "the actor or its system ended meanwhile");
}

/// From any scheduler. The work begins without being awaited, and goes on after a timeout.
template <class T>
Task<Result<T>> onShard(Node& node, unsigned index, Duration patience, ShardWork<T> work) {
  const Promised<Result<T>> outcome;
  node.onShard(index, [work = std::move(work), outcome](DurableShard& shard) {
    shard.spawn(keepOutcomeOf<T>(shard, work, outcome));
  });
  return awaitOutcome<T>(patience, outcome.value());
}

/// Invalid or TooLarge unless these can name an actor.
Result<TargetPtr> targetOf(Node& node, std::string_view kind, std::string_view id);

// The rest are for a task that `onShard` has started on the actor's shard.

/// Fenced unless the actor runs on this node.
Result<void> checkServed(const DurableShard& shard, const Target& actor);
/// Null unless it is loaded, or its kind is hosted.
const Kind* kindFor(const DurableShard& shard, const Target& actor);
/// Workflows lie above this module, so their runs are known by the name of their first event.
bool isWorkflow(const Kind& kind);
/// Null unless it is loaded and persistent.
DurableCell* durableCellOf(const DurableShard& shard, const Target& actor);
Task<Result<Head>> readHead(DurableShard& shard, const TargetPtr& actor, Duration patience);
inline bool hasStored(const Head& head) { return head.last.events != 0 || head.last.ledger != 0; }
tl::unexpected<Error> hasNotStored(const Target& actor);
tl::unexpected<Error> isNotHosted(const Target& actor);

enum class VisitFor : std::uint8_t {
  /// The only one that leaves an actor alone which has failed, or waits to restart.
  View,
  Change,
  /// A snapshot follows the work.
  Snapshot,
  /// The actor restarts, and is purged before the work.
  Purge,
};

using ActorWork = std::function<Result<void>(DurableCell&)>;

/// Calls `work` at a moment when the actor can write, loading it if need be. Completes once all
/// that the actor had written by the end of that call is durable. Any error but OutcomeUnknown,
/// TimedOut and Cancelled means that nothing was stored.
Task<Result<void>> visitActor(DurableShard& shard, TargetPtr actor, VisitFor purpose,
                              Duration patience, ActorWork work);

/// Completes once a new incarnation runs.
Task<Result<void>> restartActor(DurableShard& shard, TargetPtr actor);

}  // namespace perdure::detail::inspection
