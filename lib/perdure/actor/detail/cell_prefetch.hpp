// Prefetching for the path of a message. Nothing here changes a result.
//
// With thousands of requests in flight, an actor's memory has left the cache by the time its write
// lands, and those misses are most of the cost of resuming it. Each object is found through the one
// before, so one actor's misses cannot overlap; those of many actors can, if they are taken through
// each step together. `persist-many` and `deliver` measure this, and `persist-async` the queue of
// handlers at one actor.
#pragma once

#include "perdure/actor/actor.hpp"
#include "perdure/actor/detail/cell.hpp"
#include "perdure/actor/detail/shard.hpp"
#include "perdure/core/detail/prefetch.hpp"

namespace perdure::detail {

struct CellPrefetch {
  static constexpr unsigned steps = 4;
  /// How much of the user's own members is loaded with the actor's base.
  static constexpr std::size_t userBytes = 32;
  /// Enough for the cell of a persistent actor.
  static constexpr std::size_t usualCellSize = 256;

  /// Starts loading what the cell's oldest handler needs to end and to answer. Each step follows
  /// pointers in what the step before has loaded.
  static void step(const Cell& cell, unsigned number) {
    const Handling* handling = cell.tasks_.oldest();
    if (number == 0) {
      prefetch(cell.queues_.ifAny(), sizeof(CellQueues));
      prefetch(cell.target_.get(), usualTargetSize);
      prefetch(cell.actor_.get(), sizeof(ActorBase) + userBytes);
      prefetch(handling, sizeof(Handling));
    } else if (number == 1 && handling != nullptr) {
      handling->prefetchParts();
      cell.shard_.prefetchBucket(cell.hash());
    } else if (handling != nullptr && handling->request != nullptr) {
      handling->request->prefetchSender(number - 2);
    }
  }

  /// Starts loading the handlers that will get the turn back next.
  static void nextHandlers(const WriteWaiters& waiters) {
    waiters.yielded().prefetchFront(
        [](const WriteWait& each) { prefetch(&each, sizeof each); },
        [](const WriteWait& each) { prefetch(each.handling, sizeof(Handling)); },
        [](const WriteWait& each) { each.handling->prefetchParts(); });
  }
};

}  // namespace perdure::detail
