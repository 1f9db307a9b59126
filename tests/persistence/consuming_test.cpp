// What a handler's writes mean for the message that it consumes, and for whoever asked.
#include "rig.hpp"

namespace perdure::test::consuming {
namespace {

const auto unavailable = [] { return fail(ErrorCode::Unavailable, "busy"); };

Done answerB(Puppet& self, std::string word) {
  co_await self.persist(self.deliver<Answer>(self.sibling("b"), word));
  co_return {};
}

Done undo(Puppet& self, Unconfirmed delivery) {
  const std::string word = "undo:" + delivery.lastError()->message;
  co_await self.persist(said(word));
  co_return {};
}

std::vector<Unconfirmed> heldOn(SimRig& rig) {
  return must(rig.await(rig.system().heldDeliveries()));
}

/// Crashes the node after each number of commits in turn, and calls `check` once all has settled.
void crashAtEachCommit(const std::function<void(SimRig&)>& begin,
                       const std::function<void(SimRig&)>& check) {
  for (std::uint64_t commits = 0; commits < 7; ++commits) {
    CAPTURE(commits);
    SimRig rig;
    rig.node().setDiskDelay(1ms);
    begin(rig);
    const std::uint64_t last = rig.system().metrics().commits + commits;
    const Duration end = rig.simulation().elapsed() + 1s;
    rig.runUntil(
        [&] { return rig.system().metrics().commits >= last || rig.simulation().elapsed() > end; });
    rig.restart();
    rig.advance(5min);
    check(rig);
  }
}

// Handlers that do more or less than one atomic write. Each stores "first" before it goes wrong.
const std::vector<std::pair<std::string, Script>> partlyDoneScripts{
    {"wrote again",
     [](Puppet& self, std::string) -> Done {
       co_await self.persist(said("first"));
       co_await self.persist(said("second"));
       co_return {};
     }},
    {"wrote again after",
     [](Puppet& self, std::string) -> Done {
       co_await self.persist(said("first"));
       co_await self.persist(self.reject("declined"));
       co_return {};
     }},
    {"rejected: declined",
     [](Puppet& self, std::string) -> Done {
       co_await self.persist(said("first"));
       co_await sleep(1ms);
       co_return fail("declined");
     }},
    {"unavailable: busy",
     [](Puppet& self, std::string) -> Done {
       self.persistAsync(said("first"));
       co_return unavailable();
     }},
    {"threw: a bug",
     [](Puppet& self, std::string) -> Done {
       co_await self.persist(said("first"));
       throw std::runtime_error("a bug");
     }},
    {"apply threw",
     [](Puppet& self, std::string) -> Done {
       co_await self.persist(said("first"));
       Story::poison = "second";
       co_await self.persist(said("second"));
       co_return {};
     }},
    {"was refused",
     [](Puppet& self, std::string) -> Done {
       co_await self.persist(said("first"));
       co_await self.persist(self.unschedule(std::string(300, 'k')));
       co_return {};
     }},
};

TEST_CASE("a delivery that is partly done is held, and neither confirmed nor compensated") {
  const auto& [reason, script] = partlyDoneScripts[GENERATE(range(0U, 7U))];
  CAPTURE(reason);
  SimRig rig;
  rig.stage.onSay = script;
  rig.stage.onRejected = undo;
  must(rig.run(tellB, "m"));
  for (int life = 0; life < 2; ++life) {
    rig.advance(10min);
    const auto held = heldOn(rig);
    REQUIRE(held.size() == 1);
    CHECK(held[0].hold() == Hold::PartlyDone);
    CHECK(held[0].sender() == "puppet/a");
    CHECK(held[0].message<Say>()->word == "m");
    CHECK_THAT(held[0].lastError()->message,
               Catch::Matchers::Predicate<std::string>([wanted = reason](const std::string& text) {
                 return text.find(wanted) != std::string::npos;
               }));
    CHECK(rig.system().metrics().heldDeliveries == 1);
    CHECK(rig.unconfirmed() == 1);
    CHECK(rig.story() == "");
    CHECK(std::ranges::count(split(must(rig.story("b"))), "first") == 1);
    rig.restart();
  }
  CHECK(rig.logged("waits for a decision"));
}

TEST_CASE("a timer or an onRejected that is partly done is held by its own actor") {
  static Script script = nullptr;
  script = partlyDoneScripts[GENERATE(range(0U, 7U))].second;
  SimRig rig;
  Hold hold = Hold::PartlyDone;
  SECTION("a timer") {
    rig.stage.onSay = script;
    must(rig.run([](Puppet& self, std::string) -> Done {
      co_await self.persist(self.schedule<Say>("key", self.now() + 1s, "m"));
      co_return {};
    }));
  }
  SECTION("onRejected") {
    hold = Hold::PartlyCompensated;
    rig.stage.verdict = [](const std::string&) { return Verdict(fail("no")); };
    rig.stage.onRejected = [](Puppet& self, Unconfirmed) { return script(self, ""); };
    must(rig.run(tellWitness, "m"));
  }
  rig.advance(10min);
  rig.restart();
  rig.advance(10min);
  const auto held = heldOn(rig);
  REQUIRE(held.size() == 1);
  CHECK(held[0].hold() == hold);
  CHECK(held[0].message<Say>()->word == "m");
  CHECK(std::ranges::count(split(must(rig.story())), "first") == 1);
}

TEST_CASE("a later write is never stored under a confirmation, wherever a crash falls") {
  crashAtEachCommit(
      [](SimRig& rig) {
        rig.stage.onSay = partlyDoneScripts[0].second;
        must(rig.run(tellB, "m"));
      },
      [](SimRig& rig) {
        CHECK(rig.story("b") == (rig.unconfirmed() == 0 ? "first" : "first second"));
      });
}

TEST_CASE("a failure after a write is recorded even if the commit that says so fails") {
  SimRig rig;
  rig.stage.onSay = [](Puppet& self, std::string word) -> Done {
    co_await self.persist(said(word));
    self.note("stored");
    co_await sleep(10ms);
    co_return unavailable();
  };
  must(rig.run(tellB, "m"));
  rig.runUntil([&] { return !rig.stage.notes.empty(); });
  rig.node().failNextCommit();
  rig.advance(10min);
  CHECK(rig.system().metrics().restarts == 1);
  CHECK(heldOn(rig).size() == 1);
  CHECK(rig.story("b") == "m");
}

Task<void> sayWithoutWaiting(Puppet& self, std::string word) {
  self.persistAsync(said(std::move(word)));
  co_return;
}

TEST_CASE("all writes up to a handler's next wait are one, however many and large") {
  // More awaits than a fiber is given at a time, and more bytes than a batch or a merged write.
  static constexpr int writes = 600;
  crashAtEachCommit(
      [](SimRig& rig) {
        rig.stage.options.snapshotEvery = 0;
        rig.stage.onSay = [](Puppet& self, std::string) -> Done {
          for (int i = 0; i < writes; ++i) co_await sayWithoutWaiting(self, std::string(2000, 'x'));
          co_return {};
        };
        must(rig.run(tellB, "m"));
      },
      [](SimRig& rig) {
        CHECK(rig.lastEventNumber("b") == writes);
        CHECK(rig.unconfirmed() == 0);
      });
}

TEST_CASE("a write can leave its message pending, reject it, or be one that may be lost") {
  SimRig rig;
  rig.stage.onRejected = undo;
  std::string receiver;
  std::string sender;
  SECTION("keepPending") {
    rig.stage.onSay = [](Puppet& self, std::string word) -> Done {
      co_await self.persist(said("attempt"), self.keepPending());
      if (self.lastEventNumber() < 2) co_return unavailable();
      co_await self.persist(said(word));
      co_return {};
    };
    receiver = "attempt attempt m";
  }
  SECTION("keepPending, and then no") {
    rig.stage.onSay = [](Puppet& self, std::string) -> Done {
      co_await self.persist(said("attempt"), self.keepPending());
      co_return fail("declined");
    };
    receiver = "attempt";
    sender = "undo:declined";
  }
  SECTION("reject") {
    rig.stage.onSay = [](Puppet& self, std::string) -> Done {
      co_await self.persist(said("noted"), self.reject("declined"));
      co_return {};
    };
    receiver = "noted";
    sender = "undo:declined";
  }
  SECTION("mayBeLost") {
    rig.stage.onSay = [](Puppet& self, std::string word) -> Done {
      co_await self.persist(said(word));
      co_await self.persist(said("audit"), self.mayBeLost());
      co_return {};
    };
    receiver = "m audit";
  }
  must(rig.run(tellB, "m"));
  rig.advance(10min);
  CHECK(rig.story("b") == receiver);
  CHECK(rig.story() == sender);
  CHECK(rig.unconfirmed() == 0);
}

TEST_CASE("a write that rejects is compensated once, wherever a crash falls") {
  crashAtEachCommit(
      [](SimRig& rig) {
        rig.stage.onRejected = undo;
        rig.stage.onSay = [](Puppet& self, std::string) -> Done {
          co_await self.persist(said("noted"), self.reject("declined"));
          co_return {};
        };
        must(rig.run(tellB, "m"));
      },
      [](SimRig& rig) {
        CHECK(rig.story("b") == "noted");
        CHECK(rig.story() == "undo:declined");
      });
}

TEST_CASE("a held delivery lets later ones pass, until a decision ends it for good") {
  const Decision decision = GENERATE(Decision::Abandon, Decision::Resend, Decision::Compensate);
  SimRig rig;
  rig.stage.onRejected = [](Puppet& self, Unconfirmed) { return sayHeld(self, "undone"); };
  rig.stage.onSay = [](Puppet& self, std::string word) -> Done {
    co_await self.persist(said(word));
    if (self.lastEventNumber() == 1) co_return unavailable();
    co_return {};
  };
  must(rig.run(tellB, "m1 m2"));
  rig.advance(1min);
  REQUIRE(rig.story("b") == "m1 m2");
  const Unconfirmed held = heldOn(rig).at(0);
  must(rig.await(rig.system().decide(held, decision)));
  CHECK(codeOf(rig.await(rig.system().decide(held, decision))) == ErrorCode::NotFound);
  rig.restart();
  rig.advance(10min);
  CHECK(rig.story("b") == (decision == Decision::Resend ? "m1 m2 m1" : "m1 m2"));
  CHECK(rig.story() == (decision == Decision::Compensate ? "undone" : ""));
  CHECK(rig.unconfirmed() == 0);
  CHECK(rig.system().metrics().heldDeliveries == 0);
}

TEST_CASE("a decision gets past a handler that is waiting for it") {
  SimRig rig;
  rig.stage.onSay = partlyDoneScripts[3].second;
  const auto waiting = rig.start(tellBAndSettle, "m");
  CHECK(rig.logged("waits for a decision"));
  must(rig.await(rig.system().decide(heldOn(rig).at(0), Decision::Abandon)));
  CHECK(rig.wait(waiting));
}

TEST_CASE("a decision on one hold is not applied to the next hold of that delivery") {
  SimRig rig;
  rig.stage.onSay = partlyDoneScripts[0].second;
  rig.stage.onRejected = [](Puppet& self, Unconfirmed) {
    return partlyDoneScripts[0].second(self, "");
  };
  must(rig.run(tellB, "m"));
  rig.advance(10min);
  const Unconfirmed seen = heldOn(rig).at(0);
  must(rig.await(rig.system().decide(seen, Decision::Compensate)));
  rig.advance(10min);
  CHECK(failsWith(rig.await(rig.system().decide(seen, Decision::Abandon)), ErrorCode::NotFound,
                  "another reason"));
  CHECK(heldOn(rig).at(0).hold() == Hold::PartlyCompensated);
}

TEST_CASE("a program can decide in onHeld") {
  SimRig rig;
  rig.stage.onSay = partlyDoneScripts[3].second;
  rig.stage.onHeld = [](Puppet& self, Unconfirmed held) -> Done {
    co_await self.persist(said("written-off"), self.abandonDelivery(held.id()));
    co_return {};
  };
  must(rig.run(tellB, "m"));
  rig.advance(10min);
  CHECK(rig.story() == "written-off");
  CHECK(rig.unconfirmed() == 0);
}

Done finishLater(Puppet& self, std::string word, Responder<void> responder) {
  co_await sleep(2ms);
  co_await self.persist(said(word));
  co_await sleep(2ms);
  responder.reply({});
  co_return {};
}

/// Does the work for the Responder that the puppet keeps, and says so as `how` tells it to.
Done work(Puppet& self, std::string how) {
  co_await sleep(2ms);
  Responder<void>& responder = self.kept.back();
  if (how == "consume") co_await self.persist(said(how), self.consume(responder));
  if (how == "reject") co_await self.persist(said(how), self.reject(responder, "declined"));
  if (how == "apart" || how == "failing") co_await self.persist(said(how));
  if (how == "before") co_await self.persist(said(how));
  if (how == "before" || how == "after") co_await self.persist(said(how), self.consume(responder));
  if (how == "after") co_await self.persist(said(how));
  if (how == "together") self.persistAsync(said(how));
  responder.reply(how == "failing" ? Result<void>(unavailable()) : Result<void>());
  co_return {};
}

Task<void> handOver(Puppet& self, std::string how, Responder<void> responder) {
  if (how == "argument") {
    self.background(finishLater(self, how, std::move(responder)));
  } else if (how == "captured") {
    self.background([&self, how, own = std::move(responder)]() mutable {
      return finishLater(self, how, std::move(own));
    });
  } else {
    self.kept.push_back(std::move(responder));
    self.background(work(self, how));
  }
  co_return;
}

TEST_CASE("the receipt is in the write of the task that answers through the Responder") {
  const std::string how = GENERATE("argument", "captured", "consume", "reject", "together");
  CAPTURE(how);
  crashAtEachCommit(
      [&](SimRig& rig) {
        rig.stage.onAnswer = handOver;
        rig.stage.onRejected = undo;
        must(rig.run(answerB, how));
      },
      [&](SimRig& rig) {
        CHECK(rig.story("b") == how);
        CHECK(rig.story() == (how == "reject" ? "undo:declined" : ""));
        CHECK(rig.unconfirmed() == 0);
      });
}

TEST_CASE("a write without the receipt, by the task that then answers, shows on a calm run") {
  SimRig rig;
  rig.stage.onAnswer = handOver;
  must(rig.run(answerB, GENERATE("apart", "before", "after")));
  rig.advance(1min);
  CHECK(heldOn(rig).size() == 1);
  CHECK(rig.logged("consume(responder)"));
}

Done ignoreRefusal(Puppet& self, std::string how, Responder<void> responder) {
  if (how == "second") co_await self.persist(said("first"));
  std::optional<Write> kept = self.persistAsync(said(how), self.unschedule(std::string(300, 'k')));
  if (how != "kept") kept.reset();
  responder.reply({});
  co_return {};
}

TEST_CASE("a task that ignores a refused write cannot answer with success") {
  const std::string how = GENERATE("dropped", "kept", "second");
  CAPTURE(how);
  SimRig rig;
  rig.stage.onAnswer = [](Puppet& self, std::string word, Responder<void> responder) -> Task<void> {
    self.background(ignoreRefusal(self, word, std::move(responder)));
    co_return;
  };
  CHECK(!rig.await(rig.puppet("c").ask<Answer>(how)));
  must(rig.run(answerB, how));
  rig.advance(20s);
  CHECK(rig.unconfirmed() == 1);
  CHECK(heldOn(rig).size() == (how == "second" ? 1 : 0));
}

Done writeAndLinger(Puppet& self, std::string word, Responder<void> responder) {
  co_await self.persist(said(word));
  co_await sleep(1h);
  responder.reply({});
  co_return {};
}

TEST_CASE("a delivery whose task is stopped after its write, and before its answer, is held") {
  SimRig rig;
  rig.stage.onAnswer = [](Puppet& self, std::string word, Responder<void> responder) -> Task<void> {
    self.background(writeAndLinger(self, word, std::move(responder)));
    co_return;
  };
  must(rig.run(answerB, "m"));
  rig.settle();
  rig.puppet("b").stop();
  rig.advance(10min);
  CHECK(heldOn(rig).size() == 1);
  CHECK(rig.story("b") == "m");
}

TEST_CASE("an onRejected that says no is tried again") {
  SimRig rig;
  rig.stage.verdict = [](const std::string&) { return Verdict(fail("no")); };
  rig.stage.onRejected = [](Puppet&, Unconfirmed) -> Done { co_return fail("the bank says no"); };
  must(rig.run(tellWitness, "m"));
  rig.advance(1min);
  rig.stage.onRejected = undo;
  rig.advance(10min);
  CHECK(rig.story() == "undo:no");
}

TEST_CASE("held deliveries are all listed right after a start") {
  SimRig rig(GENERATE(range(1U, 6U)), Options{.threads = 3});
  rig.stage.onSay = partlyDoneScripts[3].second;
  constexpr std::size_t senders = 20;
  for (const std::string& name : split(numbered("s", senders))) must(rig.run(tellB, "m", name));
  rig.advance(1min);
  rig.node().setDiskDelay(20ms);
  rig.restart();
  CHECK(heldOn(rig).size() == senders);
}

TEST_CASE("a background task that was not given the Responder consumes nothing") {
  SimRig rig;
  rig.stage.onAnswer = [](Puppet& self, std::string word, Responder<void> responder) -> Task<void> {
    self.note(word);
    self.kept.push_back(std::move(responder));
    self.background(sayAsync(self, "unrelated"));
    co_return;
  };
  must(rig.run(answerB, "m"));
  rig.settle();
  rig.restart();
  rig.settle();
  CHECK(std::ranges::count(rig.stage.notes, "m") == 2);
  CHECK(rig.unconfirmed() == 1);
}

TEST_CASE("an asker never hears that nothing was stored once something was") {
  SimRig rig;
  rig.stage.onAnswer = handOver;
  const auto answer = [&](const char* word) { return rig.await(rig.puppet().ask<Answer>(word)); };
  Result<void> outcome;
  for (const auto& [reason, script] : std::span(partlyDoneScripts).subspan(1)) {
    SECTION(reason) { outcome = rig.run(script); }
  }
  SECTION("an error after an attempt was noted") {
    outcome = rig.run([](Puppet& self, std::string) -> Done {
      co_await self.persist(said("attempt"), self.keepPending());
      co_return unavailable();
    });
  }
  SECTION("an error from a worker that has written") { outcome = answer("failing"); }
  SECTION("an error before the write") {
    rig.stage.onAnswer = [](Puppet& self, std::string word, Responder<void> early) -> Task<void> {
      early.reply(unavailable());
      co_await self.persist(said(word));
    };
    outcome = answer("m");
  }
  SECTION("a Responder that is dropped after another handler's write") {
    rig.stage.onAnswer = [](Puppet& self, std::string, Responder<void> responder) -> Task<void> {
      self.kept.push_back(std::move(responder));
      co_return;
    };
    const auto pending = rig.start(rig.puppet().ask<Answer>("m"));
    rig.say("done");
    rig.puppet().stop();
    outcome = rig.wait(pending);
  }
  CHECK(codeOf(outcome) == ErrorCode::OutcomeUnknown);
  CHECK(!must(rig.story()).empty());
}

TEST_CASE("an asker hears the rejection that a write goes with") {
  SimRig rig;
  const auto outcome = rig.run([](Puppet& self, std::string) -> Done {
    co_await self.persist(said("noted"), self.reject("declined"));
    co_return {};
  });
  REQUIRE(codeOf(outcome) == ErrorCode::Rejected);
  CHECK(outcome.error().message == "declined");
  CHECK(rig.story() == "noted");
}

TEST_CASE("an asker is told that a rejection came after an unmarked write") {
  SimRig rig;
  const auto outcome = rig.run([](Puppet& self, std::string) -> Done {
    self.persistAsync(said("first"));
    co_await self.persist(self.reject("declined"));
    co_return {};
  });
  REQUIRE(codeOf(outcome) == ErrorCode::OutcomeUnknown);
  CHECK(outcome.error().message.find("Pass reject() to the first write") != std::string::npos);
  CHECK(rig.story() == "first");
}

TEST_CASE("an asker hears a rejection that names the handler's own Responder") {
  SimRig rig;
  rig.stage.onAnswer = [](Puppet& self, std::string word, Responder<void> responder) -> Task<void> {
    co_await self.persist(said(word), self.reject(responder, "declined"));
    responder.reply(fail("declined"));
  };
  CHECK(codeOf(rig.await(rig.puppet().ask<Answer>("m"))) == ErrorCode::Rejected);
  CHECK(rig.story() == "m");
}

TEST_CASE("a write that names a Responder which has answered is refused") {
  SimRig rig;
  rig.stage.onAnswer = [](Puppet& self, std::string word, Responder<void> responder) -> Task<void> {
    responder.reply({});
    const Write write = self.persistAsync(said(word), self.consume(responder));
    self.note(write.started() ? "started" : write.started().error().message);
    co_return;
  };
  must(rig.await(rig.puppet().ask<Answer>("m")));
  CHECK(rig.stage.notes.at(0).find("a Responder that has answered") != std::string::npos);
  CHECK(rig.story() == "");
}

struct Next {};
struct Queue {
  using Events = perdure::Events<Say, Said>;
  std::vector<Said> waiting;
  std::string served;
  void apply(const Say& event) { waiting.push_back({event.word}); }
  void apply(const Said& event) {
    waiting.erase(waiting.begin());
    served += event.word;
  }
};
struct Clerk : PersistentActor<Queue, Messages<Say, Next, Recite>> {
  Task<void> handle(Say say) { co_await persist(say); }
  Task<void> handle(Next) { co_await persist(state().waiting[0], state().waiting[1]); }
  Task<std::string> handle(Recite) { co_return state().served; }
};

TEST_CASE("events that lie in the state are applied as they were stored") {
  SimRig rig;
  const auto clerk = rig.system().spawn<Clerk>("clerk");
  for (const char* word : {"a", "b", "c", "d"}) must(rig.await(clerk.ask<Say>(word)));
  must(rig.await(clerk.ask<Next>()));
  CHECK(rig.await(clerk.ask<Recite>()) == "ab");
}

struct OtherSay {
  int word = 0;
  PERDURE_RECORD("test.say", word);
};
struct Changed : PersistentActor<Story, Messages<OtherSay>> {
  Task<void> handle(OtherSay) { co_return; }
};

TEST_CASE("a stored message that no longer decodes is kept, named, counted and backed off") {
  SimRig rig;
  must(rig.run([](Puppet& self, std::string) -> Done {
    co_await self.persist(self.schedule<Say>("key", self.now() + 1min, "m"));
    co_return {};
  }));
  rig.hostPuppets = false;
  rig.restart();
  rig.system().host<Changed>("puppet");
  rig.advance(11min);
  // At 0, 5, 15, 35 and 75 s, and then each minute.
  CHECK(rig.system().metrics().unreadableMessages == 13);
  CHECK(rig.logged("puppet/a cannot handle the message"));
  CHECK(rig.logged("test.say"));
  rig.hostPuppets = true;
  rig.restart();
  rig.advance(1min);
  CHECK(rig.story() == "m");
}

}  // namespace
}  // namespace perdure::test::consuming
