#pragma once

#include <string_view>

#include "perdure/actor/actor_ref.hpp"
#include "perdure/queue/messages.hpp"
#include "perdure/queue/options.hpp"

#pragma GCC visibility push(default)

namespace perdure {
class System;
}

namespace perdure::queue {

/// One persistent actor that holds any number of named queues. Reach one in another process with
/// `system.remote<queue::Protocol>("peer/name")`.
using Broker = ActorRef<Protocol>;

/// Starts the broker `name`, with the messages that the journal holds for it. Pass the result to
/// `System::expose` to let other processes reach it. Invalid if an option is out of range.
Result<Broker> spawnBroker(System& system, std::string_view name, BrokerOptions options = {});

}  // namespace perdure::queue

#pragma GCC visibility pop
