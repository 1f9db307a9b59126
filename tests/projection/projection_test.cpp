// Projections into their own state and into handlers, in the simulation.
#include <perdure/system/check.hpp>
#include <perdure/testkit/simulation.hpp>

#include "projection/shops.hpp"
#include "support/temp_dir.hpp"

namespace perdure::test::shops {
namespace {

struct Letters {
  using Events = perdure::Events<Sold>;
  std::string all;
  std::string last;

  void apply(const Sold& sold, const projection::Origin& origin) {
    all += sold.item;
    if (sold.item == poison) throw std::runtime_error("poisoned");
    if (sold.item == "+") all.resize(std::size_t{9} << 20U);
    last = std::string(origin.id) + std::to_string(origin.number);
  }
  PERDURE_RECORD("letters", all, last);

  static inline std::string poison;
};

/// What a later build makes of Letters.
struct Count {
  using Events = perdure::Events<Sold>;
  std::int64_t all = 0;
  void apply(const Sold&) { ++all; }
  PERDURE_RECORD("letters", all);
};

struct Rig {
  Rig() : node(simulation.addNode("node", host)) { Letters::poison.clear(); }

  static Task<Result<void>> host(System& system) {
    system.host<Shop>("shop");
    co_return {};
  }
  System& system() { return node.system(); }
  template <class T>
  T get(Task<Result<T>> task) {
    return must(simulation.blockOn(std::move(task)));
  }
  void sell(std::string letters, std::string_view shop = "a") {
    get(shops::sell(system(), std::move(letters), shop));
  }
  template <class M>
  void tell(std::string_view shop = "a") {
    get(system().entities<Shop>("shop")[shop].template ask<M>());
  }
  projection::View<Letters> letters(const projection::Options& options = {}) {
    return must(projection::intoState<Letters>(system(), "letters", "sales", options));
  }
  std::string readAll(const projection::View<Letters>& view) {
    get(view.caughtUp());
    return get(view.read()).all;
  }
  /// Adds the item to `heard`, unless it is "x" and `failure` is set.
  Task<Result<void>> hear(const Stored<Sold>& stored) {
    const std::string& item = std::get<Sold>(stored.event).item;
    if (failure && item == "x") {
      attempts.push_back(simulation.elapsed());
      co_return fail(*failure);
    }
    co_await sleep(1ms);
    heard += item;
    co_return {};
  }
  Projection listener() {
    return must(projection::forEach<Sold>(system(), "listener", "sales",
                                          std::bind_front(&Rig::hear, this)));
  }
  bool firstEventIsKept() {
    return simulation.blockOn(system().eventsById<Sold>("shop", "a").poll()).has_value();
  }

  std::string heard;
  std::optional<Error> failure;
  std::vector<Duration> attempts;
  Simulation simulation{1};
  Simulation::Node& node;
};

TEST_CASE("a state has each event once and in order, wherever a crash falls") {
  Rig rig;
  std::string sold;
  for (int round = 0; round < 12; ++round) {
    const auto view = rig.letters({.batch = 2});
    rig.sell("abc", round % 2 == 0 ? "a" : "b");
    sold += "abc";
    rig.simulation.advance(round * round * 300us);
    if (round % 4 == 0) CHECK(rig.readAll(view) == sold);
    rig.node.restart();
  }
  const auto view = rig.letters();
  CHECK(rig.readAll(view) == sold);
  CHECK(rig.get(view.read()).last == "b18");
}

TEST_CASE("what a state has shown survives a crash, though its events are purged") {
  Rig rig;
  const auto view = rig.letters({.checkpointEvery = 1h});
  rig.simulation.advance(1s);
  rig.sell("ab");
  CHECK(rig.readAll(view) == "ab");
  rig.tell<Forget>();
  rig.node.restart();
  CHECK(rig.readAll(rig.letters()) == "ab");
}

TEST_CASE("a wait for a write ends though the last events were purged unread") {
  Rig rig;
  rig.sell("a");
  rig.sell("bc", "gone");
  rig.tell<Forget>("gone");
  CHECK(rig.readAll(rig.letters()) == "a");
}

TEST_CASE("a bad event stops a projection visibly, just before it, until it is skipped") {
  Rig rig;
  Letters::poison = "x";
  const bool readable = GENERATE(true, false);
  rig.sell(readable ? "abxcd" : "ab?cd");
  auto view = rig.letters();
  const projection::Problem problem = problemOf(rig.get(statusWhen(view, isStopped)).live);
  CHECK(problem.position == 3);
  CHECK(problem.number == (readable ? 3 : 0));
  CHECK(problem.reason.find(readable ? "poisoned" : "shop.robbed") != std::string::npos);
  CHECK(rig.get(view.read()).all == "ab");
  CHECK(failsWith(rig.simulation.blockOn(view.caughtUp()), ErrorCode::Unavailable, "stopped"));

  rig.simulation.advance(10s);
  const std::vector<Status> listed = rig.get(projection::list(rig.system()));
  REQUIRE(listed.size() == 1);
  CHECK(listed[0].tag == "sales");
  CHECK(problemOf(listed[0].live).reason == problem.reason);
  const std::string metrics = toPrometheus(listed);
  CHECK(metrics.find("_lag{name=\"letters\",build=\"live\"} 3\n") != std::string::npos);
  CHECK(metrics.find("_stopped{name=\"letters\",build=\"live\"} 1\n") != std::string::npos);
  CHECK(rig.system().metrics().readerLag == 3);

  CHECK(failsWith(rig.simulation.blockOn(view.skip(4)), ErrorCode::NotFound));
  rig.get(view.skip(3));
  CHECK(failsWith(rig.simulation.blockOn(view.skip(3)), ErrorCode::NotFound));
  rig.node.restart();
  view = rig.letters();
  CHECK(rig.readAll(view) == "abcd");
  CHECK(rig.get(view.status()).live.skipped == 1);
}

TEST_CASE("a stopped projection tries again when it is resumed or restarted") {
  Rig rig;
  Letters::poison = "x";
  rig.sell("axb");
  auto view = rig.letters();
  rig.get(statusWhen(view, isStopped));
  Letters::poison.clear();
  if (GENERATE(true, false)) {
    rig.get(view.resume());
  } else {
    rig.node.restart();
    view = rig.letters();
  }
  CHECK(rig.readAll(view) == "axb");
  CHECK(rig.get(view.status()).live.phase == Phase::Running);
}

TEST_CASE("a handler's passing error is retried with a back-off, and repeats no earlier event") {
  Rig rig;
  rig.failure = Error(ErrorCode::Unavailable, "away");
  rig.sell("abxc");
  const Projection listener = rig.listener();
  rig.simulation.advance(10s);
  const Status status = rig.get(listener.status());
  CHECK(status.live.phase == Phase::Retrying);
  CHECK(status.live.lag == 2);
  CHECK(problemOf(status.live).attempts == rig.attempts.size());
  REQUIRE(rig.attempts.size() == 7);
  CHECK(rig.attempts[6] - rig.attempts[5] >= 3200ms);

  const bool skips = GENERATE(false, true);
  if (skips) {
    rig.get(listener.skip(3));
  } else {
    rig.failure.reset();
  }
  rig.get(listener.caughtUp());
  CHECK(rig.heard == (skips ? "abc" : "abxc"));
  CHECK_FALSE(rig.get(listener.status()).live.problem);
}

TEST_CASE("a handler misses no event in a crash, and repeats none after an orderly stop") {
  Rig rig;
  rig.sell("abcdef");
  rig.listener();
  must(rig.simulation.runUntil([&] { return rig.heard.size() == 3; }));
  const bool orderly = GENERATE(false, true);
  if (orderly) must(rig.node.shutdown());
  rig.node.restart();
  rig.get(rig.listener().caughtUp());
  CHECK(rig.heard == (orderly ? "abcdef" : "abcabcdef"));
}

TEST_CASE("a paused projection handles nothing, through a restart, and deletion waits for it") {
  Rig rig;
  rig.get(rig.listener().pause());
  for (const char* letter : {"a", "b"}) {
    rig.sell(letter);
    rig.tell<Snapshot>();
  }
  rig.node.restart();
  const Projection listener = rig.listener();
  rig.simulation.advance(20s);
  CHECK(rig.heard.empty());
  CHECK(rig.firstEventIsKept());
  CHECK(rig.get(listener.status()).live.phase == Phase::Paused);
  CHECK(failsWith(rig.simulation.blockOn(listener.caughtUp()), ErrorCode::Unavailable, "paused"));

  rig.get(Projection(rig.system(), "listener").resume());
  rig.simulation.advance(20s);
  CHECK(rig.heard == "ab");
  CHECK_FALSE(rig.firstEventIsKept());
}

TEST_CASE("a rebuild runs beside the old state, which serves until the new one has caught up") {
  Rig rig;
  auto view = rig.letters();
  rig.sell("axb");
  CHECK(rig.readAll(view) == "axb");
  Letters::poison = "x";
  rig.get(view.rebuild());
  CHECK(problemOf(rig.get(statusWhen(view, rebuildHasProblem)).rebuild).position == 2);
  rig.sell("c");
  CHECK(rig.readAll(view) == "axbc");

  rig.node.restart();
  view = rig.letters();
  rig.get(statusWhen(view, rebuildHasProblem));
  const bool cancels = GENERATE(false, true);
  if (cancels) {
    rig.get(view.cancelRebuild());
  } else {
    rig.get(view.skip(2));
    CHECK(rig.get(statusWhen(view, isRebuilt)).live.generation == 2);
  }
  rig.sell("d");
  CHECK(rig.readAll(view) == (cancels ? "axbcd" : "abcd"));
  rig.simulation.advance(5s);
  CHECK(rig.get(rig.system().readers()).size() == 1);
}

TEST_CASE("a handler that takes the generation is rebuilt, and then only the new one is called") {
  Rig rig;
  const auto note = [&rig](const Stored<Sold>& stored, std::uint64_t generation) {
    rig.heard += std::to_string(generation);
    return rig.hear(stored);
  };
  const Projection listener = must(projection::forEach<Sold>(rig.system(), "noted", "sales", note));
  rig.sell("ab");
  rig.get(listener.caughtUp());
  rig.get(listener.rebuild());
  rig.get(statusWhen(listener, isRebuilt));
  rig.sell("c");
  rig.get(listener.caughtUp());
  CHECK(rig.heard == "1a1b2a2b2c");
}

TEST_CASE("a state that no longer decodes stops its projection, and a new version rebuilds it") {
  Rig rig;
  rig.sell("abc");
  rig.readAll(rig.letters());
  rig.node.restart();
  auto count = must(projection::intoState<Count>(rig.system(), "letters", "sales"));
  rig.get(statusWhen(count, isStopped));
  CHECK(failsWith(rig.simulation.blockOn(count.read()), ErrorCode::Invalid, "version"));

  rig.node.restart();
  count = must(projection::intoState<Count>(rig.system(), "letters", "sales", {.version = 1}));
  rig.get(statusWhen(count, isRebuilt));
  CHECK(rig.get(count.read()).all == 3);
}

TEST_CASE("events that were deleted before it began stop a projection, and one skip passes them") {
  Rig rig;
  for (const char* letters : {"abc", "d"}) {
    rig.sell(letters);
    rig.tell<Snapshot>();
  }
  rig.simulation.advance(10s);
  const auto view = rig.letters();
  rig.get(view.skip(problemOf(rig.get(statusWhen(view, isStopped)).live).position));
  CHECK(rig.readAll(view) == "d");
}

TEST_CASE("a state that outgrows its limit stops its projection, and is shown as it last fitted") {
  Rig rig;
  const auto view = rig.letters();
  rig.sell("a");
  rig.readAll(view);
  rig.sell("+");
  const Status status = rig.get(statusWhen(view, isStopped));
  CHECK(problemOf(status.live).reason.find("the limit is") != std::string::npos);
  CHECK(rig.get(view.read()).all == "a");
}

TEST_CASE("a projection that could go wrong is refused") {
  Rig rig;
  const auto start = [&](std::string_view name, std::string_view tag, projection::Options options) {
    return projection::intoState<Count>(rig.system(), name, tag, options);
  };
  CHECK(failsWith(start("a/b", "sales", {}), ErrorCode::Invalid, "name"));
  CHECK(failsWith(start("count", "", {}), ErrorCode::Invalid, "tag"));
  CHECK(failsWith(start("count", "sales", {.batch = 0}), ErrorCode::Invalid, "batch"));
  must(start("count", "sales", {}));
  CHECK(failsWith(start("count", "sales", {}), ErrorCode::Invalid, "already"));
  CHECK(failsWith(rig.simulation.blockOn(rig.listener().rebuild()), ErrorCode::Invalid, "twice"));

  rig.node.restart();
  const auto moved = must(start("count", "other", {}));
  CHECK(failsWith(rig.simulation.blockOn(moved.status()), ErrorCode::Stopped, "another tag"));
}

TEST_CASE("the check before a deploy finds a state that cannot be read and will not be rebuilt") {
  const TempDir directory;
  const Options options{.journal = directory / "store", .logLevel = LogLevel::Error};
  {
    const auto system = must(System::start(options));
    system->host<Shop>("shop");
    const auto view = must(projection::intoState<Letters>(*system, "letters", "sales"));
    must(system->blockOn(sell(*system, "a")));
    must(system->blockOn(view.caughtUp()));
  }
  const auto passes = [&]<class State>(State, std::string_view tag, std::uint32_t version) {
    const Hosting hosting = [&](System& system) {
      system.host<Shop>("shop");
      must(projection::intoState<State>(system, "letters", tag, {.version = version}));
    };
    return must(checkStore(options, hosting)).passed();
  };
  CHECK(passes(Letters(), "sales", 0));
  CHECK_FALSE(passes(Letters(), "other", 0));
  CHECK_FALSE(passes(Count(), "sales", 0));
  CHECK(passes(Count(), "sales", 1));
}

}  // namespace
}  // namespace perdure::test::shops
