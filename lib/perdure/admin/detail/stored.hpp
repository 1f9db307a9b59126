// What the admin API reads from the journal alone. None of it loads an actor, so all of it also
// works on a store at rest.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "perdure/admin/detail/api.hpp"
#include "perdure/system/system.hpp"

namespace perdure::admin::stored {

/// Whether the system only shows a store: see `openAtRest`.
bool isAtRest(System& system);

/// The kinds that have stored something, and up to 1,000 such spawned actors. None is `hosted`. The
/// `stateType` is given for the library's own: workflows, schedules, brokers and projections.
Task<Result<std::vector<KindView>>> kinds(System& system);
/// Those of a kind whose ids start with `prefix` and sort after `after`. Fewer only at the end.
Task<Result<std::vector<ActorRow>>> actors(System& system, std::string kind, std::string prefix,
                                           std::string after, std::size_t limit);
/// With its newest snapshot as its state. NotFound if it has stored nothing.
Task<Result<ActorView>> actor(System& system, std::string kind, std::string id);
/// Newest first, from the one below `before`, or from the last if that is 0. Fewer if they are
/// large, and none only at the end.
Task<Result<std::vector<EventView>>> events(System& system, std::string kind, std::string id,
                                            std::uint64_t before, std::size_t limit);
/// All but its `verbs`. NotFound if the sender has settled it.
Task<Result<DeliveryTrace>> delivery(System& system, Item item);

// The rest stand in, for a store at rest, for what a running system asks its actors.

/// Held deliveries, the oldest unsettled one to each destination, and timers that are overdue.
Task<Result<StuckPage>> findStuck(System& system, StuckQuery query);
Task<Result<RunStatus>> runStatus(System& system, std::string kind, std::string id);
Task<Result<std::vector<RunStep>>> runSteps(System& system, std::string kind, std::string id,
                                            std::uint32_t first, std::size_t limit);
Task<Result<std::vector<ScheduleStatus>>> schedules(System& system, std::string after,
                                                    std::size_t limit);
Task<Result<queue::Stats>> queueStats(System& system, std::string broker);
Task<Result<std::vector<queue::DeadLetter>>> deadLetters(System& system, std::string broker,
                                                         queue::ListDead page);

}  // namespace perdure::admin::stored
