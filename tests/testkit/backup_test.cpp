#include "perdure/perdure.hpp"
#include "perdure/testkit/detail/sim_store.hpp"
#include "support/catch.hpp"

namespace perdure::backups {

struct Add {
  using Reply = int;
  int amount = 0;
  PERDURE_RECORD("backups.add", amount);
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
  system.expose(system.host<Counter>("counter"));
  co_return {};
}

struct Server {
  Task<Result<int>> adding(int amount) {
    return node.system().entities<Counter>("counter")["ada"].ask<Add>(amount);
  }
  Result<int> add(int amount) { return simulation.blockOn(adding(amount)); }

  Simulation simulation{1};
  Simulation::Node& node = simulation.addNode("server", app);
};

TEST_CASE_METHOD(Server, "a backup has what was durable, and can be restored again and again") {
  REQUIRE(add(1) == 1);
  node.holdCommits();
  const auto held = simulation.launch(adding(10));
  simulation.advance(std::chrono::seconds(1));
  const Simulation::Backup backup = node.backup();
  node.releaseCommits();
  REQUIRE(simulation.wait(held) == 11);
  node.restartFrom(backup);
  CHECK(add(100) == 101);
  node.restart();
  CHECK(add(0) == 101);
  node.restartFrom(backup);
  CHECK(add(0) == 1);
}

TEST_CASE_METHOD(Server, "a node can start on an empty disk, and go back to a backup") {
  REQUIRE(add(1) == 1);
  node.crash();
  const Simulation::Backup backup = node.backup();
  node.restartEmpty();
  CHECK(add(10) == 10);
  node.restartFrom(backup);
  CHECK(add(0) == 1);
}

TEST_CASE("a backup leaves out a transaction that is open") {
  detail::SimStore store;
  const auto connection = store.connect();
  detail::WriteTransaction& first = connection->beginWrite();
  first.put("changed", "old");
  first.put("erased", "old");
  first.commit();
  const std::uint64_t used = store.usedBytes();

  detail::WriteTransaction& open = connection->beginWrite();
  open.put("changed", "new");
  open.put("changed", "newer");
  open.erase("erased");
  open.put("added", "new");
  const auto image = store.backup();
  open.commit();

  store.replace(image.get());
  const auto restored = store.connect();
  const auto reading = restored->beginRead();
  CHECK(reading->get("changed") == "old");
  CHECK(reading->get("erased") == "old");
  CHECK_FALSE(reading->get("added"));
  CHECK(store.usedBytes() == used);
}

TEST_CASE_METHOD(Server, "a node can be reached under its name and under its address") {
  System& client = simulation.addNode("client", app).system();
  REQUIRE(client.setPeer(node.address(), node.address()));
  const auto byName = client.entities<Counter>("server/counter")["ada"];
  const auto byAddress = client.entities<Counter>(node.address() + "/counter")["ada"];
  for (int round = 0; round < 3; ++round) {
    CHECK(simulation.blockOn(byName.ask<Add>(1)) == 2 * round + 1);
    CHECK(simulation.blockOn(byAddress.ask<Add>(1)) == 2 * round + 2);
  }
}

}  // namespace perdure::backups
