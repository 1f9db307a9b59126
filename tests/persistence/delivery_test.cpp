// How deliveries are stored, resent and kept in order.
#include <algorithm>
#include <set>

#include "perdure/delivery/detail/ledger.hpp"
#include "rig.hpp"

namespace perdure::test {
namespace {

TEST_CASE("after a crash the unconfirmed are resent at once with their ids, by nobody's asking") {
  const bool withSnapshot = GENERATE(false, true);
  SimRig rig;
  rig.stage.options.redeliverAfter = rig.stage.options.maxRedeliverAfter = 1h;
  rig.stage.verdict = [](const std::string& word) {
    return word < "m3" ? Verdict(Result<void>()) : std::nullopt;
  };
  rig.say("e1 e2");
  must(rig.run(tellWitness, "m1 m2 m3 m4"));
  if (withSnapshot) {
    must(rig.run(takeSnapshot));
    must(rig.run(deleteUpTo, "2"));
  }
  rig.say("e3");
  must(rig.run(tellWitness, "m5"));
  rig.settle();
  const auto before = std::exchange(rig.stage.arrivals, {});
  // It is shown no later delivery until it has answered the third.
  REQUIRE(before.size() == 3);

  std::size_t appliedAtFirstSend = 0;
  rig.stage.verdict = [&](const std::string& word) {
    if (word == "m3") appliedAtFirstSend = Story::applied;
    return Result<void>();
  };
  Story::applied = 0;
  rig.node().setDiskDelay(50ms);
  rig.restart();
  rig.advance(2s);

  REQUIRE(rig.stage.heard() == split("m3 m4 m5"));
  CHECK(appliedAtFirstSend == (withSnapshot ? 1 : 3));
  CHECK(rig.stage.arrivals.front().id == before.back().id);
  CHECK(rig.unconfirmed() == 0);
  // The bookkeeping takes none of the user's numbers.
  CHECK(rig.lastEventNumber() == 3);

  rig.restart();
  rig.advance(2h);
  CHECK(rig.stage.heard() == split("m3 m4 m5"));
}

TEST_CASE("no delivery id is used twice, even once all history is deleted") {
  SimRig rig;
  for (int life = 1; life <= 3; ++life) {
    rig.say("e");
    must(rig.run(tellWitness, "m m m m m"));
    rig.settle();
    CHECK(rig.unconfirmed() == 0);
    must(rig.run(takeSnapshot));
    must(rig.run(deleteUpTo, std::to_string(life)));
    // A restart of the process, then one of the actor alone.
    if (life == 1) rig.restart();
    if (life == 2) rig.puppet().stop();
    rig.settle();
  }
  std::set<std::string> ids;
  for (const auto& arrival : rig.stage.arrivals) ids.insert(toString(arrival.id.value()));
  CHECK(rig.stage.arrivals.size() == 15);
  CHECK(ids.size() == 15);
}

TEST_CASE("a restart with any backlog keeps the order") {
  const std::size_t backlog = GENERATE(0U, 1U, 4U, 9U);
  SimRig rig;
  rig.stage.options.window = 4;
  must(rig.run(tellBAndSettle, "first"));
  rig.stage.onSay = [](Puppet&, std::string) -> Done {
    co_return fail(ErrorCode::Unavailable, "down");
  };
  must(rig.run(tellB, numbered("m", backlog)));
  rig.settle();
  rig.restart();
  rig.stage.onSay = nullptr;
  must(rig.run(tellBAndSettle, "last"));
  CHECK(split(must(rig.story("b"))) == split("first " + numbered("m", backlog) + " last"));
}

TEST_CASE("a destination that is not hosted yet is retried, as is one that fails to start") {
  SimRig rig;
  rig.hostWitnesses = false;
  rig.restart();
  must(rig.run(tellWitness, "m1 m2 m3"));
  rig.advance(10min);
  CHECK(rig.unconfirmed() == 3);

  rig.stage.witnessFailures = 2;
  rig.system().host<Witness>("witness", &rig.stage);
  rig.advance(5min);
  CHECK(rig.stage.heard() == split("m1 m2 m3"));
  CHECK(rig.unconfirmed() == 0);
}

TEST_CASE("a sender's deliveries resume when its kind is hosted, however late") {
  SimRig rig;
  rig.stage.verdict = staySilent;
  must(rig.run(tellWitness, "m"));
  rig.hostPuppets = false;
  rig.restart();
  rig.stage.arrivals.clear();
  rig.advance(1h);
  CHECK(rig.stage.heard().empty());
  rig.system().host<Puppet>("puppet", &rig.stage);
  rig.settle();
  CHECK(rig.stage.heard() == Lines{"m"});
}

TEST_CASE("resending backs off up to its ceiling, with jitter") {
  SimRig rig;
  rig.stage.options.redeliverAfter = 1s;
  rig.stage.options.maxRedeliverAfter = 30s;
  rig.stage.verdict = tryAgain;
  must(rig.run(tellWitness, "m"));
  rig.runUntil([&] { return rig.stage.arrivals.size() == 15; });

  std::vector<Duration> gaps;
  for (std::size_t i = 1; i < 15; ++i) {
    gaps.emplace_back(rig.stage.arrivals[i].time - rig.stage.arrivals[i - 1].time);
  }
  CHECK(gaps.front() < 2s);
  CHECK(std::ranges::max(gaps) < 38s);
  const auto [shortest, longest] = std::minmax_element(gaps.begin() + 7, gaps.end());
  CHECK(*shortest >= 30s);
  CHECK(*longest - *shortest > 100ms);
}

TEST_CASE("a stuck destination is sent one window and a probe now and then, and delays no other") {
  SimRig rig;
  rig.stage.options.window = 50;
  rig.start(
      [](Puppet&, std::string) -> Done {
        co_await sleep(10min);
        co_return {};
      },
      "", "b");
  must(rig.run(tellB, numbered("m", 2000)));
  rig.settle();
  CHECK(rig.system().metrics().queuedMessages == 50);

  rig.stage.verdict = tryAgain;
  must(rig.run(tellWitness, "w1 w2"));
  rig.settle();
  rig.stage.verdict = nullptr;
  rig.advance(rig.stage.options.redeliverAfter * 5 / 4);
  CHECK(rig.stage.heard() == split("w1 w1 w2"));

  rig.advance(9min);
  CHECK(rig.system().metrics().queuedMessages < 70);
  rig.advance(1min);
  CHECK(rig.story("b") == numbered("m", 2000));
}

TEST_CASE("a delivery that fails is tried again before any later one takes effect") {
  SimRig rig(GENERATE(1U, 2U, 3U));
  rig.stage.onSay = [](Puppet& self, std::string word) -> Done {
    self.note(word);
    const auto attempt = std::ranges::count(self.stage().notes, word);
    if (word == "m2" && attempt <= 2) co_return fail(ErrorCode::Unavailable, "busy");
    if (word == "m4" && attempt == 1) throw std::runtime_error("a bug");
    co_await self.persistAsync(said(word));
    co_return {};
  };
  must(rig.run(tellBAndSettle, numbered("m", 6)));
  CHECK(rig.story("b") == numbered("m", 6));
  CHECK(rig.stage.notes == split("m1 m2 m2 m2 m3 m4 m4 m5 m6"));
}

TEST_CASE("deliveries are pipelined, and confirmed only once their writes are durable") {
  SimRig rig;
  rig.stage.onSay = sayAsync;
  must(rig.story("b"));
  const auto sent = rig.simulation().launch(rig.puppet().ask<Run>(tellBAndSettle, "m1 m2 m3"));
  rig.runUntil([&] { return !rig.stage.notes.empty(); });
  rig.node().holdCommits();
  rig.advance(1min);
  CHECK(rig.stage.notes == split("+m1 +m2 +m3"));
  CHECK_FALSE(sent.ready());
  rig.releaseCommits();
  CHECK(rig.wait(sent));
  CHECK(rig.story("b") == "m1 m2 m3");
}

TEST_CASE("a full mailbox slows a sender without making it wait for its timer") {
  SimRig rig(1, {.limits = {.mailbox = 4}});
  rig.stage.options.redeliverAfter = rig.stage.options.maxRedeliverAfter = 30min;
  rig.stage.onSay = sayHeld;
  const auto one =
      rig.simulation().launch(rig.puppet("a").ask<Run>(tellBAndSettle, numbered("a", 60)));
  const auto two =
      rig.simulation().launch(rig.puppet("c").ask<Run>(tellBAndSettle, numbered("c", 60)));
  CHECK((rig.wait(one) && rig.wait(two)));
  CHECK(rig.simulation().elapsed() < 1min);

  CHECK(bySender(must(rig.story("b"))) == split(numbered("a", 60) + " " + numbered("c", 60)));
}

TEST_CASE("two actors that fill each other's mailboxes do not deadlock") {
  SimRig rig(1, {.limits = {.mailbox = 2}});
  const Script flood = [](Puppet& self, std::string other) -> Done {
    for (const std::string& word : split(numbered("m", 30))) {
      self.persistAsync(self.toPuppet(other, word));
    }
    co_return {};
  };
  const auto one = rig.simulation().launch(rig.puppet("a").ask<Run>(flood, "b"));
  const auto two = rig.simulation().launch(rig.puppet("b").ask<Run>(flood, "a"));
  CHECK((rig.wait(one) && rig.wait(two)));
  rig.advance(2s);
  CHECK(rig.story("a") == numbered("m", 30));
  CHECK(rig.story("b") == numbered("m", 30));
}

TEST_CASE("a full outbox refuses the whole write at once, and never blocks recovery") {
  SimRig rig;
  rig.stage.options.maxUnconfirmed = 2;
  rig.stage.verdict = tryAgain;
  const Script sayAndTell = [](Puppet& self, std::string word) -> Done {
    co_await self.persist(said(word), self.toWitness(word));
    co_return {};
  };
  CHECK(failsWith(rig.run(tellWitness, "x y z"), ErrorCode::Full));
  CHECK((rig.run(sayAndTell, "m1") && rig.run(sayAndTell, "m2")));
  CHECK(failsWith(rig.run(sayAndTell, "m3"), ErrorCode::Full));
  CHECK(rig.run(tellB, "elsewhere"));
  CHECK(rig.stage.starts["a"] == 1);

  rig.stage.options.maxUnconfirmed = 1;
  rig.restart();
  CHECK(rig.story() == "m1 m2");
  rig.stage.verdict = nullptr;
  rig.advance(5min);
  CHECK(rig.run(sayAndTell, "m4"));
  CHECK(rig.story() == "m1 m2 m4");
}

TEST_CASE("an actor can deliver to itself") {
  SimRig rig;
  rig.stage.onSay = [](Puppet& self, std::string word) -> Done {
    Batch write;
    write.add(said(word));
    if (word.size() < 3) write.add(self.deliver<Say>(self.self(), word + "x"));
    co_await self.persist(std::move(write));
    co_return {};
  };
  rig.say("x");
  rig.settle();
  CHECK(rig.story() == "x xx xxx");
  CHECK(rig.unconfirmed() == 0);
}

TEST_CASE("resending keeps its pace when the wall clock jumps") {
  SimRig rig;
  rig.stage.options.redeliverAfter = rig.stage.options.maxRedeliverAfter = 10s;
  rig.stage.verdict = tryAgain;
  must(rig.run(tellWitness, "m"));
  rig.settle();
  rig.node().jumpClock(GENERATE(as<Duration>(), -1h, 24h * 365));
  rig.advance(1s);
  CHECK(rig.stage.arrivals.size() == 1);
  rig.advance(12s);
  CHECK(rig.stage.arrivals.size() == 2);

  rig.stage.arrivals.clear();
  rig.restart();
  rig.settle();
  CHECK(rig.stage.arrivals.size() == 1);
}

TEST_CASE("a large message that stays pending is not written again with every few small ones") {
  detail::Ledger ledger(0);
  const std::string large(2 << 20, 'x');
  std::string frames;
  ledger.log.write(ledger.timers.set("far", {1, {}}, Timestamp::max(), 0, large), frames);
  std::size_t fresh = 0;
  std::size_t rewritten = 0;
  std::uint64_t trimmed = 0;
  for (std::uint64_t sequence = 1; sequence <= 20'000 && rewritten < 100 << 20; ++sequence) {
    frames.clear();
    ledger.log.write(ledger.inbox.consume({sequence, {}}), frames);
    fresh += frames.size();
    frames.clear();
    trimmed = ledger.compact(frames);
    rewritten += frames.size();
  }
  CHECK(rewritten <= 4 * fresh + 2 * large.size());
  CHECK(trimmed > 5000);
}

}  // namespace
}  // namespace perdure::test
