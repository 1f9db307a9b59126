// What the workloads have found, each cut down to the few steps that show it.
#include "perdure/journal/detail/journal.hpp"
#include "perdure/perdure.hpp"
#include "perdure/system/detail/node.hpp"
#include "perdure/testkit/detail/simulation_parts.hpp"
#include "support/catch.hpp"

namespace perdure::regressions {
namespace {

using namespace std::chrono_literals;
using test::failsWith;

struct Step {
  PERDURE_RECORD("regression.step");
};
struct Steps {
  using Events = perdure::Events<Step>;
  int count = 0;
  void apply(const Step&) { ++count; }
};
struct Ignore {
  bool afterWriting = false;
};
struct Pass {
  std::string to;
};
struct Strand {};
struct Count {
  using Reply = int;
};

struct Walker : PersistentActor<Steps, Messages<Step, Pass, Strand, Ignore, Count>> {
  Task<void> handle(Step step) { co_await persist(step); }
  Task<void> handle(Pass pass) { co_await persist(deliver<Step>(sibling(pass.to))); }
  Task<void> handle(Ignore request, Responder<void>) {
    if (request.afterWriting) co_await persist<Step>();
  }
  Task<void> handle(Strand) {
    co_await persist(deliver<Step>(system().entities<Walker>("unhosted")["z"]));
  }
  Task<Result<void>> onUnconfirmed(Unconfirmed late) override {
    co_await persist(abandonDelivery(late.id()));
    co_return {};
  }
  Task<int> handle(Count) { co_return state().count; }
};

Task<Result<void>> hostWalkers(System& system) {
  system.host<Walker>("walker");
  co_return {};
}

struct Walkers {
  explicit Walkers(std::uint64_t seed = 1, Limits limits = {})
      : simulation(seed), node(simulation.addNode("node", {.limits = limits}, hostWalkers)) {}

  ActorRef<Walker> walker(std::string_view id) {
    return node.system().entities<Walker>("walker")[id];
  }
  std::uint64_t ledgerRecords(std::string_view id) {
    const auto journal = detail::SimulationParts::of(node).node()->journal();
    const detail::Head head =
        test::must(simulation.blockOn(journal->head(detail::ActorKey::make("walker", id))));
    return head.last.ledger - head.trimmed.ledger;
  }

  Simulation simulation;
  Simulation::Node& node;
};

TEST_CASE_METHOD(Walkers, "a Responder dropped after a write does not say that nothing was done") {
  CHECK(failsWith(simulation.blockOn(walker("a").ask<Ignore>(false)), ErrorCode::Unavailable));
  CHECK(failsWith(simulation.blockOn(walker("a").ask<Ignore>(true)), ErrorCode::OutcomeUnknown));
  CHECK(simulation.blockOn(walker("a").ask<Count>()) == 1);
}

TEST_CASE("a sender that is unloaded as its last delivery settles still releases the receipt") {
  Walkers walkers(GENERATE(range(0U, 10U)), {.loadedEntities = 1});
  for (const char* sender : {"a", "b", "c"}) {
    REQUIRE(walkers.simulation.blockOn(walkers.walker(sender).ask<Pass>("z")));
  }
  walkers.simulation.advance(1min);
  CHECK(walkers.simulation.blockOn(walkers.walker("z").ask<Count>()) == 3);
  CHECK(walkers.ledgerRecords("z") == 0);
}

TEST_CASE_METHOD(Walkers, "an entity that has abandoned its last delivery is not woken again") {
  REQUIRE(simulation.blockOn(walker("a").ask<Strand>()));
  simulation.advance(1h);
  CHECK(node.system().metrics().recoveries == 1);
  CHECK(node.system().metrics().loadedActors == 0);
}

}  // namespace
}  // namespace perdure::regressions
