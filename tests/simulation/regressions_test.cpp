// What the workloads have found, each cut down to the few steps that show it.
#include <set>

#include "perdure/actor/detail/shard.hpp"
#include "perdure/delivery/detail/outbox.hpp"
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
struct Linger {
  PERDURE_RECORD("regression.linger");
};
struct Stumble {
  PERDURE_RECORD("regression.stumble");
};
struct Strand {};
struct Detain {};
struct Plan {};
struct Hurry {};
struct Trip {
  PERDURE_RECORD("regression.trip");
};
struct Count {
  using Reply = int;
};

Task<Result<void>> replyLate(Responder<void> responder) {
  co_await sleep(30min);
  responder.reply({});
  co_return {};
}

struct Walker : PersistentActor<Steps, Messages<Step, Pass, Strand, Detain, Linger, Plan, Stumble,
                                                Hurry, Trip, Ignore, Count>> {
  Task<void> handle(Step step) { co_await persist(step); }
  Task<void> handle(Pass pass) { co_await persist(deliver<Step>(sibling(pass.to))); }
  Task<void> handle(Ignore request, Responder<void>) {
    if (request.afterWriting) co_await persist<Step>();
  }
  Task<void> handle(Strand) {
    co_await persist(deliver<Step>(system().entities<Walker>("unhosted")["z"]));
  }
  Task<void> handle(Detain) { co_await persist(deliver<Linger>(sibling("z"))); }
  Task<void> handle(Linger, Responder<void> responder) {
    co_await persist<Step>();
    background(replyLate(std::move(responder)));
  }
  Task<void> handle(Plan) { co_await persist(schedule<Stumble>("key", now() + 1s)); }
  Task<void> handle(Hurry) {
    persistAsync(schedule<Trip>("key", now()));
    co_return;
  }
  Task<Result<void>> handle(Trip) {
    persistAsync<Step>();
    co_return fail(ErrorCode::Unavailable, "tripped");
  }
  Task<Result<void>> handle(Stumble) {
    if (!std::exchange(stumbled, true)) co_return fail(ErrorCode::Unavailable, "not yet");
    co_await persist<Step>();
    co_return {};
  }
  Task<Result<void>> onUnconfirmed(Unconfirmed late) override {
    persistAsync(abandonDelivery(late.id()));
    co_return {};
  }
  Task<int> handle(Count) { co_return state().count; }

  bool stumbled = false;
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

TEST_CASE_METHOD(Walkers, "a delivery that is abandoned while it is handled leaves no receipt") {
  REQUIRE(simulation.blockOn(walker("a").ask<Detain>()));
  SECTION("while its sender runs on") {}
  SECTION("as its sender stops") {
    simulation.advance(1s);
    node.holdCommits();
    simulation.advance(10min);
    walker("a").stop();
    simulation.advance(1s);
    node.releaseCommits();
  }
  simulation.advance(1h);
  CHECK(simulation.blockOn(walker("z").ask<Count>()) == 1);
  CHECK(ledgerRecords("z") == 0);
}

/// Gives how many times an eviction asked about an actor that was no longer loaded.
Task<Result<int>> evictNobodyUntilEmpty(System& system) {
  int strays = 0;
  while (system.metrics().loadedActors != 0) {
    detail::Shard& shard = *detail::Shard::here();
    std::set<const detail::Target*> loaded;
    shard.select([&](const detail::Target& target) { return !loaded.insert(&target).second; });
    const auto nobody = [&](const detail::Target& target) {
      strays += loaded.contains(&target) ? 0 : 1;
      return false;
    };
    shard.evict(nobody, {ErrorCode::Unavailable, "evicted"});
    co_await yield();
  }
  co_return strays;
}

TEST_CASE("a batch that has partly landed holds on to no actor that has gone") {
  Walkers walkers(GENERATE(range(0U, 10U)));
  constexpr int count = 200;
  for (int number = 0; number < count; ++number) {
    REQUIRE(walkers.simulation.blockOn(walkers.walker(std::to_string(number)).ask<Count>()));
  }
  walkers.node.holdCommits();
  for (int number = 0; number < count; ++number) {
    REQUIRE(walkers.walker(std::to_string(number)).tell<Step>());
    walkers.walker(std::to_string(number)).stop();
  }
  walkers.simulation.advance(1s);
  std::optional<Result<int>> strays;
  System& system = walkers.node.system();
  system.launch(evictNobodyUntilEmpty(system), [&](Result<int> result) { strays = result; });
  walkers.node.releaseCommits();
  REQUIRE(walkers.simulation.runUntil([&] { return strays.has_value(); }));
  CHECK(strays == 0);
}

TEST_CASE("a delivery of an earlier incarnation holds back no later one's release") {
  const auto target = detail::Target::make(nullptr, {}, "walker", "z");
  const detail::RawId earlier{1, {1, 1}};
  const detail::RawId later{2, {2, 2}};
  detail::Outbox outbox;
  detail::Lane& lane = outbox.laneTo(target->address());
  outbox.add(lane, earlier, 0, {}, {});
  outbox.remove(outbox.add(lane, later, 0, {}, {}));
  CHECK(!lane.findToken(earlier.token)->owed);
  CHECK(lane.findToken(later.token)->owed);
  CHECK(outbox.releaseFor(*lane.findToken(later.token)) == later);
}

TEST_CASE_METHOD(Walkers, "a partly done timer is held only if the write that set it was stored") {
  const bool lost = GENERATE(false, true);
  REQUIRE(simulation.blockOn(walker("a").ask<Count>()) == 0);
  node.holdCommits();
  if (lost) node.failNextCommit();
  REQUIRE(walker("a").tell<Hurry>());
  simulation.advance(1s);
  node.releaseCommits();
  simulation.advance(1min);
  CHECK(simulation.blockOn(walker("a").ask<Count>()) == (lost ? 0 : 1));
  CHECK(node.system().metrics().heldDeliveries == (lost ? 0U : 1U));
}

TEST_CASE_METHOD(Walkers, "a timer that failed while the clock was fast is retried in good time") {
  REQUIRE(simulation.blockOn(walker("a").ask<Plan>()));
  node.jumpClock(24h);
  simulation.advance(2s);
  node.jumpClock(-24h);
  simulation.advance(1min);
  CHECK(simulation.blockOn(walker("a").ask<Count>()) == 1);
}

}  // namespace
}  // namespace perdure::regressions
