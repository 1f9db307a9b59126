// The saga example under simulated time, with a crash at every commit.
#include <map>
#include <perdure/testkit/crash_trial.hpp>

#include "saga/checkout.hpp"
#include "support/catch.hpp"

namespace saga {
namespace {

using test::must;

/// Declines 13 cents. It is outside the node, so a crash undoes nothing that it has done.
struct FakeGateway : Gateway {
  Task<Result<std::string>> charge(std::string key, std::int64_t cents) override {
    if (cents == 13) co_return fail("card declined");
    charges.emplace(key, cents);
    co_return key;
  }
  Task<Result<void>> refund(std::string, std::string payment) override {
    refunds.insert(payment);
    co_return {};
  }

  std::int64_t kept() const {
    std::int64_t total = 0;
    for (const auto& [key, cents] : charges) total += refunds.contains(key) ? 0 : cents;
    return total;
  }

  std::map<std::string, std::int64_t> charges;
  std::set<std::string> refunds;
};

ActorRef<Stock> lamps(System& system) { return system.entities<Stock>("stock")["lamp"]; }

TEST_CASE("an order that nobody approves is refunded after three days") {
  crashAfterEveryCommit([](CrashTrial& trial) {
    FakeGateway gateway;
    const auto checkouts = trial.host([&](System& system) { return openShop(system, gateway); });
    REQUIRE(trial.once([](System& system) { return lamps(system).ask<Restock>(1); }));

    REQUIRE(checkouts["o-17"].start<Order>("lamp", 500));
    trial.advance(71h);
    CHECK(gateway.kept() == 500);
    CHECK(checkouts["o-17"].result().error().message == "not approved");
    CHECK(gateway.kept() == 0);
  });
}

TEST_CASE("an order keeps its lamp and its money only if it completes") {
  struct Case {
    std::int64_t lamps, cents;
    bool granted;
    std::string error;
  };
  const Case order =
      GENERATE(Case{1, 500, true, ""}, Case{0, 500, true, "sold out"},
               Case{1, 13, true, "card declined"}, Case{1, 500, false, "not approved"});
  crashAfterEveryCommit([&](CrashTrial& trial) {
    INFO(trial.describe());
    FakeGateway gateway;
    const auto checkouts = trial.host([&](System& system) { return openShop(system, gateway); });
    must(trial.once([&](System& system) { return lamps(system).ask<Restock>(order.lamps); }));
    const TrialRun<Checkout> run = checkouts["ada"];
    must(run.start<Order>("lamp", order.cents));
    trial.advance(1h);
    if (must(run.status()).state == RunState::Waiting) must(run.signal<Approval>(order.granted));

    const Result<std::string> payment = run.result();
    CHECK((payment ? std::string() : payment.error().message) == order.error);
    CHECK(gateway.kept() == (payment ? order.cents : 0));
    CHECK(trial.blockOn([](System& system) { return lamps(system).ask<GetAvailable>(); }) ==
          order.lamps - (payment ? 1 : 0));
  });
}

}  // namespace
}  // namespace saga
