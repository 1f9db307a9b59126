// To add a workload: derive from Workload in a new file, define a `Registered` there, and list the
// file in meson.build. The tests and `soak` then run it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/perdure.hpp"

namespace perdure::simulated {

class SharedStore;

/// One seed of one workload: its nodes, its limits, and its verdict.
class Trial {
 public:
  explicit Trial(std::uint64_t seed);

  Simulation& simulation() { return simulation_; }
  std::uint64_t below(std::uint64_t bound) { return simulation_.random(bound); }
  bool oneIn(std::uint64_t count) { return below(count) == 0; }
  /// The wall clock of a node whose clock has not jumped.
  Timestamp trueTime() const;

  /// The first promise that does not hold fails the trial.
  void expect(bool holds, std::string_view promise);
  const std::optional<std::string>& violation() const { return violation_; }

  /// For handlers: sometimes waits a little, and sometimes throws, until the faults stop.
  Task<void> misbehave();
  /// For the handlers of deliveries and timers, which must run without anyone touching the sender.
  void expectUnprompted();

  /// Hosts and exposes a kind. Its entities are numbered, and spread over the nodes.
  template <class A, class... Args>
  void host(System& system, std::string_view kind, Args... args) {
    system.expose(system.host<A>(kind, args...));
    if (std::ranges::find(kinds, kind) == kinds.end()) kinds.emplace_back(kind);
  }
  template <class A>
  ActorRef<A> entity(System& from, std::string_view kind, std::size_t number) {
    const std::string home = shared ? "" : nodes[number % nodes.size()]->name() + '/';
    return from.entities<A>(home + std::string(kind))[std::to_string(number)].withTimeout(timeout);
  }
  std::size_t nodeOf(const System& system) const;
  /// Whether the store says that an actor is no longer this node's, whatever the node believes.
  bool hasLost(const System& system, std::string_view kind, std::string_view name) const;

  std::vector<Simulation::Node*> nodes;
  /// There is one node or three. A workload that needs three says so in its constructor.
  bool needsPeers = false;
  std::vector<std::string> kinds;
  /// Randomly small.
  PersistenceOptions persistence;
  Duration timeout{};
  /// The nodes share one journal, so an entity lives wherever its partition does.
  bool shared = false;
  const SharedStore* store = nullptr;
  /// The seed has faults. Without them, a handler's own exception is the worst that happens.
  bool faulty = false;
  /// The faults are under way.
  bool stormy = false;
  /// The clients are at work.
  bool loading = true;
  /// All has settled, and the results are being read.
  bool checking = false;

 private:
  std::optional<std::string> violation_;
  Simulation simulation_;
};

/// The number of an entity that `Trial::entity` named.
std::uint32_t numberOf(std::string_view id);

/// Whether an asker who gets this code is warned that its message may have been stored.
bool mayBeStored(ErrorCode code);

/// What the clients were told of their requests, to compare with what was stored.
class Requests {
 public:
  /// A new token, from 1.
  std::uint64_t begin();
  template <class T>
  void answered(std::uint64_t token, const Result<T>& result) {
    answered(token, result ? nullptr : &result.error());
  }
  /// `stored` has each acknowledged token, none that was refused, and none twice.
  void check(Trial& trial, std::span<const std::uint64_t> stored) const;

 private:
  void answered(std::uint64_t token, const Error* error);

  std::vector<std::optional<Result<void>>> answers_;
};

/// Lives outside the nodes, so it remembers through crashes what they showed.
class Workload {
 public:
  explicit Workload(Trial& itsTrial) : trial(itsTrial) {}
  virtual ~Workload() = default;

  virtual Faults faults() const { return {}; }
  /// One seed in this many has no faults.
  virtual std::uint64_t calmOneIn() const { return 16; }
  /// Called for each node, once its options are chosen.
  virtual void adjust(Options& /*options*/) {}
  /// Called each time that a node starts.
  virtual void host(System& system) = 0;
  /// Runs for as long as the node does.
  virtual Task<Result<void>> serve(System& system);
  /// One random operation, by one of several clients on the node. A crash destroys it.
  virtual Task<void> act(System& system) = 0;
  /// Called a few times during the load, and not from a task, so it may restart nodes.
  virtual void intervene() {}
  /// The same, once, when the faults have stopped.
  virtual void conclude() {}
  /// What an operator does about a node that waits for a decision. Called for each node after each
  /// quiet time, until all has settled.
  virtual Task<Result<void>> operate(System& system);
  /// Whether a restore excuses that actor from having an empty ledger in the end.
  virtual bool mayKeepReceipts(std::string_view /*kind*/, std::string_view /*name*/) const {
    return false;
  }
  /// Called once all has settled, and again after every node has crashed and restarted.
  virtual Task<Result<void>> check(System& system) = 0;

  Trial& trial;
};

/// A persistent actor with the trial's limits, that knows its workload.
template <class Owner, class State, class P>
class Subject : public PersistentActor<State, P> {
 public:
  explicit Subject(Owner* workload) : workload_(*workload), trial_(workload->trial) {}
  PersistenceOptions options() const override { return trial_.persistence; }

 protected:
  std::uint32_t number() const { return numberOf(this->id()); }

  Owner& workload_;
  Trial& trial_;
};

using MakeWorkload = std::function<std::unique_ptr<Workload>(Trial&)>;
std::map<std::string, MakeWorkload>& workloads();

template <class W>
struct Registered {
  explicit Registered(const std::string& name) {
    workloads()[name] = [](Trial& trial) { return std::make_unique<W>(trial); };
  }
};

/// Runs it as "shared-NAME" on three nodes with one journal.
template <class W>
struct RegisteredShared {
  explicit RegisteredShared(const std::string& name) {
    workloads()["shared-" + name] = [](Trial& trial) {
      trial.shared = true;
      return std::make_unique<W>(trial);
    };
  }
};

/// The hash of the trace, or the broken promise followed by the simulation's report.
Result<std::uint64_t> runTrial(const std::string& workload, std::uint64_t seed);

}  // namespace perdure::simulated
