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
