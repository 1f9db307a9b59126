// How a delivery ends: confirmed once, rejected or abandoned.
#include <algorithm>
#include <filesystem>

#include "rig.hpp"

namespace perdure::test {
namespace {

std::string wordOf(const Unconfirmed& delivery) {
  return delivery.message<Say>().value_or(Say{"?"}).word;
}

/// Persists "undo:WORD:REASON".
Done compensate(Puppet& self, Unconfirmed delivery) {
  const auto& error = delivery.lastError();
  const std::string word = "undo:" + wordOf(delivery) + ":" + (error ? error->message : "");
  co_await self.persist(said(word));
  co_return {};
}

Done rejectWordsInNo(Puppet& self, std::string word) {
  self.note(word);
  if (word.starts_with("no")) co_return fail("refused");
  co_await self.persistAsync(said(word));
  self.note("stored " + word);
  co_return {};
}

TEST_CASE("onUnconfirmed runs once for each delivery and life, and sending goes on") {
  SimRig rig;
  rig.stage.options.warnAfterAttempts = 3;
  rig.stage.verdict = tryAgain;
  rig.stage.onUnconfirmed = [](Puppet& self, Unconfirmed delivery) {
    CHECK(delivery.id() == self.stage().arrivals.front().id);
    CHECK(delivery.destination().find("witness") != std::string_view::npos);
    CHECK((delivery.lastError() && delivery.lastError()->message.ends_with("busy")));
    // The fourth send may overtake the hook.
    CHECK((delivery.attempts() == 3 || delivery.attempts() == 4));
    return justNote(self, wordOf(delivery));
  };
  must(rig.run(tellWitness, "m"));
  rig.runUntil([&] { return rig.stage.arrivals.size() == 8; });
  CHECK(rig.stage.notes == Lines{"m"});
  rig.restart();
  rig.runUntil([&] { return rig.stage.arrivals.size() == 16; });
  CHECK(rig.stage.notes == Lines{"m", "m"});
}

TEST_CASE("an abandoned delivery stays abandoned, and leaves no gap to wait for") {
  SimRig rig;
  rig.stage.options.warnAfterAttempts = 2;
  rig.stage.onSay = [](Puppet& self, std::string word) -> Done {
    if (word == "stuck") co_return fail(ErrorCode::Unavailable, "not this one");
    co_return co_await sayHeld(self, word);
  };
  rig.stage.onUnconfirmed = [](Puppet& self, Unconfirmed delivery) -> Done {
    if (wordOf(delivery) == "stuck") co_await self.persist(self.abandonDelivery(delivery.id()));
    co_return {};
  };
  must(rig.run(tellB, "m1 stuck m3"));
  rig.advance(10min);
  CHECK(rig.story("b") == "m1 m3");
  CHECK(rig.unconfirmed() == 0);

  rig.restart();
  rig.stage.onSay = nullptr;
  must(rig.run(tellBAndSettle, "m4"));
  CHECK(rig.story("b") == "m1 m3 m4");
}

TEST_CASE("abandoning an id that is unknown, or another sender's, changes nothing") {
  SimRig rig;
  rig.stage.verdict = staySilent;
  must(rig.run(tellWitness, "from-a", "a"));
  must(rig.run(tellWitness, "from-c", "c"));
  rig.settle();
  const Script abandonStrangers = [](Puppet& self, std::string) -> Done {
    const DeliveryId ofA = self.stage().arrivals.front().id.value();
    co_await self.persist(self.abandonDelivery(DeliveryId()), self.abandonDelivery(ofA));
    co_return {};
  };
  CHECK(rig.run(abandonStrangers, "", "c"));
  CHECK(rig.unconfirmed("a") == 1);
  CHECK(rig.unconfirmed("c") == 1);
}

TEST_CASE("a rejection is final, blocks nothing and is compensated once, wherever a crash falls") {
  bool finished = false;
  for (std::uint64_t steps = 0; !finished; ++steps) {
    CAPTURE(steps);
    SimRig rig(3);
    rig.stage.onSay = rejectWordsInNo;
    rig.stage.onRejected = compensate;
    must(rig.run(tellB, "m1 no m3"));
    std::uint64_t taken = 0;
    const Duration start = rig.simulation().elapsed();
    rig.runUntil([&] {
      finished = rig.simulation().elapsed() - start > 100ms;
      return finished || ++taken > steps;
    });
    const bool refusalIsStored = std::ranges::count(rig.stage.notes, "stored m3") != 0;
    REQUIRE((refusalIsStored || !finished));
    rig.restart();
    // From now on the receiver would take it, so it must remember if it has refused.
    rig.stage.onSay = nullptr;
    rig.advance(1min);

    const std::string outcome = must(rig.story("b")) + "/" + must(rig.story("a"));
    CAPTURE(outcome);
    REQUIRE((outcome == "m1 m3/undo:no:refused" || (outcome == "m1 no m3/" && !refusalIsStored)));
    REQUIRE(rig.unconfirmed() == 0);
  }
}

TEST_CASE("a rejection that the sender does not handle is logged, once") {
  SimRig rig;
  rig.stage.verdict = [](const std::string&) { return fail("out of stock"); };
  must(rig.run(tellWitness, "m"));
  rig.settle();
  CHECK(rig.logged("out of stock"));

  rig.stage.onRejected = compensate;
  rig.restart();
  rig.advance(10min);
  CHECK(rig.story() == "");
  CHECK(rig.stage.heard() == Lines{"m"});
}

TEST_CASE("onRejected runs again if it fails before its first write") {
  SimRig rig;
  rig.stage.onSay = rejectWordsInNo;
  rig.stage.onRejected = [](Puppet& self, Unconfirmed delivery) -> Done {
    self.note("hook");
    if (std::ranges::count(self.stage().notes, "hook") == 1) throw std::runtime_error("a bug");
    co_return co_await compensate(self, std::move(delivery));
  };
  must(rig.run(tellB, "no"));
  rig.advance(10min);
  CHECK(rig.story() == "undo:no:refused");
  CHECK(rig.stage.notes == split("no hook hook"));
}

TEST_CASE("a delivery is consumed by its handler's first write, or by a receipt alone") {
  SimRig rig;
  std::string story;
  SECTION("a handler that writes is not run again") {
    rig.stage.onSay = [](Puppet& self, std::string word) -> Done {
      self.note(word);
      co_await self.persist(said(word));
      co_return {};
    };
    story = "m1 m2";
  }
  SECTION("a handler that writes nothing is not run again") { rig.stage.onSay = justNote; }

  must(rig.run(tellB, "m1 m2"));
  // The sender hears the last confirmation but has no time to store it, and so sends again.
  rig.runUntil([&] {
    return rig.stage.notes.size() == 2 && rig.system().metrics().unsettledDeliveries == 0;
  });
  rig.restart();
  rig.advance(10min);
  CHECK(rig.system().metrics().duplicates > 0);
  CHECK(rig.stage.notes == split("m1 m2"));
  CHECK(rig.story("b") == story);
  CHECK(rig.unconfirmed() == 0);
}

TEST_CASE("two senders' deliveries take effect once each when the receiver's write fails") {
  const auto failure = GENERATE(CommitFailure::BeforeLanding, CommitFailure::AfterLanding);
  SimRig rig(GENERATE(1U, 2U, 3U));
  rig.stage.onSay = sayAsync;
  const auto one = rig.simulation().launch(rig.puppet("a").ask<Run>(tellB, "a1 a2"));
  const auto two = rig.simulation().launch(rig.puppet("c").ask<Run>(tellB, "c1 c2"));
  rig.runUntil([&] { return one.ready() && two.ready() && !rig.stage.notes.empty(); });
  rig.node().failNextCommit(failure);
  rig.advance(10min);

  CHECK(bySender(must(rig.story("b"))) == split("a1 a2 c1 c2"));
  CHECK(rig.unconfirmed("a") + rig.unconfirmed("c") == 0);
}

TEST_CASE("an answer from before the sender restarted settles only its own delivery") {
  SimRig rig;
  rig.stage.onSay = [](Puppet& self, std::string word) -> Done {
    if (word == "new") co_return fail(ErrorCode::Unavailable, "dropped");
    co_await sleep(3s);
    co_return co_await sayHeld(self, word);
  };
  must(rig.run(tellB, "old"));
  CHECK_FALSE(rig.run([](Puppet&, std::string) -> Done { throw std::runtime_error("restart"); }));
  must(rig.run(tellB, "new"));
  rig.advance(1min);
  CHECK(rig.story("b") == "old");
  CHECK(rig.unconfirmed() == 1);

  rig.stage.onSay = nullptr;
  rig.advance(5min);
  CHECK(rig.story("b") == "old new");
}

TEST_CASE("a receipt outlasts years, clock jumps and any number of other deliveries") {
  SimRig rig;
  const auto host = [&] { return rig.system().spawn<Puppet>("sender", &rig.stage); };
  const Script tellEntityB = [](Puppet& self, std::string word) -> Done {
    const auto b = self.system().entities<Puppet>("puppet")["b"];
    co_await self.persist(self.deliver<Say>(b, word));
    co_return {};
  };
  rig.stage.onSay = sayHeld;
  must(rig.await(host().ask<Run>(tellEntityB, "once")));
  rig.runUntil([&] { return rig.stage.notes.size() == 2; });
  rig.restart();

  rig.stage.onSay = nullptr;
  must(rig.run(tellBAndSettle, numbered("m", 1500)));
  must(rig.run(takeSnapshot, "", "b"));
  must(rig.run(deleteUpTo, "1501", "b"));
  rig.node().jumpClock(24h * 365 * 10);
  rig.advance(24h);
  rig.restart();

  const Script settle = [](Puppet& self, std::string) -> Done {
    self.note(std::to_string(self.unconfirmedCount()));
    co_await self.unconfirmedAtMost(0);
    co_return {};
  };
  must(rig.await(host().ask<Run>(settle, "")));
  CHECK(rig.stage.notes.back() == "1");
  CHECK(rig.story("b") == "once " + numbered("m", 1500));
}

TEST_CASE("settled deliveries and their receipts leave the store by themselves") {
  SimRig rig;
  rig.stage.onSay = [](Puppet&, std::string) { return nothingMore(); };
  const std::string word(100'000, 'x');
  for (int i = 0; i < 200; ++i) {
    must(rig.run(
        [](Puppet& self, std::string large) -> Done {
          co_await self.persist(self.toPuppet("b", large));
          co_await self.unconfirmedAtMost(3);
          co_return {};
        },
        word));
  }
  rig.advance(1min);
  CHECK(rig.system().metrics().storeBytes < 100 * word.size());

  rig.restart();
  rig.advance(1h);
  CHECK(rig.system().metrics().recoveries == 0);
}

TEST_CASE("a store restored from a copy gives new deliveries ids that it never used") {
  RealRig rig;
  const Script tellAndSettle = [](Puppet& self, std::string word) -> Done {
    co_await self.persist(self.toWitness(word));
    co_await self.unconfirmedAtMost(0);
    co_await self.flush();
    co_return {};
  };
  must(rig.run(tellAndSettle, "before the copy"));
  rig.close();
  const std::string copy = rig.options.journal + "-copy";
  std::filesystem::copy(rig.options.journal, copy);
  rig.restart();
  must(rig.run(tellAndSettle, "lost"));
  rig.options.journal = copy;
  rig.restart();
  must(rig.run(tellAndSettle, "new"));
  rig.close();

  REQUIRE(rig.stage.heard() == Lines{"before the copy", "lost", "new"});
  CHECK(rig.stage.arrivals[1].id != rig.stage.arrivals[2].id);
}

TEST_CASE("a sender whose last delivery was abandoned is unloaded, and stays so") {
  SimRig rig;
  rig.hostWitnesses = false;
  rig.restart();
  rig.stage.options.warnAfterAttempts = 1;
  rig.stage.onUnconfirmed = [](Puppet& self, Unconfirmed delivery) -> Done {
    co_await self.persist(self.abandonDelivery(delivery.id()));
    co_return {};
  };
  must(rig.run(tellWitness, "m"));
  rig.advance(10min);
  CHECK(rig.stage.starts["a"] == 1);
  CHECK(rig.system().metrics().loadedActors == 0);
}

/// Stores "slow" but confirms it only on "go", and always fails "stuck".
class Dawdler : public PersistentActor<Story, Messages<Say>> {
 public:
  explicit Dawdler(Stage* stage) : stage_(stage) {}
  Task<void> handle(Say say, Responder<void> responder) {
    stage_->arrivals.push_back({say.word, deliveryId(), now()});
    if (say.word == "stuck") co_return responder.reply(fail(ErrorCode::Unavailable, "busy"));
    co_await persist(said(say.word));
    if (say.word == "go") slow_->reply({});
    if (say.word != "slow") co_return responder.reply({});
    slow_.emplace(std::move(responder));
  }

 private:
  Stage* stage_;
  std::optional<Responder<void>> slow_;
};

TEST_CASE("a late confirmation cannot strand the deliveries behind one that failed") {
  SimRig rig;
  const auto dawdler = rig.system().host<Dawdler>("dawdler", &rig.stage)["d"];
  const Script tellDawdler = [](Puppet& self, std::string word) -> Done {
    const auto to = self.system().entities<Dawdler>("dawdler")["d"];
    co_await self.persist(self.deliver<Say>(to, word));
    co_return {};
  };
  must(rig.run(tellDawdler, "slow"));
  rig.advance(7s);  // one resend
  must(rig.run(tellDawdler, "stuck"));
  rig.settle();
  must(rig.run([](Puppet& self, std::string) -> Done {
    co_await self.persist(self.abandonDelivery(*self.stage().arrivals.back().id));
    co_return {};
  }));
  must(rig.run(tellDawdler, "last"));
  must(rig.await(dawdler.ask<Say>("go")));
  rig.advance(10min);
  CHECK(rig.stage.heard() == split("slow stuck go last"));
}

TEST_CASE("onRejected is retried however busy its destination is") {
  SimRig rig;
  rig.stage.verdict = [](const std::string& word) -> Verdict {
    return word == "no" ? fail("refused") : Result<void>();
  };
  rig.stage.onRejected = [](Puppet& self, Unconfirmed delivery) -> Done {
    self.stage().onRejected = compensate;
    co_return fail(ErrorCode::Unavailable, wordOf(delivery));
  };
  must(rig.run(tellWitness, "no"));
  for (int second = 0; second < 30; ++second) {
    must(rig.run(tellWitness, "yes"));
    rig.advance(1s);
  }
  CHECK(rig.story() == "undo:no:refused");
}

TEST_CASE("a plain receiver that has forgotten a rejection does not confirm it") {
  SimRig rig;
  rig.stage.verdict = [](const std::string& word) -> Verdict {
    return word == "no" ? fail("refused") : Result<void>();
  };
  rig.stage.onRejected = [](Puppet&, Unconfirmed) -> Done {
    co_return fail(ErrorCode::Unavailable, "not now");
  };
  must(rig.run(tellWitness, "no"));
  rig.settle();
  rig.system().entities<Witness>("witness")["w"].stop();
  rig.settle();
  must(rig.run(tellWitness, "yes"));
  rig.settle();

  rig.stage.onRejected = compensate;
  rig.puppet().stop();
  rig.advance(1min);
  CHECK(rig.story() == "undo:no:refused");
}

}  // namespace
}  // namespace perdure::test
