#include <cstdlib>
#include <set>
#include <stdexcept>

#include "perdure/perdure.hpp"
#include "support/catch.hpp"

namespace perdure::counting {

using namespace std::chrono_literals;
using test::failsWith;

// From here to the end of the first test is the example of docs/testing.md.
struct Add {
  using Reply = int;
  int amount = 0;
  PERDURE_RECORD("counter.add", amount);
};
struct Total {
  using Events = perdure::Events<Add>;
  int value = 0;
  void apply(const Add& event) { value += event.amount; }
};
struct Counter : PersistentActor<Total, Messages<Add>> {
  Task<int> handle(Add add) {
    co_await persist(add);
    co_return state().value;
  }
};

Task<Result<void>> app(System& system) {
  system.host<Counter>("counter");
  co_return {};
}

TEST_CASE("a count survives a crash, and a failed write does not count") {
  Simulation simulation(GENERATE(range(0U, 20U)));
  auto& node = simulation.addNode("server", app);
  const auto add = [&](int amount) {
    return simulation.blockOn(node.system().entities<Counter>("counter")["ada"].ask<Add>(amount));
  };
  REQUIRE(add(5) == 5);
  node.failNextCommit();
  REQUIRE_FALSE(add(100));
  node.crash();
  node.restart();
  REQUIRE(add(1) == 6);
}

bool reports(const Simulation& simulation, std::string_view words) {
  UNSCOPED_INFO(simulation.report());
  return simulation.report().find(words) != std::string::npos;
}

struct OneNode {
  explicit OneNode(std::uint64_t seed = 1, Options options = {})
      : simulation(seed), node(simulation.addNode("server", std::move(options), app)) {}

  ActorRef<Counter> ada() { return node.system().entities<Counter>("counter")["ada"]; }
  Result<int> add(int amount) { return simulation.blockOn(ada().ask<Add>(amount)); }

  Simulation simulation;
  Simulation::Node& node;
};

TEST_CASE_METHOD(OneNode, "a held commit keeps its answer back until it is released") {
  node.holdCommits();
  const auto adding = simulation.launch(ada().ask<Add>(5));
  simulation.advance(1s);
  CHECK_FALSE(adding.ready());
  CHECK(reports(simulation, "counter/ada handling counter.add waits for a commit"));
  SECTION("released") {
    node.releaseCommits();
    CHECK(simulation.wait(adding) == 5);
  }
  SECTION("lost in a crash") {
    node.restart();
    CHECK(failsWith(simulation.wait(adding), ErrorCode::OutcomeUnknown));
    CHECK(add(1) == 1);
  }
}

TEST_CASE_METHOD(OneNode, "a commit can be made to fail before or after it lands") {
  node.failNextCommit(CommitFailure::BeforeLanding);
  CHECK(failsWith(add(100), ErrorCode::Unavailable));
  node.failNextCommit(CommitFailure::AfterLanding);
  CHECK(failsWith(add(10), ErrorCode::OutcomeUnknown));
  CHECK(add(1) == 11);
}

TEST_CASE_METHOD(OneNode, "a full disk refuses writes until it has room, also after a restart") {
  node.setDiskFull(true);
  CHECK(failsWith(add(100), ErrorCode::Full));
  node.restart();
  CHECK(failsWith(add(100), ErrorCode::Full));
  node.setDiskFull(false);
  CHECK(add(1) == 1);
}

TEST_CASE_METHOD(
    OneNode, "a slow disk or a pause makes an ask time out, and it takes effect if it had begun") {
  const bool paused = GENERATE(false, true);
  CHECK(add(100) == 100);
  paused ? node.pause() : node.setDiskDelay(1min);
  CHECK(failsWith(add(10), ErrorCode::TimedOut));
  paused ? node.resume() : node.setDiskDelay(0s);
  if (!paused) simulation.advance(2min);
  CHECK(add(1) == (paused ? 101 : 111));
}

TEST_CASE_METHOD(OneNode, "a node that is down has no system, and old references give errors") {
  const ActorRef<Counter> old = ada();
  REQUIRE(add(5) == 5);
  SECTION("crashed") { node.crash(); }
  SECTION("shut down") { CHECK(node.shutdown()); }
  CHECK_FALSE(node.running());
  CHECK_THROWS_AS(node.system(), std::logic_error);
  node.restart();
  CHECK(failsWith(simulation.blockOn(old.ask<Add>(100)), ErrorCode::Stopped));
  CHECK(add(1) == 6);
}

TEST_CASE_METHOD(OneNode, "a stuck run says who waits for what instead of hanging") {
  node.holdCommits();
  const auto stuck = simulation.blockOn(ada().withTimeout(Duration::max()).ask<Add>(1));
  CHECK(failsWith(stuck, ErrorCode::TimedOut,
                  "the test: a task waits for an answer from counter/ada"));
  CHECK(failsWith(stuck, ErrorCode::TimedOut, "server: journal-writer is held"));
}

TEST_CASE_METHOD(OneNode, "nodes are each other's peers, whichever came first, until partitioned") {
  auto& later = simulation.addNode("later", app);
  later.system().expose(later.system().entities<Counter>("counter"));
  const auto bob = node.system().entities<Counter>("later/counter")["bob"];
  CHECK(simulation.blockOn(bob.ask<Add>(1)) == 1);
  simulation.partition(node, later);
  simulation.advance(1min);
  CHECK(failsWith(simulation.blockOn(bob.ask<Add>(100)), ErrorCode::Unavailable));
  simulation.heal();
  simulation.advance(1min);
  CHECK(simulation.blockOn(bob.ask<Add>(1)) == 2);
}

struct Tell {
  using Reply = Timestamp;
};
struct Clock : Actor<Messages<Tell>> {
  Task<Timestamp> handle(Tell) { co_return now(); }
};

TEST_CASE_METHOD(OneNode, "simulated time begins in 2030, and a node's clock can be set") {
  const auto clock = node.system().spawn<Clock>("clock");
  const auto hours = [&] {
    const Timestamp now = test::must(simulation.blockOn(clock.ask<Tell>()));
    return (now - std::chrono::sys_days(std::chrono::year(2030) / 1 / 1)) / 1h;
  };
  simulation.advance(10h);
  CHECK(hours() == 10);
  node.jumpClock(-3h);
  CHECK(hours() == 7);
  CHECK(simulation.elapsed() / 1h == 10);
}

Task<Result<void>> throwingApp(System&) {
  throw std::runtime_error("no luck");
  co_return {};
}

TEST_CASE("a node outlives its App, whose failure is kept and is in the report") {
  Simulation simulation(1);
  auto& node = simulation.addNode("server", throwingApp);
  CHECK(node.running());
  REQUIRE(node.appResult());
  CHECK_FALSE(*node.appResult());
  CHECK(reports(simulation, "no luck"));
}

TEST_CASE_METHOD(OneNode, "a node with a bad name or bad options is refused") {
  for (const char* name : {"server", "", "a/b", "a:b", "two words", "10.0.0.1", "localhost"}) {
    CHECK_THROWS_AS(simulation.addNode(name, app), std::invalid_argument);
  }
  CHECK_THROWS_AS(simulation.addNode("other", {.threads = 0}, app), std::invalid_argument);
  CHECK_THROWS_AS(simulation.addNode("other", {.listen = "nowhere"}, app), std::invalid_argument);
  CHECK(simulation.addNode("other", app).running());
}

TEST_CASE("random faults fail some requests, lose no acknowledged one, and can be stopped") {
  std::set<std::optional<ErrorCode>> outcomes;
  // Which seeds show which errors changes with every read that a node makes.
  for (std::uint64_t seed = 0; seed < 10 || (seed < 200 && outcomes.size() < 4); ++seed) {
    OneNode one(seed, {.threads = 2});
    one.simulation.startFaults({.every = 10ms});
    int acknowledged = 0;
    for (int attempt = 0; attempt < 40; ++attempt) {
      REQUIRE(one.simulation.runUntil([&] { return one.node.running(); }));
      const Result<int> added = one.add(1);
      outcomes.insert(test::codeOf(added));
      acknowledged += added ? 1 : 0;
    }
    one.simulation.stopFaults();
    const int total = test::must(one.add(0));
    CHECK(total >= acknowledged);
    CHECK(total <= 40);
  }
  CHECK(outcomes.size() >= 4);
}

// NOLINTBEGIN(concurrency-mt-unsafe): there is one thread
TEST_CASE("PERDURE_SEED takes the place of the seed, and must be a number") {
  if (std::getenv("PERDURE_SEED") != nullptr) return;
  const std::uint64_t hash = OneNode(77).simulation.traceHash();
  setenv("PERDURE_SEED", "77", 1);
  CHECK(OneNode(1).simulation.traceHash() == hash);
  CHECK(reports(Simulation(1), "PERDURE_SEED=77"));
  setenv("PERDURE_SEED", "7x", 1);
  CHECK_THROWS_AS(Simulation(1), std::invalid_argument);
  unsetenv("PERDURE_SEED");
}
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace perdure::counting
