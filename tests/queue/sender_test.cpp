// What becomes of a Sender's messages when it is destroyed, and when the broker forgets it.
#include <optional>

#include "queue/rig.hpp"

namespace perdure::queue {
namespace {

enum class Parting { Destroy, Abandon, Replace };

Task<Result<void>> sendWithoutFlush(std::vector<Broker> brokers, int count, Parting parting) {
  Sender sender(brokers, "q");
  for (int i = 0; i < count; ++i) PERDURE_CHECK(co_await sender.send(std::to_string(i)));
  if (parting == Parting::Abandon) sender.abandon();
  if (parting == Parting::Replace) sender = Sender(brokers, "other");
  co_return {};
}

void runOnClient(Rig& rig, Task<Result<void>> task) {
  std::optional<Result<void>> outcome;
  rig.client.system().launch(std::move(task),
                             [&](Result<void> ended) { outcome = std::move(ended); });
  must(rig.simulation.runUntil([&] { return outcome.has_value(); }));
  must(*outcome);
}

TEST_CASE("a Sender that is destroyed without a flush stores its messages, once and in order") {
  Rig rig({.defaults = {.capacity = 3}});
  rig.server.crash();
  runOnClient(rig, sendWithoutFlush(rig.remote(), 5, GENERATE(Parting::Destroy, Parting::Replace)));
  rig.simulation.advance(5s);
  rig.server.restart();
  for (const char* body : {"0", "1", "2", "3", "4"}) {
    const auto batch = rig.receive(1, 20s);
    REQUIRE(bodiesOf(batch) == Bodies{body});
    rig.remove(batch);
  }
  CHECK(rig.receive(1, 2min).empty());
  CHECK(rig.unsent.empty());
}

TEST_CASE("a shutdown waits for the messages of a Sender that is gone") {
  Rig rig;
  rig.server.setDiskDelay(200ms);
  runOnClient(rig, sendWithoutFlush(rig.remote(), 100, Parting::Destroy));
  must(rig.client.shutdown());
  CHECK(rig.stats().ready == 100);
  CHECK(rig.unsent.empty());
}

TEST_CASE("messages that a Sender leaves behind and that cannot be stored are reported") {
  Rig rig;
  rig.server.crash();
  runOnClient(rig, sendWithoutFlush(rig.remote(), 7, Parting::Destroy));
  rig.simulation.advance(55s);
  CHECK(rig.unsent.empty());
  SECTION("when they have lingered") {
    rig.simulation.advance(10s);
    CHECK_THAT(rig.unsent.at(0).error.message, Catch::Matchers::StartsWith("7 messages"));
  }
  SECTION("when the system ends") { must(rig.client.shutdown(2s)); }
  REQUIRE(rig.unsent.size() == 1);
  CHECK(rig.unsent[0].destination == "q");
}

TEST_CASE("an abandoned Sender stops trying, and reports nothing") {
  Rig rig;
  rig.server.crash();
  runOnClient(rig, sendWithoutFlush(rig.remote(), 7, Parting::Abandon));
  rig.simulation.advance(1s);
  rig.server.restart();
  CHECK(rig.receive(1, 2min).empty());
  CHECK(rig.unsent.empty());
}

struct Noted {
  PERDURE_RECORD("test.noted");
};
struct Notes {
  using Events = perdure::Events<Noted>;
  void apply(const Noted& /*event*/) {}
};
struct Announce {
  std::string body;
};

class Announcer : public PersistentActor<Notes, Messages<Announce>> {
 public:
  Task<Result<void>> onStart() override {
    std::vector<Broker> brokers{system().remote<queue::Protocol>("server/broker")};
    sender_.emplace(std::move(brokers), "q");
    co_return {};
  }
  Task<Result<void>> handle(Announce request) {
    PERDURE_CHECK(persistAsync<Noted>().started());
    co_return co_await sender_->send(request.body);
  }
  Task<void> onStop() override {
    must(co_await sender_->send("goodbye"));
    must(co_await sender_->flush());
  }

 private:
  std::optional<Sender> sender_;
};

TEST_CASE("an actor's Sender stays behind its gate, and is waited for when the actor stops") {
  Rig rig;
  const auto announcer = rig.client.system().spawn<Announcer>("announcer");
  must(rig.simulation.blockOn(announcer.ask<Announce>("first")));
  rig.simulation.advance(1s);
  rig.client.failNextCommit();
  CHECK_FALSE(rig.simulation.blockOn(announcer.ask<Announce>("never stored")));
  must(rig.simulation.blockOn(announcer.withTimeout(1min).ask<Announce>("second")));
  announcer.stop();
  must(rig.simulation.blockOn(announcer.join()));
  CHECK(bodiesOf(rig.receive(10)) == Bodies{"first", "second", "goodbye"});
  CHECK(rig.receive(1, 5s).empty());
  CHECK(rig.unsent.size() == 1);
}

Task<Result<void>> sendAndFlush(Sender* sender, std::string body) {
  PERDURE_CHECK(co_await sender->send(std::move(body)));
  co_return co_await sender->flush();
}

Task<Result<void>> openProducers(Broker broker, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) PERDURE_CHECK(co_await broker.ask<OpenProducer>());
  co_return {};
}

void letSendersPass(Rig& rig, std::size_t count) {
  constexpr std::size_t atOnce = 256;
  must(rig.ask<Enqueue>("other"));
  std::vector<Simulation::Pending<void>> pending;
  while (pending.size() < atOnce)
    pending.push_back(rig.simulation.launch(openProducers(rig.broker, count / atOnce)));
  for (auto& each : pending) must(rig.simulation.wait(each));
}

TEST_CASE("a repeat is recognised, or its Sender hears that the outcome is unknown") {
  const bool forgotten = GENERATE(false, true);
  Rig rig;
  Sender idle(rig.remote(), "idle");
  must(rig.simulation.blockOn(sendAndFlush(&idle, "early")));
  Sender sender(rig.remote(), "q");
  must(rig.simulation.blockOn(sendAndFlush(&sender, "answered")));
  rig.server.holdCommits();
  auto pending = rig.simulation.launch(sendAndFlush(&sender, "answer lost"));
  rig.simulation.advance(1s);
  rig.simulation.partition(rig.server, rig.client);
  rig.server.releaseCommits();
  letSendersPass(rig, forgotten ? rememberedProducers * 5 / 4 : rememberedProducers);
  rig.server.restart();
  rig.simulation.advance(30s);
  rig.simulation.heal();

  const auto outcome = rig.simulation.wait(pending);
  CHECK(bodiesOf(rig.receive(10)) == Bodies{"answered", "answer lost"});
  CHECK(sender.acknowledged() == (forgotten ? 1 : 2));
  if (forgotten) CHECK(failsWith(outcome, ErrorCode::OutcomeUnknown, "no longer remembers"));
  CHECK(outcome.has_value() == !forgotten);
  // One that was forgotten with nothing in doubt carries on.
  CHECK(rig.simulation.blockOn(sendAndFlush(&idle, "late")));
  CHECK(bodiesOf(must(rig.ask<Receive>("idle", 10U))) == Bodies{"early", "late"});
}

}  // namespace
}  // namespace perdure::queue
