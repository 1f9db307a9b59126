// What a keyed request and its repeats are answered, for each way of writing a handler.
#include "idempotency/till.hpp"

namespace perdure::test::tills {
namespace {

TEST_CASE("a repeat gets the first answer without being handled, also after a crash or unloading") {
  Shop shop;
  const Way way = GENERATE(Way::Held, Way::Async, Way::Flush, Way::WaitBefore, Way::WaitAfter);
  CHECK(shop.pay("k1", 5, way) == 5);
  CHECK(shop.pay("k2", 5, way) == 10);
  CHECK(shop.pay("k1", 5, way) == 5);
  shop.node.restart();
  CHECK(shop.pay("k2", 5, way) == 10);
  shop.simulation.advance(10min);
  CHECK(shop.pay("k1", 5, way) == 5);
  CHECK(shop.seen.handled == 2);
  CHECK(shop.total() == 10);
}

TEST_CASE("the answer is in the same write as the events, even one made after co_await persist") {
  Shop shop;
  const Way way = GENERATE(Way::Held, Way::Async, Way::TwoWrites);
  const std::int64_t total = way == Way::TwoWrites ? 10 : 5;
  // The second request's receipt is the end of its write, and the first's is not.
  if (GENERATE(false, true)) must(shop.pay("earlier", 0));
  shop.total();
  const bool stored = GENERATE(false, true);
  shop.node.failNextCommit(stored ? CommitFailure::AfterLanding : CommitFailure::BeforeLanding);
  CHECK_FALSE(shop.pay("k", 5, way));
  shop.node.restart();
  CHECK(shop.total() == (stored ? total : 0));
  CHECK(shop.pay("k", 5, way) == total);
  CHECK(shop.total() == total);
}

TEST_CASE("a task that is given the Responder stores the answer in its own write") {
  Shop shop;
  must(shop.pay("earlier", 0));
  shop.node.failNextCommit(CommitFailure::AfterLanding);
  CHECK_FALSE(shop.simulation.blockOn(shop.till().withKey("k").ask<PayLater>(5)));
  shop.node.restart();
  CHECK(shop.simulation.blockOn(shop.till().withKey("k").ask<PayLater>(5)) == 5);
  CHECK(shop.total() == 5);
}

TEST_CASE(
    "a keyed handler's answer, effects, reads and successors wait until its write is durable") {
  Shop shop;
  const Way way = GENERATE(Way::Flush, Way::Offload, Way::Channel, Way::Background, Way::Query);
  must(shop.pay("earlier", 0));
  shop.node.holdCommits();
  const auto paying = shop.start(shop.till().withKey("k").ask<Pay>(5, way));
  CHECK(shop.seen.handled == 2);
  CHECK(shop.seen.effects == 0);
  CHECK_FALSE(paying.ready());
  if (way != Way::Flush) {
    shop.start(shop.till().ask<Total>());
    CHECK(shop.seen.reads == 0);
  }
  shop.node.releaseCommits();
  CHECK(shop.simulation.wait(paying) == 5);
  shop.simulation.advance(1s);
  CHECK(shop.seen.effects == 1);
}

TEST_CASE("a repeat that comes while the first is being handled waits for its answer") {
  Shop shop;
  const KeyedRef<Till> keyed = shop.till().withKey("k");
  const auto first = shop.start(keyed.ask<PayLater>(5));
  const auto second = shop.start(keyed.ask<PayLater>(5));
  CHECK(isKeyReused(shop.simulation.blockOn(keyed.ask<PayLater>(6)).error()));
  CHECK_FALSE(second.ready());
  CHECK(shop.simulation.wait(second) == 5);
  CHECK(shop.simulation.wait(first) == 5);
  CHECK(shop.seen.handled == 1);
}

TEST_CASE("a key belongs to one message and one actor") {
  Shop shop;
  must(shop.pay("k", 5));
  if (GENERATE(false, true)) shop.node.restart();
  const auto other = shop.pay("k", 6);
  REQUIRE(failsWith(other, ErrorCode::Invalid, "till.pay"));
  CHECK(isKeyReused(other.error()));
  CHECK(isKeyReused(shop.simulation.blockOn(shop.till().withKey("k").ask<PayLater>(5)).error()));
  CHECK(shop.pay("k", 5) == 5);
  const auto tills = shop.node.system().entities<Till>("till");
  CHECK(shop.simulation.blockOn(tills["b"].withKey("k").ask<Pay>(7)) == 7);
}

struct OldPay {
  using Reply = std::int64_t;
  std::int64_t cents = 0;
  PERDURE_RECORD("till.pay", cents);
};

TEST_CASE("a repeat still gets its answer after its type has gained a field") {
  Shop shop;
  const auto old = shop.node.system().entities<Messages<OldPay>>("till")["a"];
  CHECK(shop.simulation.blockOn(old.withKey("k").ask<OldPay>(5)) == 5);
  CHECK(shop.pay("k", 5, Way::Async) == 5);
  CHECK(shop.total() == 5);
}

TEST_CASE("a rejection and a reply without a write are final, and another error is not") {
  Shop shop;
  CHECK(failsWith(shop.pay("busy", 5, Way::BusyOnce), ErrorCode::Unavailable));
  CHECK(shop.pay("busy", 5, Way::BusyOnce) == 5);
  for (int round = 0; round < 2; ++round) {
    CHECK(shop.simulation.blockOn(shop.till().withKey("read").ask<Total>()) == 5);
    CHECK(failsWith(shop.pay("no", 1, Way::Reject), ErrorCode::Rejected, "closed"));
    CHECK(failsWith(shop.pay("fake", 1, Way::RejectWithWrite), ErrorCode::Rejected, "counterfeit"));
    shop.node.restart();
  }
  CHECK(shop.seen.handled == 4);
  CHECK(shop.total() == 6);
}

TEST_CASE("a request that is partly done says so on a calm run, and to every repeat") {
  Shop shop;
  const Way way = GENERATE(Way::WriteAfterWait, Way::ThrowAfter);
  for (int round = 0; round < 2; ++round) {
    const auto answer = shop.pay("k", 5, way);
    REQUIRE(failsWith(answer, ErrorCode::OutcomeUnknown,
                      way == Way::ThrowAfter ? "jammed" : "wrote again after a wait"));
    CHECK(isPartlyDone(answer.error()));
    shop.node.restart();
  }
  CHECK(shop.seen.handled == 1);
}

TEST_CASE("a handler that a crash ends between its write and its answer is not run again") {
  Shop shop;
  shop.start(shop.till().withKey("k").ask<Pay>(5, Way::WaitAfter));
  shop.node.restart();
  CHECK(isPartlyDone(shop.pay("k", 5, Way::WaitAfter).error()));
  CHECK(shop.total() == 5);
}

Task<Result<std::vector<std::int64_t>>> payThreeAtOnce(ActorRef<Till> till) {
  std::vector<Task<Result<std::int64_t>>> asks;
  asks.push_back(till.withKey("new").ask<Pay>(10));
  asks.push_back(till.withKey("old").ask<Pay>(1));
  asks.push_back(till.ask<Pay>(100));
  const auto answers = co_await whenAll(std::move(asks));
  co_return std::vector{must(answers[0]), must(answers[1]), must(answers[2])};
}

TEST_CASE("keyed requests keep their order among others while a key is looked up") {
  Shop shop;
  must(shop.pay("old", 1));
  shop.node.restart();
  shop.node.setDiskDelay(50ms);
  const auto answers = shop.simulation.blockOn(payThreeAtOnce(shop.till()));
  CHECK(answers == std::vector<std::int64_t>{11, 1, 111});
}

TEST_CASE("a key passes between peers") {
  Shop shop;
  Simulation::Node& client =
      shop.simulation.addNode("client", [](System&) -> Task<Result<void>> { co_return {}; });
  const auto till = client.system().entities<Till>("shop/till")["a"];
  CHECK(shop.simulation.blockOn(till.withKey("k").ask<Pay>(5)) == 5);
  CHECK(shop.pay("k", 5) == 5);
  CHECK(shop.simulation.blockOn(till.withKey("k").ask<Pay>(5)) == 5);
  CHECK(isKeyReused(shop.simulation.blockOn(till.withKey("k").ask<Pay>(6)).error()));
  CHECK(shop.seen.handled == 1);
}

class Forgetful : public Actor<Messages<Total>> {
 public:
  static Task<std::int64_t> handle(Total) { co_return 0; }
};

TEST_CASE("a key that cannot be kept is refused, and nothing is handled") {
  Shop shop;
  CHECK(failsWith(shop.pay("", 5), ErrorCode::Invalid, "1 to 255 bytes"));
  CHECK(failsWith(shop.pay(std::string(256, 'k'), 5), ErrorCode::TooLarge, "1 to 255 bytes"));
  CHECK(shop.seen.handled == 0);
  const auto plain = shop.node.system().host<Forgetful>("plain")["a"];
  const auto answer = shop.simulation.blockOn(plain.withKey("k").ask<Total>());
  REQUIRE(failsWith(answer, ErrorCode::Invalid, "PersistentActor"));
  CHECK_FALSE(isKeyReused(answer.error()));
}

}  // namespace
}  // namespace perdure::test::tills
