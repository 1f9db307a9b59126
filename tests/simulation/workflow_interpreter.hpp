// The workflow that runs a random program, and the actors that it calls.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>

#include "perdure/workflow/workflow.hpp"
#include "simulation/workflow_oracle.hpp"

namespace perdure::simulated::flows {

struct Job {
  /// Its seed again.
  using Reply = std::uint64_t;
  std::uint64_t seed = 0;
  std::uint32_t depth = 0;
  /// The id of the run that it descends from, and its node. Empty for that run itself.
  std::string root{};
  std::uint32_t node = 0;
  /// The operation that has started it, if it is a child.
  EffectId origin{};
  PERDURE_RECORD("flows.job", seed, depth, root, node, origin);
};

struct Nudge {
  std::uint64_t token = 0;
  PERDURE_RECORD("flows.nudge", token);
};

struct Entry {
  EffectId id;
  bool refused = false;
  PERDURE_RECORD("flows.entry", id, refused);
};
struct Entries {
  using Events = perdure::Events<Entry>;
  StoredCalls counts;
  void apply(const Entry& entry) { ++counts[entry.id]; }
  PERDURE_RECORD("flows.entries", counts);
};
struct ShowEntries {
  using Reply = Entries;
  PERDURE_RECORD("flows.showEntries");
};

class Interpreter;

/// What the runs of one trial share, outside the nodes.
class World {
 public:
  static constexpr std::uint32_t registers = 3;

  /// With `oneNode`, every run and every actor lives on the first node.
  World(Trial& itsTrial, bool oneNode);

  void host(System& system);
  /// These two give those of the node that the number chooses.
  Workflows<Interpreter> runs(System& from, std::uint64_t node) const;
  ActorRef<Messages<Entry, ShowEntries>> registerOf(System& from, std::uint64_t number);

  const Program& programOf(const Job& job);
  /// An attempt of a step or of a compensation, at the provider. `operation` is null for the steps
  /// around the program.
  Task<Result<std::uint64_t>> attempt(System& system, EffectId id, const Operation* operation,
                                      Trace trace, Attempt attempt);
  /// The attempt of a run's first step, which tells it its round.
  Task<Result<std::uint32_t>> greet(std::string run, Job job, Attempt attempt);

  Trial& trial;
  Oracle oracle{trial};
  const Duration pace;
  /// Every run that has begun a step, in any history.
  std::map<std::string, Job> jobs;
  /// The child that each operation has started.
  std::map<EffectId, std::string> children;

 private:
  const bool oneNode_;
  const std::size_t maxRunningSteps_;
  std::map<std::pair<std::uint64_t, std::uint32_t>, Program> programs_;
  /// Each attempt that is under way on a node shares its entry.
  std::map<const System*, std::shared_ptr<int>> running_;
};

class Interpreter : public Workflow<Job, Signals<Nudge>> {
 public:
  Interpreter(World* world, System* system) : world_(*world), system_(*system) {}
  Flow<Result<std::uint64_t>> run(Job job);

 private:
  using Saw = Observation::Kind;

  Flow<Result<void>> sequence(const std::vector<Operation>* operations);
  Flow<Result<void>> perform(const Operation* operation);
  Flow<Result<std::uint64_t>> affect(const Operation* operation);
  Flow<Result<void>> branch(const Operation* operation);
  Flow<Result<void>> bare(const Operation* operation);
  template <class A>
  Flow<Result<void>> beside(const Operation* operation, Flow<A> first);
  template <class A, class B>
  Flow<Result<void>> together(const Operation* operation, Flow<A> first, Flow<B> second);
  /// These two give the library's own Flow: of a step or a child, and of a call.
  Flow<Result<std::uint64_t>> valued(const Operation* operation);
  Flow<Result<void>> called(const Operation* operation);
  /// These note what an operation has given, and register its compensation.
  Result<void> took(const Operation* operation, const Result<std::uint64_t>& outcome);
  Result<void> took(const Operation* operation, const Result<void>& outcome);
  Result<void> took(const Operation* operation, const std::optional<Nudge>& nudge);
  static Result<void> took(const Operation*, std::monostate) { return {}; }
  void lost(const std::vector<Operation>& operations);
  Job jobOfChild(const Operation* operation) const;
  Flow<void> wait(const Operation* operation);
  Flow<Result<std::uint64_t>> attempting(const Operation* operation, std::uint32_t number);
  void registerUndo(const Operation* operation, std::uint32_t number);
  EffectId effect(std::uint32_t operation, bool undoes = false) const {
    return {id(), round_, operation, undoes};
  }

  World& world_;
  System& system_;
  Job job_;
  std::uint32_t round_ = 0;
  /// All branches add to it, so it also shows the order in which they went on.
  Trace trace_;
  /// Whether `run` has returned or thrown.
  bool ended_ = false;
};

}  // namespace perdure::simulated::flows
