// What spends a message's attempts, and which clock ends its lease.
#include "queue/rig.hpp"

namespace perdure::queue {
namespace {

TEST_CASE("a poison message becomes a dead letter without the rest of its batch") {
  const auto maxAttempts = GENERATE(1U, 2U, 5U);
  const auto position = GENERATE(0U, 4U);
  // Its consumer crashes, or catches an exception and releases all that it has not finished.
  const bool crashes = GENERATE(true, false);
  CAPTURE(maxAttempts, position, crashes);
  Rig rig({.defaults = {.maxAttempts = maxAttempts}});
  Bodies bodies(10, "good");
  bodies[position] = "poison";
  rig.send(bodies);
  std::size_t finished = 0;
  for (auto batch = rig.receive(100); !batch.empty(); batch = rig.receive(100, 1min)) {
    const auto poison = std::ranges::find(batch, "poison", &Received::body);
    rig.remove({batch.begin(), poison});
    finished += static_cast<std::size_t>(poison - batch.begin());
    if (!crashes) must(rig.ask<Release>(receiptsOf({poison, batch.end()})));
  }
  CHECK(finished == 9);
  CHECK(bodiesOf(must(rig.ask<ListDead>("q"))) == Bodies{"poison"});
}

TEST_CASE("messages that have timed out come alone and in their turn, and the others together") {
  Rig rig;
  rig.send({"a", "b"});
  rig.receive(2);
  rig.send({"c", "d"});
  for (const char* body : {"urgent", "urgent too"}) must(rig.ask<Enqueue>("q", body, "", 0U));
  rig.simulation.advance(11s);
  rig.server.restart();
  for (const Bodies& expected :
       {Bodies{"urgent", "urgent too"}, Bodies{"a"}, Bodies{"b"}, Bodies{"c", "d"}})
    CHECK(bodiesOf(rig.receive(10)) == expected);
}

TEST_CASE("a message that is put back keeps its attempts, even its last, and gets a new receipt") {
  Rig rig({.defaults = {.maxAttempts = 1}});
  rig.send({"job"});
  Receiver receiver(rig.remote(), "q");
  for (int round = 0; round < 3; ++round) {
    const auto batch = rig.receive();
    REQUIRE(batch.at(0).attempts == 1);
    CHECK(must(rig.simulation.blockOn(receiver.putBack(receiptsOf(batch)))).empty());
    CHECK(must(rig.simulation.blockOn(receiver.putBack(receiptsOf(batch)))).size() == 1);
    rig.server.restart();
  }
}

Task<Result<std::vector<Received>>> receiveWithin(std::vector<Broker> brokers, Duration limit) {
  Receiver receiver(std::move(brokers), "q");
  co_return co_await timeout(limit, receiver.receive(10));
}

TEST_CASE("whenever a receive is cancelled, what it did not give is ready at once and unspent") {
  const bool remote = GENERATE(false, true);
  const bool waits = GENERATE(false, true);
  CAPTURE(remote, waits);
  Rig rig({.defaults = {.maxAttempts = 1}});
  const auto brokers = remote ? rig.remote() : std::vector{rig.broker};
  must(rig.simulation.blockOn(brokers[0].ask<GetStats>()));
  int given = 0;
  int cancelled = 0;
  for (Duration limit = 1us; limit < 200ms; limit += limit / 4) {
    CAPTURE(limit.count());
    if (!waits) rig.send({"job"});
    auto receiving = rig.simulation.launch(receiveWithin(brokers, waits ? 1s + limit : limit));
    if (waits) {
      rig.simulation.advance(1s);
      rig.send({"job"});
    }
    auto batch = rig.simulation.wait(receiving);
    ++(batch ? given : cancelled);
    rig.simulation.advance(500ms);
    if (!batch) batch = rig.receive();
    REQUIRE(bodiesOf(*batch) == Bodies{"job"});
    CHECK(batch->front().attempts == 1);
    rig.remove(*batch);
  }
  CHECK(given > 0);
  CHECK(cancelled > 0);
  CHECK(rig.unsent.empty());
}

TEST_CASE("a cancelled receive leaves the line of waiting receivers at once") {
  Rig rig;
  const auto brokers = GENERATE(false, true) ? rig.remote() : std::vector{rig.broker};
  CHECK(failsWith(rig.simulation.blockOn(receiveWithin(brokers, 1s)), ErrorCode::TimedOut));
  rig.simulation.advance(500ms);
  CHECK(rig.stats().waitingReceivers == 0);
}

TEST_CASE("a Withdraw takes back its own Receive alone, even after many others or before it") {
  Rig rig;
  const auto receive = [&](std::uint64_t id) { return rig.ask<Receive>("q", 1U, 0s, 1h, id); };
  rig.send(Bodies(200, "job"));
  const auto lost = must(receive(1));
  must(receive(2));
  for (std::uint64_t id = 3; id <= 200; ++id) rig.remove(must(receive(id)));
  for (const std::uint64_t id : {0, 1, 1, 200, 201}) must(rig.ask<Withdraw>(id));
  CHECK(failsWith(receive(201), ErrorCode::Unavailable));
  CHECK(rig.stats().inFlight == 1);
  const auto again = rig.receive(10);
  REQUIRE(again.size() == 1);
  CHECK(again[0].receipt.id == lost.at(0).receipt.id);
  CHECK(again[0].attempts == 1);
}

/// Takes "leased" with a visibility timeout of a minute, and sends "delayed" for two.
void startLeaseAndDelay(Rig& rig) {
  rig.send({"leased"});
  REQUIRE(must(rig.ask<Receive>("q", 1U, 0s, 1min)).size() == 1);
  must(rig.ask<Enqueue>("q", "delayed", "", 0U, 2min));
}

/// Each comes back at its time, to within 5 s, counted from `start` on the simulation's clock.
void expectLeaseAndDelayToEnd(Rig& rig, Duration start) {
  for (const char* body : {"leased", "delayed"}) {
    start += 1min;
    const auto batch = rig.receive(1, 5min);
    CHECK(bodiesOf(batch) == Bodies{body});
    CHECK(std::chrono::abs(rig.simulation.elapsed() - start) < 5s);
    rig.remove(batch);
  }
}

TEST_CASE("setting the wall clock moves no lease and no delay, not even after a later restart") {
  const Duration jump = GENERATE(as<Duration>(), 1h, -1h);
  const bool jumpsFirst = GENERATE(false, true);
  const int restarts = GENERATE(0, 2);
  const std::size_t snapshotAfterBytes = GENERATE(0U, 1U << 20);
  CAPTURE(jump.count(), jumpsFirst, restarts, snapshotAfterBytes);
  Rig rig({.compactionBytes = snapshotAfterBytes});
  must(rig.ask<GetStats>());
  if (jumpsFirst) rig.server.jumpClock(jump);
  const auto start = rig.simulation.elapsed();
  startLeaseAndDelay(rig);
  if (!jumpsFirst) rig.server.jumpClock(jump);
  for (int life = 0; life < restarts; ++life) {
    rig.simulation.advance(5s);
    must(rig.ask<Enqueue>("other", std::string(1000, 'x')));
    rig.simulation.advance(5s);
    rig.server.crash();
    rig.simulation.advance(10s);
    rig.server.restart();
  }
  expectLeaseAndDelayToEnd(rig, start);
}

TEST_CASE("a wall clock that goes back while the broker is down lengthens no lease and no delay") {
  Rig rig;
  const auto start = rig.simulation.elapsed();
  startLeaseAndDelay(rig);
  rig.server.crash();
  rig.server.jumpClock(-24h);
  rig.server.restart();
  expectLeaseAndDelayToEnd(rig, start);
}

TEST_CASE("the time at which a message was sent is the wall clock's") {
  Rig rig;
  rig.send({"before"});
  rig.server.jumpClock(1h);
  rig.send({"after"});
  const auto batch = rig.receive(2);
  CHECK(std::chrono::round<std::chrono::minutes>(batch.at(1).sentAt - batch.at(0).sentAt) == 1h);
}

}  // namespace
}  // namespace perdure::queue
