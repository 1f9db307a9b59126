// The memory budget: what it covers, and that no one user of it starves the rest.
#include "overload/rig.hpp"

namespace perdure::test {
namespace {

constexpr std::size_t budget = std::size_t{4} << 20;
const Options small{.limits = {.memory = budget}, .onDeadLetter = [](const DeadLetter&) {}};
const std::string filling(10'000, 'x');

Task<Result<void>> tellUntilRefused(OverloadRig& rig, std::string kind, int actors, int& told) {
  for (told = 0; told < 10'000; ++told) {
    const Result<void> sent =
        rig.worker(std::to_string(told % actors), kind).tell<Work>(1s, filling);
    if (!sent && sent.error().code == ErrorCode::Full) co_return {};
  }
  co_return fail("nothing was refused");
}

TEST_CASE("mailboxes together stay within the budget, and leave room for one more") {
  OverloadRig rig(small);
  const int actors = GENERATE(1, 30);
  int told = 0;
  rig.onNode(tellUntilRefused(rig, "worker", actors, told));
  CHECK(told * filling.size() > budget / 8);
  CHECK(told * filling.size() < budget / 2);
  CHECK(rig.metrics().memoryBytes > (told - actors) * filling.size());
  CHECK(rig.metrics().memoryLimitBytes == budget);
  CHECK(rig.simulation.blockOn(rig.worker("other").ask<Work>()));

  rig.simulation.advance(10min);
  CHECK(rig.handled == told + 1);
  CHECK(rig.metrics().memoryBytes == 0);
}

TEST_CASE("a message for each of very many actors is held to the budget too") {
  OverloadRig rig(small);
  int told = 0;
  rig.onNode(tellUntilRefused(rig, "worker", 10'000, told));
  CHECK(told * filling.size() < budget / 2);
  CHECK(rig.metrics().loadedActors == static_cast<std::size_t>(told));
}

Task<Result<void>> sendInTurn(OverloadRig& rig, int count, std::size_t size) {
  const Work work{1ms, std::string(size, 'x')};
  for (int i = 0; i < count; ++i) PERDURE_CHECK(co_await rig.worker("w").send(work));
  co_return {};
}

TEST_CASE("a sender that waits for room is slowed by the budget, and not refused") {
  OverloadRig rig(small);
  rig.onNode(sendInTurn(rig, 1000, filling.size()));
  CHECK(rig.handled > 900);
  rig.onNode(sendInTurn(rig, 10, budget / 8));
}

TEST_CASE("a message that is larger than the whole budget still gets through") {
  OverloadRig rig(small);
  rig.addNode("b", small);
  const Work work{0s, std::string(2 * budget, 'x')};
  CHECK(rig.simulation.blockOn(rig.worker("w", GENERATE("worker", "b/worker")).ask(work)));
}

TEST_CASE("senders that wait for room are held to the budget") {
  OverloadRig rig(small);
  rig.onNode(rig.offer([&](int) { return rig.worker("w").ask<Work>(1ms, filling); }, 1000, 1s, 1s));
  const std::size_t served = rig.latencies(answered).size();
  CHECK(served * filling.size() > budget / 8);
  CHECK(served * filling.size() < budget / 2);
  CHECK(served + rig.latencies(ErrorCode::Unavailable).size() == 1000);
  CHECK(rig.metrics().memoryBytes == 0);
}

TEST_CASE("messages on their way to a thread that stands still are held to the budget") {
  OverloadRig rig(small);
  rig.node.pause();
  int told = 0;
  while (told < 10'000 && rig.worker("w").tell<Work>(0s, filling)) ++told;
  CHECK(told * filling.size() < budget);
  CHECK(rig.metrics().shedMessages == 1);
  rig.node.resume();
  rig.simulation.advance(1s);
  CHECK(rig.metrics().memoryBytes == 0);
}

TEST_CASE("messages that wait for a peer are held to the budget") {
  OverloadRig rig(small);
  rig.simulation.partition(rig.node, rig.addNode("b", {}));
  int told = 0;
  rig.onNode(tellUntilRefused(rig, "b/worker", 50, told));
  CHECK(told * filling.size() < budget / 2);
  CHECK(rig.simulation.blockOn(rig.worker("here").ask<Work>()));
}

TEST_CASE("one peer cannot take all of the budget, however many actors it asks") {
  OverloadRig rig;
  Simulation::Node& busy = rig.addNode("b", small);
  const auto many = [&](int number) {
    return rig.worker(std::to_string(number), "b/worker").ask<Work>(1s, filling);
  };
  rig.onNode(rig.offer(many, 1000, 1s, 1s));
  CHECK(rig.latencies(answered).size() * filling.size() < budget / 3);
  CHECK(busy.system().metrics().shedMessages == rig.latencies(ErrorCode::Unavailable).size());
}

TEST_CASE("what waits for writes is held to the budget") {
  OverloadRig rig(small);
  const auto keeper = rig.keeper("k");
  must(rig.simulation.blockOn(keeper.ask<Store>("")));
  SECTION("handlers") {
    rig.node.holdCommits();
    for (int i = 0; i < 1000; ++i) {
      [[maybe_unused]] const Result<void> mayBeRefused = keeper.tell<Store>(filling);
      rig.simulation.advance(1ms);
    }
    CHECK(rig.metrics().memoryBytes < budget / 2);
    CHECK(rig.metrics().memoryBytes > budget / 4);
    CHECK(rig.simulation.blockOn(rig.worker("other").ask<Work>()));
    rig.node.releaseCommits();
  }
  SECTION("output") {
    CHECK(failsWith(rig.simulation.blockOn(keeper.ask<Store>(filling, 1000)),
                    ErrorCode::OutcomeUnknown, "Limits::memory"));
  }
  SECTION("the writes themselves") {
    CHECK(failsWith(rig.simulation.blockOn(keeper.ask<StoreMany>(4000)), ErrorCode::OutcomeUnknown,
                    "Limits::memory"));
  }
  rig.simulation.advance(1s);
  CHECK(rig.metrics().memoryBytes == 0);
}

TEST_CASE("deliveries to one dead peer leave room for others, and none that is stored is shed") {
  OverloadRig rig(small);
  rig.simulation.partition(rig.node, rig.addNode("b", small));
  const auto ship = [&](int sender, const std::string& kind) {
    return rig.simulation.blockOn(
        rig.keeper(std::to_string(sender)).ask<Ship>(rig.worker("w", kind)));
  };
  int stored = 0;
  while (stored < 1000 && ship(stored, "b/worker")) ++stored;
  CHECK(stored * filling.size() > budget / 8);
  CHECK(stored * filling.size() < budget / 3);
  CHECK(failsWith(ship(0, "b/worker"), ErrorCode::Full, "Limits::memory"));
  CHECK(ship(0, "worker"));

  rig.simulation.heal();
  rig.simulation.advance(5min);
  CHECK(rig.handled == stored + 1);
  CHECK(rig.metrics().memoryBytes < 100);
}

TEST_CASE("a delivery is passed on within the system even when deliveries have no memory left") {
  OverloadRig rig(small);
  const ActorRef<Worker> absent = rig.worker("w", "later");
  int stored = 0;
  while (stored < 1000 && rig.simulation.blockOn(rig.keeper("first").ask<Ship>(absent))) ++stored;
  REQUIRE(stored < 1000);
  must(rig.simulation.blockOn(rig.keeper("other").ask<ShipVia>(rig.keeper("first"), absent)));
  rig.simulation.advance(1s);
  CHECK(rig.metrics().resends < static_cast<std::size_t>(stored));
  CHECK(rig.metrics().unsettledDeliveries == static_cast<std::size_t>(stored + 1));
  CHECK(rig.metrics().shedMessages == 1);
}

Task<Result<void>> useAccounts(OverloadRig& rig) {
  MemoryAccount greedy;
  MemoryAccount modest;
  greedy.set(budget / 4);
  CHECK(rig.metrics().memoryBytes == budget / 4);
  CHECK_FALSE(greedy.hasRoom());
  CHECK(modest.hasRoom());
  co_return {};
}

TEST_CASE("a program's own memory can share the budget") {
  OverloadRig rig(small);
  rig.onNode(useAccounts(rig));
  CHECK(rig.metrics().memoryBytes == 0);
}

}  // namespace
}  // namespace perdure::test
