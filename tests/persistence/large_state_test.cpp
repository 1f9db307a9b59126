// A large state is encoded, decoded and destroyed away from its scheduler's thread.
#include <atomic>
#include <perdure/perdure.hpp>
#include <perdure/testkit/simulation.hpp>
#include <thread>

#include "support/catch.hpp"
#include "support/temp_dir.hpp"

namespace perdure::test::large {

/// Lies behind the bulk of a state, and notes which thread gets that far.
struct Tracer {
  static inline std::atomic<std::thread::id> encodedOn, decodedOn, destroyedOn;
  /// While it is set, an encoding does not end.
  static inline std::atomic<bool> stuck;

  std::shared_ptr<void> token;
};

}  // namespace perdure::test::large

template <>
struct perdure::Codec<perdure::test::large::Tracer> {
  using Tracer = test::large::Tracer;
  using Stored = bool;
  static constexpr std::string_view name = "test.large.tracer";
  static bool toStored(const Tracer& /*tracer*/) {
    Tracer::encodedOn = std::this_thread::get_id();
    Tracer::stuck.wait(true);
    return true;
  }
  static Result<Tracer> fromStored(bool /*stored*/) {
    Tracer::decodedOn = std::this_thread::get_id();
    return Tracer();
  }
};

namespace perdure::test::large {
namespace {

using namespace std::chrono_literals;

struct Grown {
  std::uint64_t bytes = 0;
  PERDURE_RECORD("test.large.grown", bytes);
};

struct Bulk {
  using Events = perdure::Events<Grown>;
  std::string filling;
  Tracer tracer;
  std::uint64_t events = 0;

  void apply(const Grown& event) {
    filling.append(event.bytes, 'x');
    ++events;
    if (tracer.token != nullptr) return;
    tracer.token = {this, [](void*) { Tracer::destroyedOn = std::this_thread::get_id(); }};
  }
  PERDURE_RECORD("test.large.bulk", filling, tracer, events);
};

struct Grow {
  std::uint64_t bytes = 0;
};
struct KeepWriting {};
struct Save {};
struct Purge {};
struct IsExact {
  using Reply = bool;
};
struct WhichThread {
  using Reply = std::thread::id;
};

class Hoarder
    : public PersistentActor<Bulk, Messages<Grow, KeepWriting, Save, Purge, IsExact, WhichThread>> {
 public:
  static inline Hoarder* newest = nullptr;
  explicit Hoarder(std::uint64_t snapshotEvery) : snapshotEvery_(snapshotEvery) { newest = this; }

  PersistenceOptions options() const override { return {.snapshotEvery = snapshotEvery_}; }
  Task<void> handle(Grow request) { co_await persist<Grown>(request.bytes); }
  Task<void> handle(KeepWriting /*request*/) { co_return background(write(1'000'000'000)); }
  Task<Result<void>> handle(Save /*request*/) { return saveSnapshot(); }
  Task<void> handle(Purge /*request*/) { co_await persist(purge()); }
  Task<bool> handle(IsExact /*request*/) { co_return state().events == lastEventNumber(); }
  Task<std::thread::id> handle(WhichThread /*request*/) { co_return std::this_thread::get_id(); }

  Task<Result<void>> write(int count) {
    for (; count > 0; --count) {
      persistAsync<Grown>(0U);
      co_await sleep(100us);
    }
    co_return {};
  }

 private:
  std::uint64_t snapshotEvery_;
};

constexpr std::uint64_t largeSize = 300'000;

std::thread::id awaitThread(std::atomic<std::thread::id>& noted) {
  while (noted.load() == std::thread::id()) std::this_thread::sleep_for(1ms);
  return noted.exchange({});
}

std::unique_ptr<System> startIn(const TempDir& directory) {
  const Options options{.journal = directory.path(), .logLevel = LogLevel::Error};
  for (auto* noted : {&Tracer::encodedOn, &Tracer::decodedOn, &Tracer::destroyedOn})
    noted->store({});
  return must(System::start(options));
}

TEST_CASE("other actors go on while a large state is encoded, and its own writes wait",
          "[threads]") {
  const TempDir directory;
  auto system = startIn(directory);
  const bool automatic = GENERATE(true, false);
  auto hoarder = system->spawn<Hoarder>("hoarder", automatic ? 1U : 0U).withTimeout(1h);
  const auto neighbour = system->spawn<Hoarder>("neighbour", 0U).withTimeout(1h);
  const auto scheduler = must(system->blockOn(neighbour.ask<WhichThread>()));
  Tracer::stuck = true;
  system->launch(hoarder.ask<Grow>(largeSize), [](const Result<void>&) {});
  system->launch(hoarder.ask<KeepWriting>(), [](const Result<void>&) {});
  if (!automatic) system->launch(hoarder.ask<Save>(), [](const Result<void>&) {});
  const bool elsewhere = awaitThread(Tracer::encodedOn) != scheduler;
  for (int i = 0; elsewhere && i < 20; ++i) must(system->blockOn(neighbour.ask<Grow>(1U)));
  Tracer::stuck = false;
  Tracer::stuck.notify_all();
  REQUIRE(elsewhere);

  must(system->blockOn(hoarder.ask<Grow>(1U)));
  system.reset();
  system = startIn(directory);
  hoarder = system->spawn<Hoarder>("hoarder", 0U).withTimeout(1h);
  CHECK(system->blockOn(hoarder.ask<IsExact>()) == true);
  CHECK(awaitThread(Tracer::decodedOn) != must(system->blockOn(hoarder.ask<WhichThread>())));
}

TEST_CASE("a state is saved and destroyed on another thread just if it is large", "[threads]") {
  const TempDir directory;
  const auto system = startIn(directory);
  const auto hoarder = system->spawn<Hoarder>("hoarder", 0U).withTimeout(1h);
  const auto scheduler = must(system->blockOn(hoarder.ask<WhichThread>()));
  const bool isLarge = GENERATE(true, false);
  must(system->blockOn(hoarder.ask<Grow>(isLarge ? largeSize : 1000U)));
  must(system->blockOn(hoarder.ask<Save>()));
  CHECK((awaitThread(Tracer::encodedOn) != scheduler) == isLarge);
  if (GENERATE(true, false)) {
    must(system->blockOn(hoarder.ask<Purge>()));
  } else {
    hoarder.stop();
  }
  CHECK((awaitThread(Tracer::destroyedOn) != scheduler) == isLarge);
}

Task<Result<void>> hostHoarder(System& system, ActorRef<Hoarder>* hoarder) {
  *hoarder = system.spawn<Hoarder>("hoarder", 0U);
  co_return {};
}

TEST_CASE("a large snapshot is exact, whoever writes meanwhile and whenever the node crashes") {
  Simulation simulation(GENERATE(range(0U, 12U)));
  ActorRef<Hoarder> hoarder;
  auto& node =
      simulation.addNode("node", [&](System& system) { return hostHoarder(system, &hoarder); });
  must(simulation.blockOn(hoarder.ask<Grow>(largeSize)));
  must(simulation.blockOn(hoarder.ask<KeepWriting>()));
  // A task that is not the actor's, which its pause does not hold.
  node.system().launch(Hoarder::newest->write(1'000'000), [](const Result<void>&) {});
  must(simulation.blockOn(hoarder.ask<Save>()));
  simulation.launch(hoarder.ask<Save>());
  simulation.advance(std::chrono::microseconds(simulation.random(2000)));
  node.restart();
  CHECK(simulation.blockOn(hoarder.ask<IsExact>()) == true);
}

}  // namespace
}  // namespace perdure::test::large
