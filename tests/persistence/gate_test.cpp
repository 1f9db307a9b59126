// What leaves an actor, and when; and what a failed write does to it.
#include "rig.hpp"

namespace perdure::test {
namespace {

TEST_CASE("nothing leaves an actor until its earlier writes are durable") {
  const Script emit = GENERATE(
      as<Script>(),
      [](Puppet& self, std::string word) -> Done { co_return self.witness().tell<Say>(word); },
      [](Puppet& self, std::string word) { return self.witness().send<Say>(word); },
      [](Puppet& self, std::string word) { return self.witness().ask<Say>(word); },
      [](Puppet& self, std::string word) -> Done {
        TaskGroup children;
        children.spawn(self.witness().ask<Say>(word));
        co_return co_await children.join();
      },
      [](Puppet& self, std::string word) { return timeout(1h, self.witness().ask<Say>(word)); },
      [](Puppet& self, std::string word) -> Done {
        self.background(self.witness().ask<Say>(word));
        co_return {};
      },
      [](Puppet& self, std::string word) -> Done {
        self.persistAsync(self.toWitness(word));
        co_return {};
      });
  const bool fails = GENERATE(false, true);

  SimRig rig;
  rig.holdCommits();
  if (fails) rig.node().failNextCommit();
  rig.start(sayAsync, "a");
  const auto emitted = rig.start(emit, "leak");
  CHECK(rig.stage.heard().empty());
  CHECK_FALSE(emitted.ready());

  rig.releaseCommits();
  CHECK(rig.wait(emitted).has_value() == !fails);
  rig.advance(1min);
  CHECK(rig.stage.heard() == (fails ? Lines() : Lines{"leak"}));
}

TEST_CASE("no answer shows a state that a crash can undo") {
  SimRig rig;
  rig.holdCommits();
  const auto responded = rig.start(rig.puppet().ask<SayAndRespond>("a"));
  const auto read = rig.start(rig.puppet().ask<Recite>());
  const auto refused =
      rig.start([](Puppet&, std::string) -> Done { co_return fail("not after a"); });
  const auto snapshot = rig.start(takeSnapshot);
  CHECK_FALSE((responded.ready() || read.ready() || refused.ready() || snapshot.ready()));

  SECTION("they follow once it is durable") {
    rig.releaseCommits();
    CHECK(rig.wait(responded));
    CHECK(rig.wait(read) == "a");
    CHECK(failsWith(rig.wait(refused), ErrorCode::Rejected, "not after a"));
    CHECK(rig.wait(snapshot));
  }
  SECTION("they fail with the write, and no snapshot keeps it") {
    rig.node().failNextCommit();
    rig.releaseCommits();
    CHECK(failsWith(rig.wait(responded), ErrorCode::Unavailable));
    CHECK(failsWith(rig.wait(read), ErrorCode::Unavailable));
    CHECK(failsWith(rig.wait(refused), ErrorCode::Unavailable));
    CHECK_FALSE(rig.wait(snapshot));
    rig.restart();
    CHECK(rig.story() == "");
  }
}

TEST_CASE("gated messages keep their order") {
  SimRig rig(GENERATE(1U, 2U, 3U));
  const Script script = [](Puppet& self, std::string) -> Done {
    for (const std::string& word : split(numbered("m", 20))) {
      if (word.ends_with('3')) self.persistAsync(said(word));
      if (word.ends_with('7')) co_await self.flush();
      PERDURE_CHECK(self.witness().tell<Say>(word));
    }
    co_return {};
  };
  CHECK(rig.run(script));
  rig.settle();
  CHECK(rig.stage.heard() == split(numbered("m", 20)));
}

TEST_CASE("a gated message that its destination then refuses is a dead letter") {
  Lines dead;
  SimRig rig(1, {.onDeadLetter = [&](const DeadLetter& letter) {
               dead.push_back(letter.destination + " " + letter.message);
             }});
  const Script script = [](Puppet& self, std::string) -> Done {
    self.persistAsync(said("a"));
    co_return self.system().entities<Witness>("nowhere")["w"].tell<Say>("hello");
  };
  CHECK(rig.run(script));
  rig.settle();
  CHECK(dead == Lines{"nowhere/w test.say"});
  CHECK(rig.system().metrics().deadLetters == 1);
}

TEST_CASE("a failed write tells the asker what is known, and queued messages go on after it") {
  const bool lands = GENERATE(false, true);
  SimRig rig;
  rig.say("e");
  rig.holdCommits();
  rig.node().failNextCommit(lands ? CommitFailure::AfterLanding : CommitFailure::BeforeLanding);
  const auto failed = rig.start(sayHeld, "a");
  const auto queued = rig.start(sayHeld, "b");
  rig.releaseCommits();

  CHECK(failsWith(rig.wait(failed), lands ? ErrorCode::OutcomeUnknown : ErrorCode::Unavailable,
                  lands ? "the outcome is unknown" : "nothing was stored"));
  CHECK(rig.wait(queued));
  CHECK(rig.stage.notes == split("+a +b -b"));
  CHECK(rig.story() == (lands ? "e a b" : "e b"));
  CHECK(rig.lastEventNumber() == (lands ? 3 : 2));
  CHECK(rig.eventsReplayed() == (lands ? 3 : 2));
}

TEST_CASE("a failed write fails every later one") {
  SimRig rig;
  rig.holdCommits();
  rig.node().failNextCommit();
  const auto first = rig.start(sayAsync, "a");
  const auto second = rig.start(sayAsync, "b");
  rig.releaseCommits();
  CHECK(failsWith(rig.wait(first), ErrorCode::Unavailable));
  CHECK(failsWith(rig.wait(second), ErrorCode::Unavailable));
  CHECK(rig.story() == "");
  CHECK(rig.eventsReplayed() == 0);
}

TEST_CASE("catching WriteFailed saves neither the message nor what follows") {
  SimRig rig;
  rig.holdCommits();
  rig.node().failNextCommit();
  const auto stubborn = rig.start([](Puppet& self, std::string) -> Done {
    for (const std::string& word : split("a b")) {
      try {
        co_await self.persist(said(word));
      } catch (const WriteFailed& failure) {
        self.note(std::string(toString(failure.error().code)));
      }
      (void)self.witness().tell<Say>(word);
    }
    co_return {};
  });
  rig.releaseCommits();
  CHECK(failsWith(rig.wait(stubborn), ErrorCode::Unavailable));
  CHECK(rig.stage.notes == Lines(2, std::string(toString(ErrorCode::Unavailable))));
  CHECK(rig.story() == "");
  CHECK(rig.stage.heard().empty());
}

/// Sends until one finds no room, and notes that.
Done flood(ActorRef<Puppet> puppet, Script script, bool& stopped) {
  for (int count = 0; count < 110'000 && !stopped; ++count) {
    stopped = !co_await puppet.send<Run>(script);
  }
  co_return {};
}

TEST_CASE("a stalled commit slows the senders, even of messages that write nothing") {
  const Script idle = [](Puppet&, std::string) { return nothingMore(); };
  const Script flushing = [](Puppet& self, std::string) -> Done {
    co_await self.flush();
    co_return {};
  };
  Options options{.limits = {.mailbox = 100}};
  SimRig rig(1, options);
  rig.holdCommits();
  auto writing = rig.start(sayAsync, "e1");
  bool stopped = false;
  bool ended = false;
  rig.system().launch(
      flood(rig.puppet().withTimeout(1s), GENERATE(true, false) ? idle : flushing, stopped),
      [&](const Result<void>&) { ended = true; });
  rig.runUntil([&] { return ended; });
  CHECK(stopped);
  rig.releaseCommits();
  CHECK(rig.wait(writing));
  CHECK(rig.story() == "e1");
}

}  // namespace
}  // namespace perdure::test
