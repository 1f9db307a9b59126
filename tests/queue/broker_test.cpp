// The broker and its clients, in simulated time.
#include <algorithm>
#include <map>

#include "queue/rig.hpp"

namespace perdure::queue {
namespace {

Task<Result<void>> app(System& system) {
  PERDURE_TRY(auto broker, queue::spawnBroker(system, "queue"));

  queue::Sender sender({broker}, "mail");
  PERDURE_CHECK(co_await sender.send("to ada"));  // waits while the buffer is full
  PERDURE_CHECK(co_await sender.flush());         // now it is durable

  queue::Receiver receiver({broker}, "mail");
  PERDURE_TRY(auto messages, co_await receiver.receive(100));  // 1 to 100 of them
  PERDURE_TRY(auto stale, co_await receiver.remove(queue::receiptsOf(messages)));
  if (!stale.empty()) co_return fail("too slow: the message will be received again");
  co_return {};
}

TEST_CASE("the manual's program sends, receives and deletes a message") {
  Simulation simulation(1);
  auto& node = simulation.addNode("node", app);
  must(simulation.runUntil([&] { return node.appResult().has_value(); }));
  CHECK(*node.appResult());
}

TEST_CASE("a send is acknowledged, and a message handed out, only once that is durable") {
  Rig rig;
  rig.send({"first"});
  rig.server.holdCommits();
  auto sent = rig.simulation.launch(rig.broker.ask<Enqueue>("q", "second"));
  auto received = rig.startReceiving(rig.broker);
  CHECK_FALSE(sent.ready());
  CHECK_FALSE(received.ready());
  rig.server.releaseCommits();
  CHECK(rig.simulation.wait(sent) == 2U);
  const auto first = must(rig.simulation.wait(received));
  rig.server.restart();
  CHECK(bodiesOf(rig.receive(5)) == Bodies{"second"});
  rig.remove(first);
}

TEST_CASE("a message that kills its consumer and the broker becomes a dead letter") {
  Rig rig({.defaults = {.maxAttempts = 3}});
  rig.send({"1", "2", "3", "4", "5"});
  Bodies finished;
  std::vector<std::uint32_t> fatalAttempts;
  for (auto batch = rig.receive(); !batch.empty(); batch = rig.receive(1, 1min)) {
    if (batch[0].body == "2") {
      fatalAttempts.push_back(batch[0].attempts);
      rig.server.restart();
    } else {
      finished.push_back(batch[0].body);
      rig.remove(batch);
    }
  }
  CHECK(finished == Bodies{"1", "3", "4", "5"});
  CHECK(fatalAttempts == std::vector<std::uint32_t>{1, 2, 3});
  const auto dead = must(rig.ask<ListDead>("q"));
  REQUIRE(bodiesOf(dead) == Bodies{"2"});
  CHECK(dead[0].attempts == 3);
  CHECK(must(rig.ask<ListDead>("q", dead[0].position)).empty());

  const std::vector<std::uint64_t> ids{dead[0].id, dead[0].id, 99};
  CHECK(rig.ask<Requeue>("other", ids) == 0U);
  CHECK(rig.ask<Requeue>("q", ids) == 1U);
  CHECK(rig.ask<Discard>("q", ids) == 0U);
  const auto again = rig.receive();
  CHECK(again.at(0).attempts == 1);
  const std::vector<Receipt> fromItsFirstLife{{dead[0].id, 1}};
  CHECK(must(rig.ask<Delete>(fromItsFirstLife)).size() == 1);
}

TEST_CASE("an expired message wakes a receiver on a silent queue, and its old receipt is refused") {
  Rig rig;
  rig.send({"job"});
  const auto stale = receiptsOf(rig.receive());
  const auto before = rig.simulation.elapsed();
  const auto second = rig.receive(1, 1min);
  REQUIRE(bodiesOf(second) == Bodies{"job"});
  CHECK(std::chrono::round<std::chrono::seconds>(rig.simulation.elapsed() - before) == 10s);
  CHECK_FALSE(must(rig.ask<Delete>(stale)).at(0).deleted);
  CHECK(must(rig.ask<Release>(stale)).size() == 1);
  CHECK(must(rig.ask<Extend>(stale, 1h)).size() == 1);
  rig.remove(second);
  CHECK(must(rig.ask<Delete>(receiptsOf(second))).at(0).deleted);
}

TEST_CASE("delays, extensions and releases hold across a restart") {
  Rig rig;
  must(rig.ask<Enqueue>("q", "late", "", 0U, 1min));
  rig.send({"extended", "released"});
  must(rig.ask<Extend>(receiptsOf(rig.receive()), 2min));
  must(rig.ask<Release>(receiptsOf(rig.receive()), 3min));
  rig.server.restart();
  for (const char* expected : {"late", "extended", "released"}) {
    CHECK(rig.receive(3, 55s).empty());
    const auto batch = rig.receive(3, 10s);
    CHECK(bodiesOf(batch) == Bodies{expected});
    rig.remove(batch);
  }
}

TEST_CASE("a failing message holds back its own key and no other") {
  Rig rig;
  for (int number = 1; number <= 100; ++number) {
    std::vector<Message> messages;
    for (char key = 'A'; key < 'K'; ++key) messages.push_back({std::to_string(number), {key}});
    must(rig.ask<Send>("q", messages));
  }
  std::map<std::string, int> done;
  int failures = 0;
  for (auto batch = rig.receive(50); !batch.empty(); batch = rig.receive(50, 1min)) {
    const auto failed = std::erase_if(
        batch, [&](const Received& m) { return m.key == "A" && m.body == "3" && failures < 2; });
    failures += static_cast<int>(failed);
    for (const auto& message : batch) {
      if (message.key == "A" && message.body == "3") CHECK(done["J"] == 100);
      REQUIRE(std::stoi(message.body) == ++done[message.key]);
    }
    rig.remove(batch);
  }
  CHECK(failures == 2);
  CHECK(std::ranges::count_if(done, [](const auto& entry) { return entry.second == 100; }) == 10);
}

TEST_CASE("waiting receivers are served in turn, and a dead one's demand goes with it") {
  Rig rig;
  auto first = rig.startReceiving(rig.broker);
  rig.startReceiving(rig.remote()[0]);
  auto third = rig.startReceiving(rig.broker);
  CHECK(rig.stats().waitingReceivers == 3);
  rig.client.crash();
  rig.simulation.advance(15s);
  rig.send({"a", "b", "c"});
  CHECK(bodiesOf(must(rig.simulation.wait(first))) == Bodies{"a"});
  CHECK(bodiesOf(must(rig.simulation.wait(third))) == Bodies{"b"});
  CHECK(rig.stats().ready == 1);
  CHECK(rig.stats().waitingReceivers == 0);
}

TEST_CASE("a bad request gets a clear error and stores nothing") {
  Rig rig({.maxQueues = 1});
  const std::vector<Message> tooMany(maxBatch + 1);
  CHECK(failsWith(rig.ask<Enqueue>("a b"), ErrorCode::Invalid, "name"));
  CHECK(failsWith(rig.ask<Enqueue>("q", std::string(maxBodySize + 1, 'x')), ErrorCode::TooLarge,
                  "body"));
  CHECK(failsWith(rig.ask<Enqueue>("q", "", std::string(256, 'k')), ErrorCode::TooLarge, "key"));
  CHECK(failsWith(rig.ask<Enqueue>("q", "", "", 0U, Duration::max()), ErrorCode::Invalid, "delay"));
  CHECK(failsWith(rig.ask<Send>("q"), ErrorCode::Invalid));
  CHECK(failsWith(rig.ask<Send>("q", tooMany), ErrorCode::TooLarge));
  CHECK(failsWith(rig.ask<Receive>("q", 0U), ErrorCode::Invalid));
  CHECK(failsWith(rig.ask<Receive>("q", 1U, -1s), ErrorCode::Invalid));
  CHECK(must(rig.ask<GetStats>()).queues.empty());
  rig.send({std::string(maxBodySize, 'x')});
  CHECK(failsWith(rig.ask<Enqueue>("second"), ErrorCode::Full, "1 queues"));
  CHECK(rig.receive().at(0).body.size() == maxBodySize);
  CHECK(failsWith(spawnBroker(rig.server.system(), "bad", {.defaults = {.visibility = 0s}})
                      .map([](const Broker&) {}),
                  ErrorCode::Invalid));
}

Task<Result<void>> sendNumbers(Sender* sender, int count, int* buffered) {
  for (; *buffered < count; ++*buffered)
    PERDURE_CHECK(co_await sender->send(std::to_string(*buffered)));
  co_return co_await sender->flush();
}

Task<Result<void>> receiveNumbers(Receiver* receiver, int count) {
  for (int next = 0; next < count;) {
    PERDURE_TRY(const auto batch, co_await receiver->receive(7));
    if (batch.size() > 7) co_return fail("more came than was asked for");
    for (const auto& message : batch) {
      if (message.body != std::to_string(next++)) co_return fail("out of turn: " + message.body);
    }
    PERDURE_CHECK(co_await receiver->remove(receiptsOf(batch)));
  }
  co_return {};
}

/// A Sender belongs to the thread of its task, so it lives in that task.
Task<Result<void>> produce(std::vector<Broker> brokers, int count, int* buffered) {
  Sender sender(std::move(brokers), "q", {.bufferedMessages = 20});
  co_return co_await sendNumbers(&sender, count, buffered);
}

TEST_CASE("a sender waits at a full queue, and goes on as a receiver makes room") {
  Rig rig({.queues = {{"q", {.capacity = 50}}}});
  int buffered = 0;
  auto sending = rig.simulation.launch(produce(rig.remote(), 300, &buffered));
  rig.simulation.advance(1min);
  CHECK(rig.stats().ready == 50);
  CHECK(buffered == 70);
  Receiver receiver(rig.remote(), "q");
  CHECK(rig.simulation.blockOn(receiveNumbers(&receiver, 300)));
  CHECK(rig.simulation.wait(sending));
}

TEST_CASE("a sender that retries through crashes and lost answers stores each message once") {
  Rig rig({}, GENERATE(range(0U, 8U)));
  int buffered = 0;
  auto brokers = rig.remote();
  brokers.insert(brokers.begin(), rig.client.system().remote<Protocol>("server/nobody"));
  auto sending = rig.simulation.launch(produce(brokers, 200, &buffered));
  for (const int mark : {30, 70, 110, 150}) {
    must(rig.simulation.runUntil([&] { return buffered >= mark; }));
    if (rig.simulation.random(2) == 0) {
      rig.server.failNextCommit(CommitFailure::AfterLanding);
    } else {
      rig.simulation.advance(std::chrono::microseconds(rig.simulation.random(2000)));
      rig.server.restart();
    }
  }
  REQUIRE(rig.simulation.wait(sending));
  rig.server.restart();
  CHECK(rig.stats().ready == 200);
  Receiver receiver(rig.remote(), "q");
  CHECK(rig.simulation.blockOn(receiveNumbers(&receiver, 200)));
}

Task<Result<void>> sendAfterATimeout(std::vector<Broker> brokers) {
  Sender sender(std::move(brokers), "q");
  PERDURE_CHECK(co_await timeout(1s, sender.send("kept")));
  if (co_await timeout(1s, sender.flush())) co_return fail("the flush did not wait");
  co_return co_await sender.flush();
}

TEST_CASE("a sender outlives a call that timed out") {
  Rig rig;
  rig.server.crash();
  auto sending = rig.simulation.launch(sendAfterATimeout(rig.remote()));
  rig.simulation.advance(5s);
  rig.server.restart();
  CHECK(rig.simulation.wait(sending));
  CHECK(bodiesOf(rig.receive(5)) == Bodies{"kept"});
}

struct Placed {
  PERDURE_RECORD("test.placed");
};
struct Refusal {
  PERDURE_RECORD("test.refusal");
};
struct Refusals {
  using Events = perdure::Events<Placed, Refusal>;
  int count = 0;
  void apply(const Placed& /*event*/) {}
  void apply(const Refusal& /*event*/) { ++count; }
};
struct CountRefusals {
  using Reply = int;
};

class Forwarder : public PersistentActor<Refusals, Messages<Enqueue, CountRefusals>> {
 public:
  Task<std::uint64_t> handle(Enqueue request) {
    const auto broker = system().remote<queue::Protocol>("server/broker");
    co_await persist(Placed{}, deliver<queue::Enqueue>(broker, request.queue, request.body));
    co_return 0;
  }
  Task<int> handle(CountRefusals /*request*/) { co_return state().count; }
  Task<Result<void>> onRejected(Unconfirmed /*delivery*/) override {
    co_await persist<Refusal>();
    co_return {};
  }
};

TEST_CASE("a delivery enqueues exactly once, waits for room, and is rejected if it can never fit") {
  Rig rig({.defaults = {.capacity = 2}}, GENERATE(range(0U, 4U)));
  const auto forwarder = rig.client.system().spawn<Forwarder>("forwarder");
  must(rig.simulation.blockOn(forwarder.ask<Enqueue>("not a name")));
  for (const char* body : {"a", "b", "c"}) {
    rig.server.failNextCommit(CommitFailure::AfterLanding);
    must(rig.simulation.blockOn(forwarder.ask<Enqueue>("q", body)));
    rig.simulation.advance(20s);
    rig.server.restart();
  }
  Bodies bodies;
  for (auto batch = rig.receive(); !batch.empty(); batch = rig.receive(1, 5min)) {
    bodies.push_back(batch[0].body);
    rig.remove(batch);
  }
  CHECK(bodies == Bodies{"a", "b", "c"});
  CHECK(rig.simulation.blockOn(forwarder.ask<CountRefusals>()) == 1);
}

TEST_CASE("old messages do not pin the history, and keep their bodies when it is deleted") {
  Rig rig({.cacheBytes = GENERATE(0U, 1U << 20), .compactionBytes = 100'000});
  Bodies kept;
  for (int round = 0; round < 60; ++round) {
    kept.push_back("kept " + std::to_string(round));
    must(rig.ask<Enqueue>("old", kept.back(), "", static_cast<std::uint32_t>(1000 - round)));
    const Bodies bodies(10, std::string(5000, static_cast<char>('a' + round % 26)));
    rig.send(bodies);
    if (round % 17 == 16) rig.server.restart();
    const auto batch = rig.receive(10);
    REQUIRE(bodiesOf(batch) == bodies);
    rig.remove(batch);
  }
  rig.simulation.advance(1s);
  rig.server.restart();
  const auto stats = must(rig.ask<GetStats>());
  CHECK(stats.compactionError.empty());
  CHECK(stats.historyBytes < 300'000);
  std::ranges::reverse(kept);
  CHECK(bodiesOf(must(rig.ask<Receive>("old", 100U))) == kept);
}

}  // namespace
}  // namespace perdure::queue
