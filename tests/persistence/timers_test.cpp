// Durable timers.
#include "rig.hpp"

namespace perdure::test {
namespace {

/// "KEY WORD SECONDS": under that key, says the word so many seconds from now.
Done remind(Puppet& self, std::string plan) {
  const Lines parts = split(plan);
  const Timestamp due = self.now() + std::chrono::seconds(std::stoll(parts.at(2)));
  co_await self.persist(self.schedule<Say>(parts[0], due, parts[1]));
  co_return {};
}

Done forget(Puppet& self, std::string key) {
  co_await self.persist(self.unschedule(key));
  co_return {};
}

TEST_CASE("timers fire once each, in the order of their times, through any crash") {
  SimRig rig;
  rig.stage.onSay = sayHeld;
  for (const char* plan : {"k1 third 300", "k2 first 100", "k3 second 200"}) {
    must(rig.run(remind, plan));
  }
  rig.restart();
  rig.advance(99s);
  CHECK(rig.stage.notes.empty());
  rig.advance(2s);
  CHECK(rig.stage.notes == split("+first -first"));

  rig.node().crash();
  rig.advance(1h);
  rig.restart();
  rig.settle();
  CHECK(rig.stage.notes == split("+first -first +second -second +third -third"));
  rig.restart();
  rig.advance(1h);
  CHECK(rig.story() == "first second third");
}

TEST_CASE("a timer that is due next year does not load its actor today") {
  SimRig rig(1, {.limits = {.unloadAfter = 1min}});
  must(rig.run(remind, "k anniversary 31536000"));
  SECTION("after a restart") { rig.restart(); }
  SECTION("nor keep it loaded") {}
  rig.advance(24h);
  CHECK(rig.stage.starts["a"] == 1);

  rig.node().jumpClock(24h * 364);
  rig.advance(2min);
  CHECK(rig.stage.starts["a"] == 2);
  CHECK(rig.story() == "anniversary");
}

TEST_CASE("a timer is due by the wall clock") {
  SimRig rig;
  must(rig.run(remind, "k due 600"));
  SECTION("set back") {
    rig.node().jumpClock(-1h);
    rig.advance(69min);
    CHECK(rig.story() == "");
  }
  SECTION("set forward") { rig.node().jumpClock(9min); }
  rig.advance(2min);
  CHECK(rig.story() == "due");
}

TEST_CASE("a key holds one timer, which can be replaced or removed") {
  SimRig rig;
  for (const char* plan : {"k1 old 10", "k1 later 50", "k2 old 90", "k2 sooner 20", "k3 gone 30"}) {
    must(rig.run(remind, plan));
  }
  must(rig.run(forget, "k3"));
  must(rig.run(forget, "never set"));
  if (GENERATE(false, true)) rig.restart();
  rig.advance(1h);
  CHECK(rig.story() == "sooner later");
}

TEST_CASE("a timer that is already in the mailbox is checked again when it leaves it") {
  SimRig rig;
  must(rig.run(remind, "k stale 10"));
  const auto busy = rig.start([](Puppet& self, std::string) -> Done {
    co_await sleep(20s);
    if (self.stage().notes.empty()) co_return {};
    const std::string order = self.stage().notes.front();
    co_return co_await (order == "k" ? forget : remind)(self, order);
  });
  rig.advance(15s);

  std::string story;
  SECTION("removed") { rig.stage.notes = {"k"}; }
  SECTION("replaced") {
    rig.stage.notes = {"k fresh 600"};
    story = "fresh";
  }
  SECTION("no longer due") {
    rig.node().jumpClock(-10min);
    story = "stale";
  }
  CHECK(rig.wait(busy));
  rig.advance(1min);
  CHECK(rig.story() == "");
  rig.advance(1h);
  CHECK(rig.story() == story);
}

TEST_CASE("a timer is set, or removed, only if its write is stored") {
  SimRig rig;
  must(rig.run(remind, "k1 kept 60"));
  rig.node().failNextCommit();
  CHECK_FALSE(rig.run(remind, "k2 unset 0"));
  rig.settle();
  rig.node().failNextCommit();
  CHECK_FALSE(rig.run(forget, "k1"));
  rig.advance(1h);
  CHECK(rig.story() == "kept");
}

TEST_CASE("a timer's handler can set it again") {
  SimRig rig;
  rig.stage.onSay = [](Puppet& self, std::string word) -> Done {
    Batch write;
    write.add(said(word));
    if (self.lastEventNumber() < 2) write.add(self.schedule<Say>("k", self.now() + 1min, word));
    co_await self.persist(std::move(write));
    co_return {};
  };
  must(rig.run(remind, "k tick -5"));
  for (int i = 0; i < 10; ++i) {
    rig.advance(45s);
    rig.restart();
  }
  CHECK(rig.story() == "tick tick tick");
}

TEST_CASE("a timer is retried after an error, but not after a rejection") {
  SimRig rig;
  rig.stage.onSay = [](Puppet& self, std::string word) -> Done {
    self.note(word);
    if (word == "refused") co_return fail("no");
    if (self.stage().notes.size() == 2) co_return fail(ErrorCode::Unavailable, "not yet");
    if (self.stage().notes.size() == 3) throw std::runtime_error("a bug");
    co_return {};
  };
  must(rig.run(remind, "k1 refused 1"));
  must(rig.run(remind, "k2 flaky 2"));
  rig.advance(1h);
  rig.restart();
  rig.advance(1h);
  CHECK(rig.stage.notes == split("refused flaky flaky flaky"));
}

TEST_CASE("a timer fires even while the cap on loaded entities is used up by busy ones") {
  SimRig rig(1, {.limits = {.loadedEntities = 1}});
  rig.stage.verdict = staySilent;
  rig.stage.onSay = [](Puppet& self, std::string word) -> Done {
    self.note(word);
    if (self.stage().notes.size() == 1) co_return fail(ErrorCode::Unavailable, "not yet");
    co_return {};
  };
  must(rig.run(tellWitness, "unsettled", "busy"));
  must(rig.run(remind, "key ring 10"));
  rig.runUntil([&] { return !rig.stage.notes.empty() || rig.stage.starts["a"] > 2; });
  rig.advance(100ms);
  CHECK(rig.stage.notes == Lines{"ring"});
  REQUIRE(rig.stage.starts["a"] == 2);
  rig.advance(6s);
  CHECK(rig.stage.notes == Lines{"ring", "ring"});
  CHECK(rig.system().metrics().loadedActors == 2);  // the busy one and its witness
}

}  // namespace
}  // namespace perdure::test
