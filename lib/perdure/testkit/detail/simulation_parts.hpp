// The inside of a Simulation, for the library's own tests.
#pragma once

#include <cstdint>
#include <deque>
#include <exception>

#include "perdure/testkit/detail/sim_faults.hpp"
#include "perdure/testkit/detail/sim_node.hpp"
#include "perdure/testkit/detail/sim_world.hpp"
#include "perdure/testkit/simulation.hpp"

namespace perdure::detail {

struct SimulationParts {
  explicit SimulationParts(std::uint64_t itsSeed) : seed(itsSeed), world(itsSeed) {}

  static SimulationParts& of(Simulation& simulation) { return *simulation.parts_; }
  static SimNode& of(Simulation::Node& node) { return node.node_; }

  /// The two halves of `Simulation::addNode`: the node is down until its `restart`.
  Simulation::Node& declareNode(std::string name, Options options, App app);
  /// Runs until every node that is up has called its App, unless a task is the caller.
  void finishStarting();

  const std::uint64_t seed;
  const int exceptionsBefore = std::uncaught_exceptions();
  SimWorld world;
  SimMachine& tester = world.addMachine("the test");
  Scheduler& scheduler = tester.addScheduler();
  /// Those of all nodes, and those that each node is told of when it starts.
  SimNode::Peers addresses, peers;
  std::deque<SimNode> nodes;
  std::deque<Simulation::Node> handles;
  FaultInjector faults{world, nodes};
};

}  // namespace perdure::detail
