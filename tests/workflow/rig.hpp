// A workflow whose code each test gives as a function, and the outside world that it acts on.
#pragma once

#include <functional>
#include <map>
#include <perdure/testkit/crash_trial.hpp>
#include <set>
#include <string>
#include <vector>

#include "support/catch.hpp"

namespace perdure::test {

using namespace std::chrono_literals;

struct Job {
  using Reply = std::string;
  std::string text;
  int count = 0;
  PERDURE_RECORD("test.job", text, count);
};
struct Note {
  int number = 0;
  PERDURE_RECORD("test.note", number);
};
struct Other {
  PERDURE_RECORD("test.other");
};

class Script;
using Outcome = Result<std::string>;

/// It lies outside the node, so a crash undoes nothing in it.
struct World {
  using Code = Flow<Outcome> (*)(Script&, Job);
  explicit World(Code itsCode) : code(itsCode) {}

  /// Takes effect once for each key, after which it takes `delay` and gives `name` or an error.
  Task<Outcome> act(std::string name, Attempt attempt, Duration delay = {});
  /// The names of the effects, in order and with spaces between.
  std::string effects() const;

  Code code;
  WorkflowOptions options;
  /// What `act` gives for these names. Unavailable and Rejected have no effect.
  std::map<std::string, Error> errors;
  std::map<std::string, std::vector<Attempt>> attempts;
  std::vector<std::pair<std::string, std::string>> keysAndNames;
  int running = 0, mostRunning = 0;
  /// Of the node's present life.
  System* system = nullptr;
};

struct Add {
  int amount = 0;
  PERDURE_RECORD("test.add", amount);
};
struct GetSum {
  using Reply = int;
};
struct Sum {
  using Events = perdure::Events<Add>;
  int total = 0;
  void apply(const Add& add) { total += add.amount; }
};
/// Refuses to go below zero.
class Adder : public PersistentActor<Sum, Messages<Add, GetSum>> {
 public:
  Task<Result<void>> handle(Add add) {
    if (state().total + add.amount < 0) co_return fail("overdrawn");
    co_await persist(add);
    co_return {};
  }
  Task<int> handle(GetSum) { co_return state().total; }
};

class Script : public Workflow<Job, Signals<Note, Other>> {
 public:
  explicit Script(World* itsWorld) : world(*itsWorld) {}
  Flow<Outcome> run(Job job) { return world.code(*this, std::move(job)); }

  /// A step that calls `World::act`.
  Flow<Outcome> act(const std::string& name, Duration delay = {}, StepOptions options = {});
  void undoWith(const std::string& name);
  Workflows<Script> kind() const { return workflows<Script>(*world.system, "script"); }
  ActorRef<Adder> adder(std::string_view name) const {
    return world.system->entities<Adder>("adder")[name];
  }

  using Workflow::all, Workflow::any, Workflow::call, Workflow::child, Workflow::compensate,
      Workflow::continueAsNew, Workflow::detachedChild, Workflow::id, Workflow::now,
      Workflow::patched, Workflow::random, Workflow::receive, Workflow::sleepFor,
      Workflow::sleepUntil, Workflow::step;

  World& world;
};

Workflows<Script> hostScript(System& system, World& world);

/// The run "r" of a world's code, in a trial.
struct Stage {
  Stage(CrashTrial& itsTrial, World::Code code, WorkflowOptions options = {});

  void start(const std::string& text = {}, int count = 0) const {
    must(run.start<Job>(text, count));
  }
  RunStatus status() const { return must(run.status()); }
  /// Lets that much time pass first.
  RunState stateAfter(Duration time) const;
  int sumOf(const std::string& adder) const;

  CrashTrial& trial;
  World world;
  TrialWorkflows<Script> runs;
  TrialRun<Script> run;
};

/// Runs `scenario` with a crash at every commit.
void atEveryCommit(World::Code code, const std::function<void(Stage&)>& scenario,
                   const WorkflowOptions& options = {});
/// Runs it only with no crash.
void withoutCrash(World::Code code, const std::function<void(Stage&)>& scenario,
                  const WorkflowOptions& options = {});

inline bool mentions(const std::string& text, std::string_view words) {
  UNSCOPED_INFO(text);
  return text.find(words) != std::string::npos;
}

}  // namespace perdure::test
