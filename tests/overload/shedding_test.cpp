// What is shed under overload, and what is not, on a simulated clock.
#include "overload/rig.hpp"
#include "perdure/runtime/detail/overload_detector.hpp"

namespace perdure::test {
namespace {

/// It serves a hundred a second.
OverloadRig::Request askWorker(OverloadRig& rig, const std::string& kind = "worker") {
  return [hot = rig.worker("hot", kind)](int) { return hot.ask<Work>(10ms); };
}

TEST_CASE(
    "at ten times its capacity an actor answers as many, soon, and refuses the rest at once") {
  OverloadRig rig;
  rig.addNode("b", {});
  const auto hot = askWorker(rig, GENERATE("worker", "b/worker"));
  rig.onNode(rig.offer(hot, 10, 10ms, 6s));
  const Duration end = rig.simulation.elapsed();
  CHECK(end < 6500ms);

  const auto served = rig.latencies(answered, 3s, 6s);
  CHECK(served.size() > 270);
  CHECK(served.back() < 200ms);
  const auto refused = rig.latencies(ErrorCode::Unavailable, 3s, 6s);
  CHECK(served.size() + refused.size() == 3000);
  CHECK(refused[refused.size() * 9 / 10] < 10ms);
  CHECK(std::cmp_equal(rig.handled, rig.latencies(answered).size()));

  // And all is as before once the load is.
  rig.onNode(rig.offer(hot, 1, 20ms, 2s));
  CHECK(rig.latencies(answered, end).size() == 100);
  CHECK(rig.latencies(answered, end).back() < 30ms);
  rig.onNode(rig.offer(hot, 500, 1s, 1s));
  CHECK(rig.latencies(answered, end).size() == 600);
}

TEST_CASE("a burst from a peer long after an overload is not taken for a part of it") {
  OverloadRig rig;
  rig.addNode("b", {.network = {.peerTimeout = 1h}});
  const auto hot = askWorker(rig, "b/worker");
  rig.onNode(rig.offer(hot, 10, 10ms, 3s));
  REQUIRE_FALSE(rig.latencies(ErrorCode::Unavailable, 2900ms).empty());
  rig.simulation.advance(2s);
  rig.onNode(rig.offer(hot, 30, 1s, 1s));
  CHECK(rig.latencies(answered, 4s).size() == 30);
}

TEST_CASE("an overloaded actor costs its neighbours nothing, and shows in the metrics") {
  OverloadRig rig;
  const auto mixed = [&](int number) {
    return rig.worker(number % 10 == 0 ? "calm" : "hot").ask<Work>(number % 10 == 0 ? 1ms : 10ms);
  };
  rig.onNode(rig.offer(mixed, 10, 10ms, 3s));
  const auto served = rig.latencies(answered);
  CHECK(std::ranges::count_if(served, [](Duration took) { return took < 5ms; }) == 300);
  CHECK(rig.metrics().shedMessages == 3000 - served.size());
  CHECK(rig.metrics().shedMessages > 2000);
}

Task<Result<void>> askUntil(OverloadRig& rig, Duration end) {
  while (rig.simulation.elapsed() < end) PERDURE_CHECK(co_await askWorker(rig)(0));
  co_return {};
}

Task<Result<void>> runClients(OverloadRig& rig, int count, Duration end) {
  TaskGroup clients;
  for (int i = 0; i < count; ++i) clients.spawn(askUntil(rig, end));
  co_return co_await clients.join();
}

TEST_CASE("a long queue that is going to be served is not shed") {
  SECTION("a burst") {
    OverloadRig rig;
    rig.onNode(rig.offer(askWorker(rig), 2000, 1s, 1s));
    CHECK(rig.latencies(answered).size() == 2000);
  }
  SECTION("a fixed number of clients") {
    OverloadRig rig;
    rig.onNode(runClients(rig, 500, 20s));
    CHECK(rig.handled > 2000);
  }
  SECTION("an actor that is held up") {
    OverloadRig rig;
    must(rig.worker("hot").tell<Work>(8s));
    rig.onNode(rig.offer(askWorker(rig), 1, 20ms, 20s));
    CHECK(rig.latencies(answered).size() == 1000);
  }
  SECTION("with shedding turned off") {
    OverloadRig rig({.limits = {.overloadAfter = Duration::max()}});
    rig.onNode(rig.offer(askWorker(rig), 5, 10ms, 4s));
    CHECK(rig.latencies(answered).size() == 2000);
  }
  SECTION("messages that are told or sent") {
    OverloadRig rig;
    rig.onNode(rig.offer([&](int) { return rig.worker("hot").send<Work>(10ms); }, 5, 10ms, 4s));
    rig.simulation.advance(30s);
    CHECK(rig.handled == 2000);
  }
}

TEST_CASE("an ask is not handled once its asker has gone") {
  OverloadRig rig;
  rig.addNode("b", {});
  const auto worker = rig.worker("w", GENERATE("worker", "b/worker"));
  must(rig.simulation.blockOn(worker.send<Work>(5s)));
  CHECK(failsWith(rig.simulation.blockOn(worker.withTimeout(1s).ask<Work>()), ErrorCode::TimedOut));
  must(rig.simulation.blockOn(worker.ask<Work>()));
  CHECK(rig.handled == 2);
}

TEST_CASE("a queue that timeouts keep from growing is overloaded too") {
  OverloadRig rig;
  // A few in a hundred too many, which is less growth than counts by itself.
  const auto hot = rig.worker("hot").withTimeout(2s);
  rig.onNode(rig.offer([&](int) { return hot.ask<Work>(10ms); }, 1, 9600us, 100s));
  CHECK(rig.latencies(ErrorCode::TimedOut, 90s).empty());
  CHECK(rig.latencies(answered, 90s).size() > 950);
}

TEST_CASE("asks for entities that are not loaded are shed when loading cannot keep up") {
  OverloadRig rig({.limits = {.recoveries = 1}});
  must(rig.simulation.blockOn(rig.keeper("loaded").ask<StoreMany>(0)));
  rig.node.setDiskDelay(10ms);
  const auto cold = [&](int number) {
    return rig.keeper(number % 10 == 0 ? "loaded" : std::to_string(number)).ask<StoreMany>(0);
  };
  rig.onNode(rig.offer(cold, 10, 10ms, 20s));
  CHECK(rig.latencies(ErrorCode::TimedOut).empty());
  // A hundred a second are for the loaded one, and nearly as many load.
  CHECK(rig.latencies(answered, 15s, 20s).size() > 900);
  CHECK(rig.latencies(answered, 15s, 20s).back() < 500ms);
}

/// Its argument lasts for as long as its cell does.
struct Fragile : Actor<Messages<Work>> {
  explicit Fragile(const std::shared_ptr<void>& farewell) : breaks(farewell != nullptr) {}
  Task<Result<void>> onStart() override {
    if (breaks) co_return fail("broken");
    co_return {};
  }
  Task<void> handle(Work) { co_return; }
  bool breaks;
};

Task<Result<void>> respawn(System& system) {
  system.spawn<Fragile>("fragile", std::shared_ptr<void>());
  co_return {};
}

Task<Result<void>> askAndRespawn(System& system, ActorRef<Fragile> fragile) {
  TaskGroup both;
  both.spawn(fragile.ask<Work>());
  both.spawn(respawn(system));
  co_return co_await both.join();
}

TEST_CASE("asks that have gathered are accepted once, though accepting one sends a message") {
  OverloadRig rig({.limits = {.maxRestarts = 0, .loadedEntities = 1}});
  System& system = rig.node.system();
  const auto tellWorker = [worker = rig.worker("w")](void*) { (void)worker.tell<Work>(); };
  const auto fragile = system.spawn<Fragile>("fragile", std::shared_ptr<void>(&rig, tellWorker));
  rig.simulation.advance(1s);
  REQUIRE(rig.handled == 0);
  rig.onNode(askAndRespawn(system, fragile));
  rig.simulation.advance(1s);
  CHECK(rig.handled == 1);
}

/// As a handler that computes does, it keeps the thread.
class Spinner : public Actor<Messages<Work>> {
 public:
  Task<void> handle(Work work) {
    for (const auto end = std::chrono::steady_clock::now() + work.takes;
         std::chrono::steady_clock::now() < end;) {
    }
    co_return;
  }
};

Task<Result<void>> askSpinner(ActorRef<Spinner> spinner, std::string& refusal) {
  const Result<void> answer = co_await spinner.ask<Work>(100us);
  if (!answer) refusal = toString(answer.error());
  co_return {};
}

Task<Result<void>> spawnUntilRefused(Entities<Spinner> spinners, std::string& refusal) {
  TaskGroup requests;
  const auto start = std::chrono::steady_clock::now();
  for (int number = 0; refusal.empty() && number < 1'000'000;) {
    co_await sleep(5ms);
    while (start + number * 20us < std::chrono::steady_clock::now()) {
      requests.spawn(askSpinner(spinners[std::to_string(number++)], refusal));
    }
  }
  co_return {};
}

TEST_CASE("tasks that are spawned faster than their thread runs them are refused their asks") {
  const auto system = must(System::start({.limits = {.stall = 1h, .overloadAfter = 40ms}}));
  std::string refusal;
  must(system->blockOn(spawnUntilRefused(system->host<Spinner>("spinner"), refusal)));
  CHECK_THAT(refusal, Catch::Matchers::StartsWith("unavailable: overloaded: tasks are spawned",
                                                  Catch::CaseSensitive::No));
}

TEST_CASE("a queue that is shed still grows to take bursts that its server can serve") {
  detail::OverloadDetector detector(0s, 1s);
  std::size_t waiting = 0;
  int servedAtTheEnd = 0;
  // It serves one a millisecond. Twice as many come, but only five times a second.
  for (Duration now{}; now < 20s; now += 1ms) {
    for (int i = 0; now % 200ms == 0s && i < 400; ++i) {
      detector.arrived(now, waiting);
      waiting += detector.sheds(now, waiting) ? 0 : 1;
    }
    if (waiting == 0) continue;
    --waiting;
    detector.served();
    servedAtTheEnd += now >= 10s ? 1 : 0;
  }
  CHECK(detector.isShedding());
  CHECK(servedAtTheEnd > 8500);
}

}  // namespace
}  // namespace perdure::test
