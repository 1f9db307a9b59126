// Actors, queues and projections, of a running system or a store at rest.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "perdure/admin/detail/paging.hpp"
#include "perdure/queue/broker.hpp"
#include "perdure/system/system.hpp"

namespace perdure::admin {

Task<Result<Page<KindView>>> pageOfKinds(System& system, Window window);
Task<Result<Page<ActorRow>>> listActors(System& system, std::string kind, std::string prefix,
                                        Window window);
/// As it is in memory, and for the rest as it is stored.
Task<Result<ActorView>> showActor(System& system, std::string kind, std::string id);
Task<Result<Page<EventView>>> listEvents(System& system, std::string kind, std::string id,
                                         std::uint64_t before, std::size_t limit);
Task<Result<DeliveryTrace>> traceDelivery(System& system, Item item);

/// NotFound unless this system has spawned that broker.
Result<queue::Broker> brokerAt(System& system, const std::string& name);
/// Those that the program has spawned, or all in a store at rest.
Task<Result<std::vector<BrokerView>>> listBrokers(System& system);
Task<Result<std::vector<queue::DeadLetter>>> readDeadLetters(System& system, std::string broker,
                                                             queue::ListDead which);
Task<Result<Page<queue::DeadLetter>>> listDeadLetters(System& system, std::string broker,
                                                      queue::ListDead which);

Task<Result<std::vector<projection::Status>>> listProjections(System& system);

}  // namespace perdure::admin
