// Recovery, snapshots, deletion, unloading, and stores that are damaged or full.
#include <algorithm>
#include <filesystem>
#include <fstream>

#include "rig.hpp"

namespace perdure::test {
namespace {

namespace fs = std::filesystem;

TEST_CASE("messages wait for recovery and for onStart, which may write, and keep their order") {
  SimRig rig;
  rig.say("e1 e2");
  rig.stage.onStart = [](Puppet& self, std::string) {
    return sayHeld(self, "started:" + std::to_string(self.lastEventNumber()));
  };
  rig.node().setDiskDelay(2s);
  rig.restart();
  const auto first = rig.start(sayHeld, "x");
  const auto second = rig.start(justNote, "y");
  CHECK(rig.stage.notes.empty());
  CHECK((rig.wait(first) && rig.wait(second)));
  CHECK(rig.stage.notes == split("+started:2 -started:2 +x -x y"));
  CHECK(rig.story() == "e1 e2 started:2 x");
}

TEST_CASE("recovery takes the newest snapshot and only the events after it") {
  RealRig rig;
  for (const char* words : {"e1 e2", "e3 e4"}) {
    rig.say(words);
    must(rig.run(takeSnapshot));
  }
  rig.say("e5");
  CHECK(rig.eventsReplayed() == 1);
  rig.say("e6");
  CHECK(rig.story() == numbered("e", 6));
  CHECK(rig.lastEventNumber() == 6);
}

TEST_CASE("a snapshot holds exactly the events that it is numbered for, even amid writes") {
  SimRig rig(GENERATE(1U, 2U, 3U));
  rig.stage.options.snapshotEvery = GENERATE(0U, 3U);
  const Script script = [](Puppet& self, std::string) -> Done {
    PERDURE_CHECK(co_await self.saveSnapshot());  // of nothing
    for (const std::string& word : split(numbered("e", 10))) {
      self.persistAsync(said(word));
      if (word == "e7") PERDURE_CHECK(co_await self.saveSnapshot());
    }
    co_return {};
  };
  CHECK(rig.run(script));
  rig.settle();
  CHECK(rig.eventsReplayed() <= 3);
  CHECK(rig.story() == numbered("e", 10));
}

TEST_CASE("snapshots are taken, and events deleted, as the options say") {
  SimRig rig;
  rig.stage.options.snapshotEvery = GENERATE(0U, 5U);
  rig.stage.options.deleteEventsOnSnapshot = GENERATE(false, true);
  for (const std::string& word : split(numbered("e", 17))) {
    rig.say(word);
    rig.settle();
  }
  const bool snapshots = rig.stage.options.snapshotEvery != 0;
  CHECK(rig.eventsReplayed() == (snapshots ? 2 : 17));
  CHECK(rig.story() == numbered("e", 17));

  auto history = rig.system().eventsById<Said>("puppet", "a");
  const bool deleted = snapshots && rig.stage.options.deleteEventsOnSnapshot;
  CHECK(codeOf(rig.await(history.poll())) ==
        (deleted ? std::optional(ErrorCode::NotFound) : std::nullopt));
}

TEST_CASE("numbers go on after every event is deleted") {
  RealRig rig;
  rig.say("e1 e2 e3");
  for (std::uint64_t last = 3; last < 6; ++last) {
    must(rig.run(takeSnapshot));
    must(rig.run(deleteUpTo, std::to_string(last)));
    CHECK(rig.eventsReplayed() == 0);
    CHECK(rig.lastEventNumber() == last);
    rig.say("e" + std::to_string(last + 1));
    CHECK(rig.eventsReplayed() == 1);
  }
  CHECK(rig.story() == numbered("e", 6));
}

TEST_CASE("events that no snapshot covers cannot be deleted") {
  SimRig rig;
  rig.say("e1 e2");
  CHECK(failsWith(rig.run(deleteUpTo, "1"), ErrorCode::Invalid, "snapshot"));
  must(rig.run(takeSnapshot));
  rig.say("e3");
  CHECK(rig.run(deleteUpTo, "0"));
  for (const char* upTo : {"3", "100", "18446744073709551615"}) {
    CHECK(failsWith(rig.run(deleteUpTo, upTo), ErrorCode::Invalid, "snapshot"));
  }
  rig.say("e4");
  CHECK(rig.eventsReplayed() == 2);
  auto history = rig.system().eventsById<Said>("puppet", "a");
  CHECK(must(rig.await(history.poll())).size() == 4);
}

TEST_CASE("a damaged snapshot falls back only as far as events cover the gap") {
  RealRig rig;
  rig.say("intact", "b");
  for (const char* words : {"word1 word2", "word3 word4"}) {
    rig.say(words);
    must(rig.run(takeSnapshot));
  }
  rig.say("word5");
  // Only a snapshot has two words side by side.
  const std::string inBoth = "word1 word2";
  const std::string inTheNewer = "word3 word4";

  const auto recoversByReplaying = [&](std::size_t events) {
    CHECK(rig.eventsReplayed() == events);
    CHECK(rig.story() == numbered("word", 5));
    CHECK(rig.logged("snapshot"));
    CHECK(rig.eventsReplayed() == 0);
    CHECK(rig.story() == numbered("word", 5));
  };
  const auto isRefusedFor = [&](std::string_view missing) {
    rig.restart();
    const auto story = rig.story();
    CHECK(failsWith(story, ErrorCode::Corrupt, "puppet/a"));
    CHECK(failsWith(story, ErrorCode::Corrupt, missing));
  };

  SECTION("to the older snapshot") {
    must(rig.run(deleteUpTo, "2"));
    rig.damage(inTheNewer);
    recoversByReplaying(3);
  }
  SECTION("to the first event") {
    rig.damage(inBoth);
    recoversByReplaying(5);
  }
  SECTION("not past deleted events to the older snapshot") {
    must(rig.run(deleteUpTo, "4"));
    rig.damage(inTheNewer);
    isRefusedFor("1 to 4");
  }
  SECTION("not to the events that are left") {
    must(rig.run(deleteUpTo, "2"));
    rig.damage(inBoth);
    isRefusedFor("1 to 2");
  }
  CHECK(rig.story("b") == "intact");
}

TEST_CASE("a damaged event stops its own actor, by name, and no other") {
  RealRig rig;
  rig.say("e1 the-second-event e3");
  rig.say("intact", "b");
  rig.damage("the-second-event");
  rig.restart();
  const auto story = rig.story();
  CHECK(failsWith(story, ErrorCode::Corrupt, "puppet/a"));
  CHECK(failsWith(story, ErrorCode::Corrupt, "2"));
  CHECK_FALSE(rig.run(sayHeld, "on top"));
  rig.say("still", "b");
  CHECK(rig.story("b") == "intact still");
}

TEST_CASE("a recovery that keeps failing backs off, gives up visibly and harms no other actor") {
  SimRig rig;
  rig.say("e1 e2 e3");
  rig.say("fine", "b");
  std::string cause;
  SECTION("in apply") {
    Story::poison = "e2";
    cause = "poisoned";
  }
  SECTION("in onStart") {
    rig.stage.onStart = [](Puppet& self, std::string) -> Done {
      if (self.id() == "a") throw std::runtime_error("no start");
      co_return {};
    };
    cause = "no start";
  }
  rig.restart();
  Story::applied = 0;

  const auto story = rig.story();
  REQUIRE_FALSE(story);
  CHECK(story.error().code != ErrorCode::TimedOut);
  CHECK_THAT(story.error().message, Catch::Matchers::Matches(".*puppet/a.*" + cause + ".*"));
  CHECK(rig.logged(cause));
  rig.advance(1h);
  CHECK(Story::applied < 100);
  CHECK(rig.story("b") == "fine");

  Story::poison.clear();
  rig.stage.onStart = nullptr;
  CHECK(rig.story() == "e1 e2 e3");
}

TEST_CASE("a stampede of recoveries is let through a few at a time, and starves no live actor") {
  constexpr int sleepers = 200;
  constexpr int cap = 4;
  SimRig rig(1, {.limits = {.recoveries = cap}});
  const auto all = [&](auto ask) {
    std::vector<decltype(rig.simulation().launch(ask(rig.puppet(), 0)))> answers;
    for (int i = 0; i < sleepers; ++i) {
      answers.push_back(rig.simulation().launch(ask(rig.puppet(std::to_string(i)), i)));
    }
    return answers;
  };
  for (const auto& stored : all([](const ActorRef<Puppet>& puppet, int i) {
         return puppet.ask<Say>(i % 20 == 0 ? "bad" : "good");
       })) {
    must(rig.wait(stored));
  }

  Story::poison = "bad";
  rig.restart();
  must(rig.story("live"));
  rig.node().setDiskDelay(100ms);
  const Duration start = rig.simulation().elapsed();
  Story::applied = 0;
  const auto answers = all([](const ActorRef<Puppet>& puppet, int i) {
    return puppet.withTimeout(i % 20 == 1 ? Duration(50ms) : Duration(1h)).ask<Recite>();
  });
  rig.say("w1 w2 w3", "live");
  // Each recovery waits for the disk at least once.
  CHECK(std::ptrdiff_t(Story::applied) <= 3 + cap * ((rig.simulation().elapsed() - start) / 100ms));
  CHECK(Story::applied < sleepers / 2);

  for (int i = 0; i < sleepers; ++i) {
    CAPTURE(i);
    REQUIRE(rig.wait(answers[std::size_t(i)]).value_or("failed") ==
            (i % 20 < 2 ? "failed" : "good"));
  }
  CHECK(rig.story("1") == "good");
}

TEST_CASE("an idle entity is unloaded, but not while it has work under way") {
  SimRig rig(1, {.limits = {.unloadAfter = 1min}});
  rig.say("e");
  int starts = 1;
  SECTION("idle") { starts = 2; }
  SECTION("with a background task") {
    must(rig.run([](Puppet& self, std::string) -> Done {
      self.background([]() -> Done {
        co_await sleep(1h);
        co_return {};
      }());
      co_return {};
    }));
  }
  SECTION("with a write in flight") {
    rig.holdCommits();
    rig.start(rig.puppet().ask<SayAndRespond>("f"));
  }
  rig.advance(10min);
  rig.releaseCommits();
  CHECK(must(rig.story()).starts_with("e"));
  CHECK(rig.stage.starts["a"] == starts);
}

TEST_CASE("unloading above the cap loses and reorders nothing") {
  SimRig rig(GENERATE(1U, 2U, 3U), {.limits = {.unloadAfter = 20ms, .loadedEntities = 3}});
  const Script scatter = [](Puppet& self, std::string words) -> Done {
    for (const std::string& word : split(words)) {
      for (const std::string& name : split(numbered("n", 8))) {
        PERDURE_CHECK(self.sibling("told-" + name).tell<Say>(word));
        self.persistAsync(self.toPuppet("delivered-" + name, word));
      }
      co_await sleep(std::chrono::milliseconds(std::stoi(word.substr(1)) * 4));
    }
    co_await self.unconfirmedAtMost(0);
    co_return {};
  };
  must(rig.run(scatter, numbered("m", 12)));
  rig.settle();
  for (const std::string& name : split(numbered("n", 8))) {
    CHECK(rig.stage.starts["told-" + name] > 1);
    CHECK(rig.story("told-" + name) == numbered("m", 12));
    CHECK(rig.story("delivered-" + name) == numbered("m", 12));
  }
}

TEST_CASE("a journal that cannot be used is refused by its path, and left as it was") {
  RealRig rig;
  rig.say(numbered("e", 20));
  rig.close();
  const fs::path data = fs::path(rig.options.journal) / "data.mdb";
  Options options = rig.options;

  SECTION("cut short") { fs::resize_file(data, fs::file_size(data) / 2); }
  SECTION("cut to nothing") { fs::resize_file(data, 0); }
  SECTION("foreign") { std::ofstream(data) << std::string(20'000, 'x'); }
  SECTION("a file in place of the directory") { options.journal = data; }
  SECTION("impossible to create") { options.journal = data / "below"; }

  const auto size = fs::file_size(data);
  const auto system = System::start(options);
  REQUIRE_FALSE(system.has_value());
  CHECK_THAT(system.error().message, Catch::Matchers::Matches(".*" + options.journal + ".*"));
  CHECK(fs::file_size(data) == size);
}

TEST_CASE("a persistent actor in a system with no journal says what is missing") {
  Stage stage;
  const auto system = must(System::start({.log = [](LogLevel, std::string_view) {}}));
  const auto answer = system->blockOn(system->spawn<Puppet>("a", &stage).ask<Say>("x"));
  CHECK(failsWith(answer, ErrorCode::Invalid, "journal"));
}

TEST_CASE("a full disk refuses writes without losing any, and they resume once there is room") {
  SimRig rig;
  rig.say("e1");
  rig.node().setDiskFull(true);
  for (int i = 0; i < 30; ++i) REQUIRE(failsWith(rig.run(sayHeld, "x"), ErrorCode::Full));
  CHECK(rig.story() == "e1");
  rig.node().setDiskFull(false);
  rig.say("e2");
  CHECK(rig.eventsReplayed() == 2);
}

struct Dump {
  std::string bytes;
  PERDURE_RECORD("test.dump", bytes);
};
struct Drain {};
struct Heap {
  using Events = perdure::Events<Dump>;
  std::uint64_t count = 0;
  void apply(const Dump&) { ++count; }
  PERDURE_RECORD("test.heap", count);
};

/// Its snapshots are small, however much it has stored.
class Landfill : public PersistentActor<Heap, Messages<Dump, Drain, Recite>> {
 public:
  Task<void> handle(Dump dump) { co_await persist(dump); }
  Task<std::string> handle(Recite) { co_return std::to_string(state().count); }
  Done handle(Drain) {
    PERDURE_CHECK(co_await saveSnapshot());
    co_return co_await deleteEvents(lastEventNumber());
  }
};

TEST_CASE("a store at its limit refuses ordinary writes, and can be drained or enlarged") {
  RealRig rig({.maxJournalBytes = 2 << 20});
  const auto landfill = [&] { return rig.system().spawn<Landfill>("landfill"); };
  const std::string load(50'000, 'x');
  rig.hostWitnesses = false;
  rig.restart();
  must(rig.run(tellWitness, "pending"));

  auto site = landfill();
  int stored = 0;
  Result<void> last;
  while ((last = rig.await(site.ask<Dump>(load)))) REQUIRE(++stored < 100);
  CHECK(stored > 10);
  CHECK(failsWith(last, ErrorCode::Full, "limit"));
  CHECK(failsWith(rig.run(sayHeld, "x"), ErrorCode::Full));

  // Settling needs no room.
  rig.hostWitnesses = true;
  rig.restart();
  must(rig.run([](Puppet& self, std::string) -> Done {
    co_await self.unconfirmedAtMost(0);
    co_await self.flush();
    co_return {};
  }));

  SECTION("drained") {
    site = landfill();
    must(rig.await(site.ask<Drain>()));
    // Space comes back in the background.
    const auto deadline = std::chrono::steady_clock::now() + 1min;
    while (!rig.await(site.ask<Dump>(load)) && std::chrono::steady_clock::now() < deadline) {
    }
  }
  SECTION("enlarged") {
    rig.options.maxJournalBytes *= 4;
    rig.restart();
    site = landfill();
    CHECK(rig.await(site.ask<Dump>(load)));
  }
  CHECK(rig.await(site.ask<Recite>()) == std::to_string(stored + 1));
}

/// Starts a task in its constructor, which then throws if the stage says so.
class EarlyBird : public PersistentActor<Story, Messages<Say>> {
 public:
  explicit EarlyBird(Stage* stage) : stage_(stage) {
    background(sing(stage));
    if (stage->witnessFailures-- > 0) throw std::runtime_error("not today");
  }
  Task<void> handle(Say say) { co_await persist(said(say.word)); }

 private:
  Done sing(Stage* stage) {
    stage->notes.emplace_back("sang");
    if (stage->witnessFailures < 0) stage_->notes.back() += ":" + state().words;
    co_return {};
  }
  Stage* stage_;
};

TEST_CASE("a task that a constructor starts sees only a whole actor, with its recovered state") {
  SimRig rig;
  must(rig.await(rig.system().spawn<EarlyBird>("bird", &rig.stage).ask<Say>("worm")));
  rig.restart();
  rig.stage.notes.clear();
  rig.stage.witnessFailures = 1;
  rig.system().spawn<EarlyBird>("bird", &rig.stage);
  rig.advance(1s);
  CHECK(rig.stage.notes == Lines{"sang:worm"});
}

TEST_CASE("a background task that ends for want of room does not use up its actor's restarts") {
  SimRig rig;
  rig.stage.options.maxUnconfirmed = 1;
  rig.stage.verdict = staySilent;
  rig.stage.onStart = [](Puppet& self, std::string) {
    self.background(tellWitness(self, "m1 m2"));
    return nothingMore();
  };
  rig.start(justNote, "loaded");
  rig.runUntil([&] { return rig.stage.starts["a"] > 15 || rig.system().metrics().failures != 0; });
  CHECK(rig.system().metrics().failures == 0);
}

TEST_CASE("a join that has timed out does not keep an entity loaded") {
  SimRig rig;
  rig.say("e1");
  for (int i = 0; i < 5; ++i) {
    REQUIRE(codeOf(rig.await(rig.puppet().withTimeout(1s).join())) == ErrorCode::TimedOut);
  }
  rig.advance(5min);
  CHECK(rig.system().metrics().loadedActors == 0);
}

}  // namespace
}  // namespace perdure::test
