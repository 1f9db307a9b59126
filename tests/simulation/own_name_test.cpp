#include "perdure/perdure.hpp"
#include "support/catch.hpp"

namespace perdure::simulated::own_name {

struct Greeting {
  PERDURE_RECORD("ownName.greeting");
};
struct Greet {
  PERDURE_RECORD("ownName.greet");
};
struct CountGreetings {
  using Reply = int;
};
struct Greetings {
  using Events = perdure::Events<Greeting>;
  int count = 0;
  void apply(const Greeting&) { ++count; }
};

struct Greeter : PersistentActor<Greetings, Messages<Greet, Greeting, CountGreetings>> {
  Task<void> handle(Greet) {
    persistAsync(deliver<Greeting>(system().entities<Greeter>("second/greeter")["bob"]));
    co_return;
  }
  Task<void> handle(Greeting greeting) { co_await persist(greeting); }
  Task<int> handle(CountGreetings) { co_return state().count; }
};

Task<Result<void>> hostGreeters(System& system) {
  system.host<Greeter>("greeter");
  co_return {};
}

// The same happens whenever a sender moves between the nodes of a shared journal.
TEST_CASE("a delivery is settled and released on the node that its address names as a peer") {
  Simulation simulation(1);
  Simulation::Node& first = simulation.addNode("first", hostGreeters);
  REQUIRE(simulation.blockOn(first.system().entities<Greeter>("greeter")["ada"].ask<Greet>()));
  first.crash();

  Simulation::Node& second = simulation.addNode("second", hostGreeters);
  second.restartFrom(first.backup());
  simulation.advance(std::chrono::seconds(1));
  System& system = second.system();
  const auto held = test::must(simulation.blockOn(system.heldDeliveries()));
  REQUIRE(held.size() == 1);
  REQUIRE(simulation.blockOn(system.decide(held.front(), Decision::Resend)));
  simulation.advance(std::chrono::seconds(10));
  CHECK(simulation.blockOn(system.entities<Greeter>("greeter")["bob"].ask<CountGreetings>()) == 1);
  CHECK(system.metrics().unsettledDeliveries == 0);
}

}  // namespace perdure::simulated::own_name
