// Plain actors, on a simulated clock.
#include <algorithm>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "perdure/perdure.hpp"
#include "perdure/testkit/simulation.hpp"
#include "support/catch.hpp"

namespace perdure::test {
namespace {

using namespace std::chrono_literals;
using Lines = std::vector<std::string>;

struct Say {
  std::string text;
  PERDURE_RECORD("say", text);
};
struct Count {
  using Reply = int;
};
struct Nap {
  Duration length{};
};
struct Throw {};
struct Decline {};
struct Box {
  using Reply = std::unique_ptr<int>;
  std::unique_ptr<int> content;
};
struct Hold {
  using Reply = int;
};
struct Resolve {
  using Reply = bool;  // whether the asker had gone
  int value = 0;
};
struct Forget {};
struct Remind {
  std::string key;
  Duration after{};
};
struct NapThenCancel {
  std::string key;
};
struct Work {
  enum class Kind { Patient, Deaf, Failing, AskingSelf } kind{};
};
struct AskSelf {};

struct Script {
  Lines lines;
  int failedStarts = 0;
};

class Probe : public Actor<Messages<Say, Count, Nap, Throw, Decline, Box, Hold, Resolve, Forget,
                                    Remind, NapThenCancel, Work, AskSelf>> {
 public:
  explicit Probe(Script* script) : script_(*script) {}

  Task<Result<void>> onStart() override {
    note("start");
    if (script_.failedStarts-- > 0) co_return fail("not yet");
    co_return {};
  }
  Task<void> onStop() override {
    note("stop");
    co_return;
  }

  Task<void> handle(const Say& say) {
    co_await yield();
    ++said_;
    note(say.text);
  }
  Task<int> handle(Count) { co_return said_; }
  Task<void> handle(Nap nap) {
    co_await sleep(nap.length);
    note("awake");
  }
  Task<void> handle(Throw) { throw std::runtime_error("boom"); }
  Task<Result<void>> handle(Decline) { co_return fail("no"); }
  Task<std::unique_ptr<int>> handle(Box box) { co_return std::move(box.content); }

  Task<void> handle(Hold, Responder<int> responder) {
    held_.emplace(std::move(responder));
    co_return;
  }
  Task<bool> handle(Resolve resolve) {
    const bool gone = held_->abandoned();
    held_->reply(resolve.value);
    held_->reply(-1);
    co_return gone;
  }
  Task<void> handle(Forget) {
    held_.reset();
    co_return;
  }

  Task<void> handle(Remind remind) {
    startTimer<Say>(remind.key, remind.after, remind.key + std::to_string(remind.after / 1s));
    co_return;
  }
  Task<void> handle(NapThenCancel cancel) {
    co_await sleep(10s);
    cancelTimer(cancel.key);
  }
  Task<void> handle(Work request) {
    background(work(request.kind));
    co_return;
  }
  Task<Result<void>> handle(AskSelf) {
    PERDURE_CHECK(co_await self().ask(Count{}));
    co_return {};
  }

 private:
  void note(std::string line) { script_.lines.push_back(std::move(line)); }

  Task<Result<void>> work(Work::Kind kind) {
    if (kind == Work::Kind::Failing) co_return fail("lost the plot");
    if (kind == Work::Kind::AskingSelf) co_return co_await self().ask<Say>("from the background");
    try {
      co_await sleep(1000h);
    } catch (const Cancelled&) {
      note("cancelled");
    }
    if (kind == Work::Kind::Deaf) co_await std::suspend_always();
    co_return {};
  }

  Script& script_;
  int said_ = 0;
  std::optional<Responder<int>> held_;
};

Task<Result<void>> nothing(System&) { co_return {}; }

struct Stage {
  explicit Stage(Limits limits = {}, std::uint64_t seed = 1)
      : simulation(seed),
        node(simulation.addNode("node", optionsWith(limits), nothing)),
        probe(node.system().spawn<Probe>("probe", &script)) {}

  Options optionsWith(Limits limits) {
    Options options{.limits = limits};
    options.onDeadLetter = [this](const DeadLetter& letter) { deadLetters.push_back(letter); };
    return options;
  }
  template <class T>
  Result<T> await(Task<Result<T>> task) {
    return simulation.blockOn(std::move(task));
  }
  std::ptrdiff_t times(const std::string& line) const {
    return std::ranges::count(script.lines, line);
  }

  Script script;
  std::vector<DeadLetter> deadLetters;
  Simulation simulation;
  Simulation::Node& node;
  ActorRef<Probe> probe;
};

Task<Result<void>> sayInEveryWay(ActorRef<Messages<Say>> actor, int rounds) {
  for (int round = 0; round < rounds; ++round) {
    PERDURE_CHECK(actor.tell<Say>(std::to_string(3 * round)));
    PERDURE_CHECK(co_await actor.send<Say>(std::to_string(3 * round + 1)));
    PERDURE_CHECK(co_await actor.ask<Say>(std::to_string(3 * round + 2)));
  }
  co_return {};
}

Task<Result<void>> sendNumbers(ActorRef<Probe> actor, int count) {
  for (int number = 0; number < count; ++number) {
    PERDURE_CHECK(co_await actor.send<Say>(std::to_string(number)));
  }
  co_return {};
}

Lines startAndNumbers(int count) {
  Lines lines{"start"};
  for (int number = 0; number < count; ++number) lines.push_back(std::to_string(number));
  return lines;
}

TEST_CASE("one sender's tells, sends and asks are handled in order") {
  Stage stage({}, GENERATE(range(0U, 10U)));
  REQUIRE(stage.await(sayInEveryWay(stage.probe, 20)));
  CHECK(stage.script.lines == startAndNumbers(60));
}

TEST_CASE("a handler keeps the turn while it waits") {
  Stage stage;
  REQUIRE(stage.probe.tell(Nap{5s}));
  REQUIRE(stage.await(stage.probe.ask<Say>("next")));
  CHECK(stage.script.lines == Lines{"start", "awake", "next"});
}

TEST_CASE("messages and replies may be move-only, and a refusal is no restart") {
  Stage stage;
  CHECK(*must(stage.await(stage.probe.ask<Box>(std::make_unique<int>(7)))) == 7);
  CHECK(failsWith(stage.await(stage.probe.ask(Decline{})), ErrorCode::Rejected, "no"));
  REQUIRE(stage.await(stage.probe.ask(Count{})));
  CHECK(stage.times("start") == 1);
}

TEST_CASE("a full mailbox makes send wait, and makes a dead letter of a tell") {
  Stage stage({.mailbox = 2});
  REQUIRE(stage.await(stage.probe.send(Nap{5s})));
  auto sending = stage.simulation.launch(sendNumbers(stage.probe, 10));
  stage.simulation.advance(1s);
  CHECK_FALSE(sending.ready());
  CHECK(stage.node.system().metrics().queuedMessages == 2);

  REQUIRE(stage.probe.tell<Say>("one too many"));
  stage.simulation.advance(1s);
  REQUIRE(stage.deadLetters.size() == 1);
  CHECK(stage.deadLetters[0].destination == "probe");
  CHECK(stage.deadLetters[0].message == "say");
  CHECK(stage.deadLetters[0].error.code == ErrorCode::Full);
  CHECK(stage.node.system().metrics().deadLetters == 1);

  REQUIRE(stage.simulation.wait(sending));
  CHECK(stage.await(stage.probe.ask(Count{})) == 10);
  std::erase(stage.script.lines, "awake");
  CHECK(stage.script.lines == startAndNumbers(10));
}

TEST_CASE("neither a send that timed out waiting for room nor a queued ask that did is handled") {
  Stage stage({.mailbox = 1});
  const auto hasty = stage.probe.withTimeout(1s);
  REQUIRE(stage.await(stage.probe.send(Nap{5s})));
  CHECK(failsWith(stage.await(hasty.ask<Say>("queued")), ErrorCode::TimedOut, "probe"));
  CHECK(failsWith(stage.await(hasty.send<Say>("waiting")), ErrorCode::TimedOut, "room"));
  REQUIRE(stage.await(stage.probe.ask(Count{})));
  CHECK(stage.script.lines == Lines{"start", "awake"});
}

TEST_CASE("an exception fails its message, and the restarted actor keeps its mailbox") {
  Stage stage;
  REQUIRE(stage.await(stage.probe.ask<Say>("before")));
  auto thrown = stage.simulation.launch(stage.probe.ask(Throw{}));
  auto queued = stage.simulation.launch(stage.probe.ask<Say>("after"));
  CHECK(failsWith(stage.simulation.wait(thrown), ErrorCode::Unavailable, "boom"));
  REQUIRE(stage.simulation.wait(queued));
  CHECK(stage.await(stage.probe.ask(Count{})) == 1);
  CHECK(stage.script.lines == Lines{"start", "before", "start", "after"});
}

TEST_CASE("restarts back off, and an actor that cannot start fails visibly") {
  Stage stage({.restartAfter = 1s, .maxRestartAfter = 4s, .maxRestarts = 4});
  stage.script.failedStarts = 100;
  CHECK(failsWith(stage.await(stage.probe.join()), ErrorCode::Stopped, "not yet"));
  CHECK(stage.times("start") == 5);
  CHECK(stage.simulation.elapsed() >= 1s + 2s + 4s + 4s);
  CHECK(failsWith(stage.await(stage.probe.ask(Count{})), ErrorCode::Stopped, "not yet"));
  CHECK(stage.node.system().metrics().failures == 1);

  stage.script.failedStarts = 0;
  stage.node.system().spawn<Probe>("probe", &stage.script);
  CHECK(stage.await(stage.probe.ask(Count{})) == 0);
}

TEST_CASE("exceptions with successes between them never add up to the limit") {
  Stage stage({.maxRestarts = 1});
  for (int round = 0; round < 5; ++round) {
    CHECK(codeOf(stage.await(stage.probe.ask(Throw{}))) == ErrorCode::Unavailable);
    CHECK(stage.await(stage.probe.ask(Count{})) == 0);
  }
}

TEST_CASE("stop comes after the earlier messages, and frees the name") {
  Stage stage;
  REQUIRE(stage.probe.tell(Nap{1s}));
  stage.probe.stop();
  auto late = stage.simulation.launch(stage.probe.ask<Say>("late"));
  REQUIRE(stage.await(stage.probe.join()));
  CHECK(codeOf(stage.simulation.wait(late)) == ErrorCode::Stopped);
  CHECK(stage.script.lines == Lines{"start", "awake", "stop"});
  CHECK(stage.await(stage.probe.join()));
  CHECK(stage.await(stage.node.system().spawn<Probe>("probe", &stage.script).ask(Count{})) == 0);
}

TEST_CASE("a name or a kind is taken once, and the first actor is untouched") {
  Stage stage;
  System& system = stage.node.system();
  const auto second = system.spawn<Probe>("probe", &stage.script);
  CHECK(failsWith(stage.await(second.ask(Count{})), ErrorCode::Invalid, "already running"));
  system.host<Probe>("kind", &stage.script);
  CHECK(failsWith(system.host<Probe>("kind", &stage.script)["a"].tell(Count{}), ErrorCode::Invalid,
                  "already hosted"));
  CHECK(failsWith(system.host<Probe>("a/b", &stage.script)["a"].tell(Count{}), ErrorCode::Invalid,
                  "'/'"));
  CHECK(stage.await(stage.probe.ask(Count{})) == 0);
}

TEST_CASE("a reference that leads nowhere says why") {
  Stage stage;
  System& system = stage.node.system();
  CHECK(failsWith(stage.await(ActorRef<Probe>().ask(Count{})), ErrorCode::Invalid, "empty"));
  CHECK(failsWith(stage.await(system.entities<Probe>("ghost")["a"].ask(Count{})),
                  ErrorCode::NotFound, "\"ghost\" is not hosted"));
  CHECK(failsWith(system.remote<Probe>("probe").tell(Count{}), ErrorCode::Invalid, "peer/name"));
  struct Foreign {};
  CHECK(failsWith(stage.await(system.remote<Messages<Foreign>>("/probe").ask(Foreign{})),
                  ErrorCode::Invalid, "not in its protocol"));
}

struct Farewell {
  std::shared_ptr<void> guard;
};

Task<Result<void>> askAndBeCancelledByTheMessage(ActorRef<Messages<Farewell>> actor) {
  TaskGroup group;
  std::shared_ptr<void> guard(&group, [](TaskGroup* asker) { asker->cancel(); });
  group.spawn(actor.ask<Farewell>(std::move(guard)));
  co_return co_await group.join();
}

TEST_CASE("a refused message may cancel its asker as it is destroyed") {
  Stage stage;
  const auto nobody = stage.node.system().remote<Messages<Farewell>>("/nobody");
  CHECK(stage.await(askAndBeCancelledByTheMessage(nobody)));
}

class Hoarder : public Actor<Messages<Count>> {
 public:
  explicit Hoarder(std::vector<ActorRef<Probe>>* references) : references_(*references) {}
  Task<int> handle(Count) {
    references_.clear();
    co_return static_cast<int>(detail::spareReferences.count);
  }

 private:
  std::vector<ActorRef<Probe>>& references_;
};

TEST_CASE("references made elsewhere do not pile up on the thread that lets go of them") {
  constexpr int most = detail::SpareReferences::most;
  std::vector<ActorRef<Probe>> references;
  Stage stage;
  references.assign(3 * most + 2, stage.probe);
  const auto hoarder = stage.node.system().spawn<Hoarder>("hoarder", &references);
  const int spare = must(stage.await(hoarder.ask(Count{})));
  CHECK(spare > 0);
  CHECK(spare <= most);
}

TEST_CASE("entities load on their first message, and again after a stop") {
  Stage stage;
  const auto early = stage.node.system().entities<Messages<Say, Count>>("kind");
  const auto hosted = stage.node.system().host<Probe>("kind", &stage.script);
  for (const char* id : {"c", "a", "b"}) REQUIRE(stage.await(early[id].ask<Say>(id)));
  CHECK(must(stage.await(hosted.ids())) == Lines{"a", "b", "c"});
  CHECK(must(stage.await(hosted.ids("a", 1))) == Lines{"b"});
  hosted["a"].stop();
  CHECK(stage.await(hosted["a"].ask(Count{})) == 0);
  CHECK(stage.await(hosted["b"].ask(Count{})) == 1);
}

TEST_CASE("a Responder answers later, once, while other messages are handled") {
  Stage stage;
  auto held = stage.simulation.launch(stage.probe.ask(Hold{}));
  stage.simulation.advance(1s);
  CHECK_FALSE(held.ready());
  CHECK(stage.await(stage.probe.ask(Resolve{42})) == false);
  CHECK(stage.simulation.wait(held) == 42);

  CHECK(codeOf(stage.await(stage.probe.withTimeout(1s).ask(Hold{}))) == ErrorCode::TimedOut);
  CHECK(stage.await(stage.probe.ask(Resolve{1})) == true);
}

TEST_CASE("a Responder that is dropped, or outlived by its actor, answers Unavailable") {
  Stage stage;
  auto held = stage.simulation.launch(stage.probe.ask(Hold{}));
  stage.simulation.advance(1s);
  SECTION("dropped") { REQUIRE(stage.probe.tell(Forget{})); }
  SECTION("restarted") { REQUIRE(stage.probe.tell(Throw{})); }
  SECTION("stopped") { stage.probe.stop(); }
  CHECK(codeOf(stage.simulation.wait(held)) == ErrorCode::Unavailable);
}

TEST_CASE("a timer fires once; its key replaces it, and a cancel reaches into the mailbox") {
  Stage stage;
  REQUIRE(stage.probe.tell<Remind>("a", 3s));
  REQUIRE(stage.probe.tell<Remind>("a", 2s));
  REQUIRE(stage.probe.tell<Remind>("b", 1s));
  REQUIRE(stage.probe.tell<Remind>("c", 4s));
  REQUIRE(stage.probe.tell<NapThenCancel>("c"));
  stage.simulation.advance(1h);
  CHECK(stage.script.lines == Lines{"start", "b1", "a2"});
}

TEST_CASE("timers and background tasks end with their incarnation") {
  Stage stage;
  REQUIRE(stage.probe.tell<Remind>("a", 5s));
  REQUIRE(stage.probe.tell(Work{Work::Kind::Patient}));
  REQUIRE(stage.probe.tell(Work{Work::Kind::Failing}));
  stage.simulation.advance(1h);
  CHECK(stage.script.lines == Lines{"start", "cancelled", "start"});
}

TEST_CASE("a background task that ignores its cancellation does not keep the actor from stopping") {
  Stage stage;
  REQUIRE(stage.await(stage.probe.ask(Work{Work::Kind::Deaf})));
  stage.probe.stop();
  REQUIRE(stage.await(stage.probe.join()));
  CHECK(stage.script.lines == Lines{"start", "cancelled", "stop"});
}

TEST_CASE("a handler that asks its own actor is told so at once, but a background task may") {
  Stage stage;
  CHECK(failsWith(stage.await(stage.probe.ask(AskSelf{})), ErrorCode::Invalid, "itself"));
  REQUIRE(stage.probe.tell(Work{Work::Kind::AskingSelf}));
  stage.simulation.advance(1s);
  CHECK(stage.times("from the background") == 1);
}

TEST_CASE("a shutdown drains the mailboxes, and says so if it had to cut an actor short") {
  Stage stage;
  const Duration nap = GENERATE(Duration(1s), Duration(1h));
  REQUIRE(stage.probe.tell(Nap{nap}));
  REQUIRE(stage.probe.tell<Say>("queued"));
  stage.simulation.advance(100ms);
  const Result<void> stopped = stage.node.shutdown(10s);
  if (nap == 1s) {
    CHECK(stopped);
    CHECK(stage.script.lines == Lines{"start", "awake", "queued", "stop"});
  } else {
    CHECK(codeOf(stopped) == ErrorCode::TimedOut);
    CHECK(stage.deadLetters.size() == 2);
  }
  CHECK(codeOf(stage.await(stage.probe.ask(Count{}))) == ErrorCode::Stopped);
}

TEST_CASE("a dead-letter hook may write to, or spawn again, the actor that has just ended") {
  const bool fails = GENERATE(true, false);
  const bool spawns = GENERATE(true, false);
  Script script{{}, fails ? 1 : 0};
  Simulation simulation(1);
  System* system = nullptr;
  int letters = 0;
  Options options{.limits = {.maxRestarts = 0}};
  options.onDeadLetter = [&](const DeadLetter&) {
    if (letters++ != 0) return;
    const auto probe =
        spawns ? system->spawn<Probe>("probe", &script) : system->remote<Probe>("/probe");
    CHECK(probe.tell<Say>("again").has_value() == spawns);
  };
  system = &simulation.addNode("node", options, nothing).system();
  const auto spawnAndStop = [](System& home, Script* shared) -> Task<Result<void>> {
    const auto probe = home.spawn<Probe>("probe", shared);
    probe.stop();
    PERDURE_CHECK(probe.tell<Say>("first"));
    co_return probe.tell<Say>("second");
  };
  system->launch(spawnAndStop(*system, &script), [](const Result<void>& sent) { CHECK(sent); });
  simulation.advance(1s);
  CHECK(letters == 2);
  CHECK(std::ranges::count(script.lines, "again") == (spawns ? 1 : 0));
  CHECK(system->metrics().loadedActors == (spawns || fails ? 1 : 0));  // a failed one is kept
}

struct Beat {};
/// Each beat is due before the last has been handled.
class Metronome : public Actor<Messages<Beat>> {
 public:
  Task<void> handle(Beat) {
    startTimer<Beat>("beat", 10ms);
    co_await sleep(50ms);
  }
};

TEST_CASE("an actor's own timers cannot keep it from shutting down") {
  Stage stage;
  REQUIRE(stage.await(stage.node.system().spawn<Metronome>("metronome").ask<Beat>()));
  CHECK(stage.node.shutdown(10s));
}

}  // namespace
}  // namespace perdure::test
