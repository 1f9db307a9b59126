#include "retention/orders.hpp"

namespace perdure::test::orders {
namespace {

void fill(SimulatedShop& shop, std::string_view id) {
  shop.note(id, {"one", "two"});
  shop.snapshot(id);
  shop.write(id, [](Order& order) {
    order.persistAsync(noted("three"), order.indexAs("state", "open"),
                       order.schedule<Note>("reminder", order.now() + 1h, "reminded"));
  });
}

TEST_CASE("a purged entity starts from its empty state, and numbers on") {
  SimulatedShop shop;
  fill(shop, "a");
  fill(shop, "b");
  shop.forget("a");
  if (GENERATE(false, true)) shop.node.restart();
  shop.simulation.advance(2h);
  CHECK(shop.notes("a").empty());
  CHECK(shop.notes("b") == Texts{"one", "two", "three", "reminded"});
  CHECK(shop.listed("state") == Texts{"open b"});

  shop.snapshot("a");
  shop.note("a", {"four"});
  shop.node.restart();
  CHECK(shop.notes("a") == Texts{"four"});
  CHECK(shop.get(shop.eventsOf("a").poll()).at(0).number == 4);
  shop.snapshot("a");
  shop.node.restart();
  CHECK(shop.notes("a") == Texts{"four"});
}

TEST_CASE("the other parts of a purge's write begin the entity's new life") {
  SimulatedShop shop;
  fill(shop, "a");
  shop.write("a", [](Order& order) {
    order.persistAsync(noted("old"), order.indexAs("other", "old"));
    order.persistAsync(noted("farewell"), order.indexAs("state", "closed"),
                       order.schedule<Note>("later", order.now() + 2h, "later"), order.purge());
    order.persistAsync(noted(std::to_string(order.state().texts.size())));
  });
  if (GENERATE(false, true)) shop.node.restart();
  shop.simulation.advance(3h);
  CHECK(shop.notes("a") == Texts{"farewell", "1", "later"});
  CHECK(shop.read(shop.tagged()) == Texts{"farewell", "1", "later"});
  CHECK(shop.listed("state") == Texts{"closed a"});
  CHECK(shop.listed("other").empty());
}

TEST_CASE("a crash at any step of a purge leaves all or nothing") {
  bool answered = false;
  for (int steps = 0; !answered; ++steps) {
    CAPTURE(steps);
    SimulatedShop shop;
    fill(shop, "a");
    const auto purging = shop.simulation.launch(shop.order("a").ask(Forget{}));
    int left = steps;
    REQUIRE(shop.simulation.runUntil([&] { return left-- <= 0 || purging.ready(); }));
    answered = purging.ready();
    shop.node.restart();
    shop.simulation.advance(2h);
    const Texts notes = shop.notes("a");
    CHECK((notes.empty() || (!answered && notes == Texts{"one", "two", "three", "reminded"})));
    CHECK(shop.read(shop.tagged()) == notes);
    CHECK(shop.listed("state").empty() == notes.empty());
  }
}

TEST_CASE("readers pass over a purge, from wherever they were") {
  SimulatedShop shop;
  shop.note("a", {"a1", "a2"});
  shop.note("b", {"b1"});
  shop.note("a", {"a3"});
  const Offset within = shop.offsetAfter(shop.tagged(), 1);
  const Offset atTheEnd = shop.offsetAfter(shop.tagged(), 4);
  const Offset ofTheEntity = shop.offsetAfter(shop.eventsOf("a"), 1);
  shop.forget("a");
  CHECK(shop.read(shop.tagged()) == Texts{"b1"});
  CHECK(shop.read(shop.tagged(within)) == Texts{"b1"});
  CHECK(shop.read(shop.tagged(atTheEnd)).empty());

  // These wait with only purged events ahead of them.
  EventStream<Noted> live = shop.tagged();
  shop.read(live);
  const auto byTag = shop.simulation.launch(live.next());
  const auto byId = shop.simulation.launch(shop.eventsOf("a", ofTheEntity).next());
  shop.simulation.advance(1h);
  shop.note("a", {"a4"});
  for (const auto& waiting : {byTag, byId}) {
    CHECK(std::get<Noted>(must(shop.simulation.wait(waiting)).at(0).event).text == "a4");
  }
}

TEST_CASE("events that are deleted after a purge still stop a reader") {
  SimulatedShop shop(deleting);
  shop.note("a", {"old"});
  shop.forget("a");
  shop.noteSlowly("a", {"2", "3", "4", "5"});
  shop.node.restart();
  CHECK(shop.notes("a") == Texts{"2", "3", "4", "5"});
  CHECK(failsWith(shop.run(shop.tagged().poll()), ErrorCode::NotFound, "deleted"));
  CHECK(failsWith(shop.run(shop.eventsOf("a").poll()), ErrorCode::NotFound, "deleted"));
}

TEST_CASE("a purge loses no delivery that is unsettled, and lets none take effect twice") {
  SimulatedShop shop;
  Simulation::Node& far = shop.simulation.addNode("far", hostingOrders({}));
  const auto farOrder = [&] { return far.system().entities<Order>("order")["z"]; };
  const auto send = [&](const std::string& text) {
    const ActorRef<Order> destination = shop->entities<Order>("far/order")["z"];
    shop.write("a",
               [=](Order& order) { order.persistAsync(order.deliver<Note>(destination, text)); });
  };

  send("greeting");
  shop.simulation.advance(1min);

  // The receiver stores the first and is purged, while the sender cannot store that it is settled.
  far.pause();
  send("first");
  shop.node.holdCommits();
  far.resume();
  shop.simulation.advance(1min);
  REQUIRE(shop.get(farOrder().ask(Show{})) == Texts{"greeting", "first"});
  shop.get(farOrder().ask(Forget{}));
  far.crash();
  shop.node.restart();

  send("second");
  shop.forget("a");
  shop.node.restart();
  far.restart();
  shop.simulation.advance(5min);
  CHECK(shop.get(farOrder().ask(Show{})) == Texts{"second"});
  CHECK(far.system().metrics().duplicates != 0);
}

/// A later build's state, whose `apply` is corrected.
struct CorrectedNotes {
  using Events = perdure::Events<Noted>;
  Texts texts;
  void apply(const Noted& event) { texts.push_back(event.text + '!'); }
  PERDURE_RECORD("order.notes", texts);
};
class CorrectedOrder : public PersistentActor<CorrectedNotes, Messages<Show>> {
 public:
  Task<Texts> handle(Show) { co_return state().texts; }
};

TEST_CASE("a snapshot after a purge is rebuilt from the events since") {
  Simulation simulation(1);
  bool corrected = false;
  Simulation::Node& node = simulation.addNode("shop", [&](System& system) {
    if (!corrected) return hostingOrders({.snapshotEvery = 1})(system);
    system.host<CorrectedOrder>("order");
    return succeed();
  });
  const ActorRef<Order> order = node.system().entities<Order>("order")["a"];
  must(simulation.blockOn(order.ask<Note>("old")));
  must(simulation.blockOn(order.ask<Forget>()));
  Texts expected;
  for (int count = GENERATE(1, 2); count > 0; --count) {
    must(simulation.blockOn(order.ask<Note>("new")));
    simulation.advance(1s);
    expected.emplace_back("new!");
  }
  corrected = true;
  node.restart();
  CHECK(must(simulation.blockOn(
            node.system().entities<CorrectedOrder>("order")["a"].ask<Show>())) == expected);
  CHECK(node.system().metrics().rebuiltSnapshots == 1);
}

TEST_CASE("a durable timer may purge its own entity") {
  SimulatedShop shop;
  fill(shop, "a");
  shop.write("a", [](Order& order) {
    order.persistAsync(order.schedule<Forget>("expiry", order.now() + 1min));
  });
  shop.node.restart();
  shop.simulation.advance(2min);
  shop.note("a", {"new"});
  shop.node.restart();
  shop.simulation.advance(2h);
  CHECK(shop.notes("a") == Texts{"new"});
}

}  // namespace
}  // namespace perdure::test::orders
