// Atomic and durable writes, turns, and writes that are refused.
#include "rig.hpp"

namespace perdure::test {
namespace {

constexpr std::size_t recordLimit = std::size_t{16} << 20;

TEST_CASE("a write is applied at once, and its handler resumes only when it is durable") {
  SimRig rig;
  rig.holdCommits();
  const auto write = rig.start([](Puppet& self, std::string) -> Done {
    auto stored = self.persist(said("a"), said("b"));
    self.note(self.state().words + " " + std::to_string(self.lastEventNumber()));
    co_await std::move(stored);
    self.note("resumed");
    co_return {};
  });
  CHECK(rig.stage.notes == Lines{"a b 2"});
  CHECK_FALSE(write.ready());

  SECTION("so a crash before that loses all of it, and was never acknowledged") {
    rig.restart();
    CHECK_FALSE(rig.wait(write));
    CHECK(rig.story() == "");
    CHECK(rig.stage.notes == Lines{"a b 2"});
  }
  SECTION("so a crash at the moment that it resumes loses nothing") {
    rig.node().releaseCommits();
    rig.runUntil([&] { return rig.stage.notes.size() == 2; });
    rig.restart();
    CHECK(rig.story() == "a b");
  }
}

TEST_CASE("a receipt, events and a delivery are stored together, wherever a crash falls") {
  bool finished = false;
  for (std::uint64_t steps = 1; !finished; ++steps) {
    CAPTURE(steps);
    SimRig rig(7);
    rig.stage.onSay = [](Puppet& self, std::string word) -> Done {
      if (self.id() == "c") co_return co_await sayHeld(self, word);
      co_await self.persist(said(word), self.toPuppet("c", word), said("passed"));
      co_return {};
    };
    const auto sent = rig.simulation().launch(rig.puppet().ask<Run>(
        +[](Puppet& self, std::string word) -> Done {
          co_await self.persist(said(word), self.toPuppet("b", word));
          co_await self.unconfirmedAtMost(0);
          co_return {};
        },
        "m"));
    std::uint64_t taken = 0;
    rig.runUntil([&] {
      finished = sent.ready() && rig.stage.notes.size() == 2;
      return finished || ++taken > steps;
    });
    rig.restart();
    rig.advance(1min);

    const bool stored = !must(rig.story()).empty();
    REQUIRE((stored || !rig.wait(sent)));
    REQUIRE(rig.story("b") == (stored ? "m passed" : ""));
    REQUIRE(rig.story("c") == (stored ? "m" : ""));
    REQUIRE(rig.unconfirmed("a") + rig.unconfirmed("b") == 0);
  }
}

TEST_CASE("a write ignores cancellation") {
  SimRig rig;
  rig.holdCommits();
  SECTION("by an asker who gives up") {
    const auto answer = rig.await(rig.puppet().withTimeout(1s).ask<Run>(sayHeld, "x"));
    CHECK(failsWith(answer, ErrorCode::TimedOut));
  }
  SECTION("by a timeout around it") {
    rig.start([](Puppet& self, std::string) { return timeout(1ms, sayHeld(self, "x")); });
  }
  CHECK(rig.stage.notes == Lines{"+x"});
  rig.releaseCommits();
  CHECK(rig.stage.notes == Lines{"+x", "-x"});
  rig.restart();
  CHECK(rig.story() == "x");
}

TEST_CASE("only persistAsync and flush let later messages be handled meanwhile") {
  SimRig rig(GENERATE(1U, 2U, 3U));
  rig.holdCommits();
  std::string whileHeld;
  std::string inTheEnd;

  SECTION("persist holds them back") {
    rig.start(sayHeld, "a");
    rig.start(sayHeld, "b");
    rig.start(justNote, "c");
    whileHeld = "+a";
    inTheEnd = "+a -a +b -b c";
  }
  SECTION("handlers of persistAsync resume in the order of their writes") {
    for (const char* word : {"a", "b", "c"}) rig.start(sayAsync, word);
    rig.start(justNote, "d");
    whileHeld = "+a +b +c d";
    inTheEnd = "+a +b +c d -a -b -c";
  }
  SECTION("persist yields to earlier writers, but not to messages") {
    rig.start(sayAsync, "a");
    rig.start(sayHeld, "b");
    rig.start(sayAsync, "c");
    rig.start(justNote, "d");
    whileHeld = "+a +b";
    inTheEnd = "+a +b -a -b +c d -c";
  }
  SECTION("a persist after a persistAsync holds them back again, and then lets them go") {
    rig.start([](Puppet& self, std::string) -> Done {
      PERDURE_CHECK(co_await sayAsync(self, "a"));
      co_return co_await sayHeld(self, "a2");
    });
    rig.start(sayHeld, "b");
    rig.start(justNote, "c");
    rig.start(justNote, "d");
    whileHeld = "+a +b";
    inTheEnd = "+a +b -a +a2 -b -a2 c d";
  }
  SECTION("flush waits for a persistAsync that nobody awaits") {
    rig.start([](Puppet& self, std::string) -> Done {
      self.persistAsync(said("a"));
      co_await self.flush();
      self.note("flushed");
      co_return {};
    });
    rig.start(justNote, "b");
    whileHeld = "b";
    inTheEnd = "b flushed";
  }
  SECTION("an empty write holds nothing back") {
    rig.start([](Puppet& self, std::string) -> Done {
      co_await self.persist(Batch());
      self.note(std::to_string(self.lastEventNumber()));
      co_return {};
    });
    rig.start(justNote, "b");
    whileHeld = inTheEnd = "0 b";
  }

  CHECK(rig.stage.notes == split(whileHeld));
  rig.releaseCommits();
  CHECK(rig.stage.notes == split(inTheEnd));
  const std::string live = must(rig.story());
  rig.restart();
  CHECK(rig.story() == live);
}

TEST_CASE("a writer waits for the turn of a sleeping handler, and then goes before messages") {
  SimRig rig;
  rig.holdCommits();
  rig.start(sayAsync, "a");
  rig.start([](Puppet& self, std::string) -> Done {
    co_await sleep(10s);
    self.note("woke");
    co_return {};
  });
  rig.start(justNote, "c");
  rig.releaseCommits();
  CHECK(rig.stage.notes == split("+a"));
  rig.advance(10s);
  CHECK(rig.stage.notes == split("+a woke -a c"));
}

TEST_CASE("a record over the limit fails its whole write, and nothing else") {
  const Script oversized = GENERATE(
      as<Script>(),
      [](Puppet& self, std::string huge) -> Done {
        co_await self.persist(said("x"), self.toWitness("x"), said(huge), said("y"));
        co_return {};
      },
      [](Puppet& self, std::string huge) -> Done {
        co_await self.persist(said("x"), self.toWitness(huge));
        co_return {};
      },
      [](Puppet& self, std::string huge) -> Done {
        self.persistAsync(said(huge));
        co_return {};
      });
  SimRig rig;
  must(rig.story("b"));
  rig.holdCommits();
  const auto before = rig.start(sayAsync, "before");
  const auto neighbour = rig.start(sayHeld, "n", "b");
  const auto refused = rig.start(oversized, std::string(recordLimit + 1, 'h'));
  const auto after = rig.start(sayAsync, "after");
  rig.releaseCommits();

  CHECK(failsWith(rig.wait(refused), ErrorCode::TooLarge));
  CHECK((rig.wait(before) && rig.wait(neighbour) && rig.wait(after)));
  CHECK(rig.stage.starts["a"] == 1);
  CHECK(rig.story() == "before after");
  CHECK(rig.lastEventNumber() == 2);
  CHECK(rig.eventsReplayed() == 2);
  CHECK(rig.stage.heard().empty());
}

TEST_CASE("a name has 1 to 255 bytes, of any value") {
  RealRig rig;
  const std::string longest(255, '\xff');
  const std::string odd("a\0/\n", 4);
  rig.say("x", longest);
  rig.say("y", odd);
  CHECK_FALSE(rig.run(sayHeld, "z", ""));
  CHECK_FALSE(rig.run(sayHeld, "z", longest + "z"));
  const Script deliverTo = [](Puppet& self, std::string name) -> Done {
    co_await self.persist(said("z"), self.toPuppet(name, "z"));
    co_return {};
  };
  CHECK_FALSE(rig.run(deliverTo, ""));
  CHECK_FALSE(rig.run(deliverTo, longest + "z"));

  rig.restart();
  CHECK(rig.story(longest) == "x");
  CHECK(rig.story(odd) == "y");
  CHECK(rig.story() == "");
  CHECK(rig.await(rig.system().entities<Puppet>("puppet").ids()) == Lines{odd, longest});
}

TEST_CASE("an event whose apply throws is not stored, nor is the rest of its write") {
  SimRig rig;
  rig.say("e");
  Story::poison = "bad";
  const auto answer = rig.run([](Puppet& self, std::string) -> Done {
    co_await self.persist(said("good"), self.toWitness("x"), said("bad"));
    co_return {};
  });
  REQUIRE_FALSE(answer);
  CHECK_THAT(answer.error().message, Catch::Matchers::Matches(".*poisoned.*"));
  CHECK(rig.story() == "e");
  Story::poison.clear();
  CHECK(rig.eventsReplayed() == 1);
  CHECK(rig.stage.heard().empty());
}

TEST_CASE("after an exception, recovery waits for the writes in flight") {
  SimRig rig(GENERATE(1U, 2U, 3U));
  rig.holdCommits();
  const auto first = rig.start(sayAsync, "a");
  const auto thrower = rig.start([](Puppet& self, std::string) -> Done {
    self.persistAsync(said("b"));
    throw std::runtime_error("a bug");
    co_return {};
  });
  const auto next = rig.start(sayHeld, "c");
  rig.advance(1min);
  CHECK(rig.stage.starts["a"] == 1);
  rig.releaseCommits();

  // Both writes are stored, so neither asker may hear that nothing was.
  const auto firstAnswer = rig.wait(first);
  CHECK((firstAnswer || failsWith(firstAnswer, ErrorCode::OutcomeUnknown)));
  CHECK(failsWith(rig.wait(thrower), ErrorCode::OutcomeUnknown, "a bug"));
  CHECK(rig.wait(next));
  CHECK(rig.stage.starts["a"] == 2);
  CHECK(rig.story() == "a b c");
  CHECK(rig.eventsReplayed() == 3);
}

TEST_CASE("stopping overtakes neither a write in flight nor a queued message") {
  SimRig rig;
  rig.holdCommits();
  const auto first = rig.start(sayAsync, "a");
  const auto second = rig.start(sayHeld, "b");
  const auto third = rig.start(sayAsync, "c");
  rig.puppet().stop();
  const auto stopped = rig.start(rig.puppet().join());
  CHECK_FALSE(stopped.ready());
  rig.releaseCommits();

  CHECK((rig.wait(first) && rig.wait(second) && rig.wait(third) && rig.wait(stopped)));
  rig.say("d");
  CHECK(rig.stage.starts["a"] == 2);
  CHECK(rig.story() == "a b c d");
}

TEST_CASE("a shutdown completes the writes that nobody awaits") {
  SimRig rig;
  rig.node().setDiskDelay(1s);
  must(rig.story());
  const auto write = rig.start(rig.puppet().ask<SayAndRespond>("a"));
  CHECK(rig.node().shutdown());
  CHECK(rig.wait(write));
  rig.restart();
  CHECK(rig.story() == "a");
}

TEST_CASE("a second writer of one actor is refused, and the first carries on") {
  RealRig rig;
  SECTION("in another system") {
    rig.say("a");
    const auto second = System::start(rig.options);
    REQUIRE_FALSE(second.has_value());
    CHECK(second.error().message.find(rig.options.journal) != std::string::npos);
    rig.say("b");
    CHECK(rig.eventsReplayed() == 2);
  }
  SECTION("in the same system") {
    const auto first = rig.system().spawn<Puppet>("solo", &rig.stage);
    CHECK(rig.await(first.ask<Say>("a")));
    const auto second = rig.system().spawn<Puppet>("solo", &rig.stage);
    CHECK_FALSE(rig.await(second.ask<Say>("lost")));
    CHECK(rig.await(first.ask<Say>("b")));
    rig.restart();
    CHECK(rig.await(rig.system().spawn<Puppet>("solo", &rig.stage).ask<Recite>()) == "a b");
  }
}

TEST_CASE("timers and plain actors run on while a commit is stalled") {
  SimRig rig;
  must(rig.story("b"));
  rig.holdCommits();
  const auto stalled = rig.start(sayHeld, "a");
  const Script sleepAndAsk = [](Puppet& self, std::string word) -> Done {
    co_await sleep(1s);
    co_return co_await self.witness().ask<Say>(word);
  };
  CHECK(rig.run(sleepAndAsk, "alive", "b"));
  CHECK(rig.story("never loaded before") == "");
  CHECK_FALSE(stalled.ready());
}

}  // namespace
}  // namespace perdure::test
