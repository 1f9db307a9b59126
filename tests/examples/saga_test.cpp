// The saga example under simulated time and faults.
#include <perdure/testkit/simulation.hpp>

#include "saga/shop.hpp"
#include "support/catch.hpp"

namespace perdure::test {
namespace {

using namespace std::chrono_literals;

/// Takes a millisecond for each cent and declines multiples of 13. It is outside the node, so a
/// crash undoes nothing that it has done.
struct LedgerGateway : saga::Gateway {
  Task<Result<void>> charge(std::string key, std::int64_t cents) override {
    const bool declined = cents % 13 == 0;
    if (!declined) charges.emplace(key, cents);
    co_await sleep(std::chrono::milliseconds(cents));
    if (declined) co_return fail("card declined");
    co_return {};
  }
  Task<Result<void>> refund(std::string key) override {
    if (refundFailure) co_return fail(*refundFailure);
    refunds.insert(key);
    co_return {};
  }

  std::int64_t kept() const {
    std::int64_t total = 0;
    for (const auto& [key, cents] : charges) total += refunds.contains(key) ? 0 : cents;
    return total;
  }

  std::map<std::string, std::int64_t> charges;
  std::set<std::string> refunds;
  std::optional<Error> refundFailure;
};

class LampShop {
 public:
  LampShop(std::uint64_t seed, std::int64_t lamps)
      : simulation(seed),
        node(simulation.addNode("shop", [this](System& system) { return open(system, gateway); })) {
    must(simulation.blockOn(stock().ask<saga::Restock>(lamps)));
  }

  void place(const std::string& order, std::int64_t cents, Duration patience) {
    while (!node.running() ||
           !simulation.blockOn(node.system().entities<saga::Order>("order")[order].ask<saga::Place>(
               "lamp", cents, patience))) {
      simulation.advance(50ms);
    }
  }
  saga::Moved outcome(const std::string& order) {
    return must(simulation.blockOn(saga::outcomeOf(node.system(), order)));
  }
  std::int64_t lampsLeft() { return must(simulation.blockOn(stock().ask<saga::GetAvailable>())); }

  LedgerGateway gateway;
  Simulation simulation;
  Simulation::Node& node;

 private:
  static Task<Result<void>> open(System& system, saga::Gateway& gateway) {
    saga::openShop(system, gateway);
    co_return {};
  }
  ActorRef<saga::Stock> stock() { return node.system().entities<saga::Stock>("stock")["lamp"]; }
};

TEST_CASE("an order keeps its lamp and its money only if it completes") {
  const auto [lamps, cents, why] = GENERATE(table<std::int64_t, std::int64_t, std::string>({
      {1, 500, "paid"},
      {0, 500, "sold out"},
      {1, 13, "card declined"},
      {1, 90'000, "timed out"},
  }));
  LampShop shop(1, lamps);
  shop.place("ada", cents, 1min);
  shop.simulation.advance(1h);

  const bool completed = why == "paid";
  CHECK(shop.outcome("ada").why == why);
  CHECK(shop.lampsLeft() == lamps - (completed ? 1 : 0));
  CHECK(shop.gateway.kept() == (completed ? cents : 0));
  CHECK(shop.gateway.refunds.size() == (why == "timed out" ? 1 : 0));
}

TEST_CASE("a refund that fails stays pending, and is made once the gateway allows it") {
  const ErrorCode code = GENERATE(ErrorCode::Rejected, ErrorCode::Unavailable);
  LampShop shop(1, 1);
  shop.gateway.refundFailure.emplace(code, "account frozen");
  shop.place("ada", 90'000, 1min);
  shop.simulation.advance(10min);
  shop.node.restart();
  shop.simulation.advance(10min);
  CHECK(shop.outcome("ada").why == "timed out");
  CHECK(shop.lampsLeft() == 1);
  CHECK(shop.gateway.kept() == 90'000);
  CHECK(shop.node.system().metrics().unsettledDeliveries == 1);

  shop.gateway.refundFailure.reset();
  shop.simulation.advance(1h);
  CHECK(shop.gateway.kept() == 0);
  CHECK(shop.node.system().metrics().unsettledDeliveries == 0);
}

TEST_CASE("an order that is placed again after a restore is charged once") {
  LampShop shop(1, 1);
  const Simulation::Backup beforeTheOrder = shop.node.backup();
  shop.place("ada", 500, 1min);
  REQUIRE(shop.outcome("ada").why == "paid");

  shop.node.restartFrom(beforeTheOrder);
  shop.place("ada", 500, 1min);
  CHECK(shop.outcome("ada").why == "paid");
  CHECK(shop.gateway.kept() == 500);
}

TEST_CASE("no fault loses a lamp, charges twice or leaves an order unfinished") {
  const auto seed = GENERATE(range(0U, 20U));
  CAPTURE(seed);
  constexpr std::int64_t lamps = 6;
  LampShop shop(seed, lamps);
  shop.simulation.startFaults({.every = 300ms});
  std::map<std::string, std::int64_t> orders;
  for (int i = 0; i < 12; ++i) {
    const std::string order = "order" + std::to_string(i);
    orders[order] = 1 + static_cast<std::int64_t>(shop.simulation.random(1500));
    shop.place(order, orders[order], std::chrono::milliseconds(shop.simulation.random(6000)));
    shop.simulation.advance(200ms);
  }
  shop.simulation.stopFaults();
  // The wall clock may have been set back, and deadlines go by it.
  shop.node.jumpClock(24h * 365 * 10);
  shop.simulation.advance(1h);

  std::int64_t sold = 0;
  std::int64_t takings = 0;
  for (const auto& [order, cents] : orders) {
    if (shop.outcome(order).stage != saga::Stage::Completed) continue;
    ++sold;
    takings += cents;
  }
  CHECK(sold <= lamps);
  CHECK(shop.lampsLeft() == lamps - sold);
  CHECK(shop.gateway.kept() == takings);
}

}  // namespace
}  // namespace perdure::test
