// A simulated database that several nodes share, with the leases and fences of the PostgreSQL
// journal. It passes the same conformance suite as the real journals. It is never restored.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "perdure/journal/detail/journal.hpp"
#include "perdure/journal/detail/leases.hpp"
#include "perdure/journal/detail/watchers.hpp"
#include "perdure/testkit/simulation.hpp"

namespace perdure::detail {
class SimMachine;
}

namespace perdure::simulated {

/// It outlives the lives of its nodes.
class SharedStore {
 public:
  SharedStore(Simulation& simulation, std::uint32_t partitions)
      : simulation_(simulation), partitions_(partitions) {}

  /// Like `Simulation::addNode`, but the node is down until its `restart`.
  Simulation::Node& declareNode(const std::string& name, Options options, App app);
  /// The journal of one process on `machine`. The node in its heartbeats is named after the
  /// machine. While the store is `faulty`, it cuts the process off for up to twice `lease` at a
  /// time.
  std::unique_ptr<detail::Journal> open(detail::SimMachine& machine, Duration lease);

  /// The node that holds an actor's partition; empty if there is none.
  std::string ownerOf(std::string_view kind, std::string_view name) const;
  /// Until then, all that the node asks of the store fails.
  void cutOff(const std::string& node, Duration until) { cutOffUntil_[node] = until; }

  /// While it is set, calls fail now and then, before or after they take effect, and nodes are cut
  /// off for a while.
  bool faulty = false;
  /// As if all nodes were on one machine: a lease ends with its process. Otherwise it runs out.
  bool seesProcessesEnd = true;
  void calm() {
    faulty = false;
    cutOffUntil_.clear();
  }

 private:
  class Session;

  struct Record {
    std::string frame;
    Timestamp time;
  };
  struct Actor {
    detail::PerStream<std::vector<Record>> records;
    detail::PerStream<std::uint64_t> trimmed;
    Timestamp wake = detail::never;
    std::map<std::uint64_t, detail::Snapshot> snapshots;
    std::uint64_t purged = 0;
  };
  struct Member {
    std::uint64_t incarnation = 0;
    std::string address;
    Duration expires{};
    bool replaced = false;
  };
  struct Partition {
    std::string node;
    std::uint64_t incarnation = 0;
    std::uint64_t epoch = 0;
  };

  bool isLive(const std::string& node, std::uint64_t incarnation) const;
  detail::LeaseView view() const;

  Simulation& simulation_;
  std::vector<Partition> partitions_;
  std::map<std::string, Member> members_;
  std::map<std::string, Duration> cutOffUntil_;
  std::map<std::string, Actor, std::less<>> actors_;
  /// The events of each tag, from position 1. Deleted ones stay.
  std::map<std::string, std::vector<detail::TaggedEvent>, std::less<>> tags_;
  detail::Watchers watchers_;
  std::map<std::uint64_t, const detail::Schema*> types_;
  std::map<std::string, std::string> peerStores_;
  std::map<std::string, std::string> bookmarks_;
  /// The values of all indexes, by index, key and actor.
  std::map<std::array<std::string, 3>, std::string> indexes_;
};

}  // namespace perdure::simulated
