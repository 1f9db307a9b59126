// Looking into the actors of a running system, and acting on them, from any node of its cluster.
// None of it waits in an actor's mailbox, since the actors that matter most are those that take no
// messages. Call these on one of the system's schedulers.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "perdure/system/detail/inspection/views.hpp"
#include "perdure/system/system.hpp"

namespace perdure::detail::inspection {

/// What this node hosts and has spawned, without the library's own means of inspection.
std::vector<KindView> hostedKinds(System& system);
/// The one of those that has this actor.
std::optional<KindView> hostedKindOf(System& system, std::string_view kind, std::string_view id);

Task<Result<ClusterView>> viewCluster(System& system);

/// The deliveries, timers, actors and peers that are stuck on any node. It lists each held
/// delivery, but of those that are still sent only the oldest to each destination. It loads
/// nothing.
Task<Result<StuckPage>> findStuck(System& system, StuckQuery query);

/// Loads a persistent actor if need be, and shows only what is durable. NotFound if it has stored
/// nothing and is not loaded.
Task<Result<ActorView>> viewActor(System& system, std::string kind, std::string id);

// The actions give NotFound for what is gone, and complete once their effect is durable.

/// Ends the pause before the next attempt at a delivery or a timer.
Task<Result<void>> retryNow(System& system, Item item);
/// Also for a delivery that is not held. One that is abandoned may have been handled, or still be.
/// Compensate is Invalid for one that is known to be handled, and Unavailable while a copy may be
/// under way. For a peer's actor or a plain one, it may not be known. Abandon also drops a timer.
/// With `seen`, it is NotFound if the delivery has since come to be held, or has ceased to be.
Task<Result<void>> decide(System& system, Item item, Decision decision,
                          std::optional<Trouble> seen = {});
/// Starts an actor anew from what it has stored, also one that has failed.
Task<Result<void>> restart(System& system, std::string kind, std::string id);
Task<Result<void>> snapshot(System& system, std::string kind, std::string id);
/// As if the actor had persisted `purge()` and then restarted. Its events need not be readable.
Task<Result<void>> purge(System& system, std::string kind, std::string id);
/// On every node.
Task<Result<void>> acceptPeerStore(System& system, std::string peer);

}  // namespace perdure::detail::inspection
