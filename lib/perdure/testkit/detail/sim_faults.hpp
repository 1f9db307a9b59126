#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <vector>

#include "perdure/testkit/detail/sim_node.hpp"
#include "perdure/testkit/detail/sim_world.hpp"
#include "perdure/testkit/simulation.hpp"

namespace perdure::detail {

/// Injects faults at random times, and undoes each after a random while or at `stop`. Each `start`
/// draws its own mixture of the kinds of fault, in which some kinds are absent.
class FaultInjector {
 public:
  FaultInjector(SimWorld& world, std::deque<SimNode>& nodes)
      : clock_(world.clock()), network_(world.network()), nodes_(nodes) {}

  void start(const Faults& faults);
  void stop();

 private:
  using Fault = void (FaultInjector::*)(SimNode&);

  void planNext();
  Duration aWhile();
  void mendLater(std::function<void()> mend);
  void restartLater(SimNode& node);

  void crash(SimNode& node);
  void crashAtCommit(SimNode& node);
  void shutDown(SimNode& node);
  void failCommits(SimNode& node);
  void slowDisk(SimNode& node);
  void fillDisk(SimNode& node);
  void jumpClock(SimNode& node);
  void pause(SimNode& node);
  void stallThread(SimNode& node);
  void partition(SimNode& node);
  void resetConnection(SimNode& node);
  void silenceConnection(SimNode& node);
  void degradeNetwork(SimNode& node);

  SimClock& clock_;
  SimNetwork& network_;
  std::deque<SimNode>& nodes_;
  /// The next fault is drawn from these. Each kind is here as many times as its weight.
  std::vector<Fault> mixture_;
  Duration every_{};
  /// Counts the calls of `stop`, so that a fault planned before one is dropped.
  std::uint64_t round_ = 0;
  std::uint64_t lastMend_ = 0;
  /// What undoes each fault that is still in force.
  std::map<std::uint64_t, std::function<void()>> mends_;
  bool networkDegraded_ = false;
};

}  // namespace perdure::detail
