#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "perdure/perdure.hpp"
#include "perdure/queue/queue.hpp"
#include "support/catch.hpp"

namespace perdure::queue {

using namespace std::chrono_literals;
using test::failsWith;
using test::must;
using Bodies = std::vector<std::string>;

template <class T>
Bodies bodiesOf(const std::vector<T>& messages) {
  Bodies bodies;
  for (const auto& message : messages) bodies.push_back(message.body);
  return bodies;
}

inline Task<Result<void>> hostBroker(System& system, BrokerOptions options, Broker* broker) {
  PERDURE_TRY(*broker, spawnBroker(system, "broker", options));
  system.expose(*broker);
  co_return {};
}

inline Task<Result<void>> doNothing(System& /*system*/) { co_return {}; }

/// A broker on one node, asked about its queue "q" from outside or from a second node.
struct Rig {
  explicit Rig(BrokerOptions options = {}, std::uint64_t seed = 1)
      : simulation(seed),
        server(simulation.addNode(
            "server", [this, options](System& s) { return hostBroker(s, options, &broker); })),
        client(simulation.addNode(
            "client", {.onDeadLetter = [this](const auto& letter) { unsent.push_back(letter); }},
            doNothing)) {}

  template <class M, class... A>
  Result<ReplyOf<M>> ask(A... fields) {
    return simulation.blockOn(broker.withTimeout(1h).ask<M>(fields...));
  }
  void send(const Bodies& bodies) {
    std::vector<Message> messages;
    for (const auto& body : bodies) messages.push_back({body});
    REQUIRE(must(ask<Send>("q", messages)).count == bodies.size());
  }
  std::vector<Received> receive(std::uint32_t limit = 1, Duration wait = {}) {
    return must(ask<Receive>("q", limit, wait));
  }
  void remove(const std::vector<Received>& messages) {
    REQUIRE(must(ask<Delete>(receiptsOf(messages))).empty());
  }
  QueueStats stats() {
    const auto queues = must(ask<GetStats>()).queues;
    const auto found = std::ranges::find(queues, "q", &QueueStats::name);
    return found == queues.end() ? QueueStats() : *found;
  }
  std::vector<Broker> remote() { return {client.system().remote<Protocol>("server/broker")}; }
  auto startReceiving(const Broker& way) {
    auto pending = simulation.launch(way.withTimeout(1h).ask<Receive>("q", 1U, 10min));
    simulation.advance(100ms);
    return pending;
  }

  /// What the client's system has reported.
  std::vector<perdure::DeadLetter> unsent;
  Broker broker;
  Simulation simulation;
  Simulation::Node& server;
  Simulation::Node& client;
};

}  // namespace perdure::queue
