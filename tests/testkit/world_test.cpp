#include <set>
#include <string>

#include "perdure/runtime/detail/run_on.hpp"
#include "perdure/runtime/sleep.hpp"
#include "perdure/testkit/detail/sim_world.hpp"
#include "support/catch.hpp"

namespace perdure::test {
namespace {

using namespace std::chrono_literals;
using detail::SimMachine;
using detail::SimWorld;

Task<Result<void>> nap(Duration duration) {
  co_await sleep(duration);
  co_return {};
}

Task<void> writeLetters(std::string& text, char letter) {
  for (int i = 0; i < 5; ++i) {
    text += letter;
    co_await sleep(1us);
  }
}

Task<void> countTicks(int& count, Duration period) {
  for (;; ++count) co_await sleep(period);
}

Task<int> onWorkers(detail::Workers& workers, int& runs) {
  return detail::runOn(workers, [&runs] { return ++runs; });
}

Task<Result<int>> callWorkers(detail::Workers& workers, int& runs) {
  co_return co_await onWorkers(workers, runs);
}

Task<void> keepWhileWorking([[maybe_unused]] std::shared_ptr<int> kept, detail::Workers& workers,
                            int& runs) {
  co_await onWorkers(workers, runs);
}

std::pair<std::string, std::uint64_t> interleave(std::uint64_t seed) {
  std::string text;
  SimWorld world(seed);
  SimMachine& machine = world.addMachine("one");
  machine.addScheduler().spawn(writeLetters(text, 'a'));
  machine.addScheduler().spawn(writeLetters(text, 'b'));
  world.addMachine("two").addScheduler().spawn(writeLetters(text, 'c'));
  world.advance(1s);
  return {text, world.clock().trace().hash()};
}

TEST_CASE("the seed decides the interleaving of schedulers, and nothing else does") {
  std::set<std::string> texts;
  std::set<std::uint64_t> hashes;
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    const auto run = interleave(seed);
    CHECK(run.first.size() == 15);
    CHECK(run == interleave(seed));
    texts.insert(run.first);
    hashes.insert(run.second);
  }
  CHECK(texts.size() > 20);
  CHECK(hashes.size() == 40);
}

TEST_CASE("an idle simulated hour takes a handful of steps") {
  SimWorld world(1);
  SimMachine& machine = world.addMachine("one");
  const Timestamp before = machine.wallClock();
  REQUIRE(world.blockOn(machine.addScheduler(), nap(1h)));
  CHECK(machine.wallClock() - before >= 1h);
  CHECK(machine.wallClock() - before < 1h + 10ms);
  CHECK(world.clock().steps() < 20);
}

TEST_CASE("a jump of one host's wall clock moves no other clock") {
  SimWorld world(1);
  SimMachine& one = world.addMachine("one");
  SimMachine& two = world.addMachine("two");
  const Duration monotonic = one.monotonic();
  one.jumpWallClock(-2h);
  CHECK(two.wallClock() - one.wallClock() == 2h);
  CHECK(one.monotonic() == monotonic);
}

TEST_CASE("a paused host does nothing until it resumes, while the others go on") {
  int paused = 0;
  int running = 0;
  SimWorld world(2);
  SimMachine& machine = world.addMachine("one");
  machine.addScheduler().spawn(countTicks(paused, 1s));
  world.addMachine("two").addScheduler().spawn(countTicks(running, 1s));
  world.advance(1500ms);
  machine.pause();
  world.advance(10s);
  CHECK(paused == 1);
  CHECK(running == 11);
  machine.resume();
  world.advance(100ms);
  CHECK(paused == 2);
}

TEST_CASE("held workers are reported, and run once they are released") {
  int runs = 0;
  SimWorld world(3);
  SimMachine& machine = world.addMachine("one");
  const auto workers = machine.makeWorkers("disk", 1);
  machine.speedOf("disk").held = true;
  const auto stuck = world.blockOn(machine.addScheduler(), callWorkers(*workers, runs));
  CHECK(failsWith(stuck, ErrorCode::TimedOut, "nothing more can happen"));
  CHECK(failsWith(stuck, ErrorCode::TimedOut, "one: a task waits for a worker thread"));
  CHECK(failsWith(stuck, ErrorCode::TimedOut, "one: disk is held"));
  CHECK(runs == 0);
  machine.speedOf("disk").held = false;
  world.advance(1s);
  CHECK(runs == 1);
}

TEST_CASE("slow workers take that much longer") {
  int runs = 0;
  SimWorld world(3);
  SimMachine& machine = world.addMachine("one");
  machine.speedOf("offload").slowness = 5s;
  CHECK(world.blockOn(machine.addScheduler(), callWorkers(machine.sharedWorkers(), runs)) == 1);
  CHECK(world.clock().now() >= 5s);
}

TEST_CASE("a run that goes on for ever is given up, by time or by steps") {
  int count = 0;
  SimWorld world(4);
  world.limits = {.time = 1min, .steps = 5000};
  world.addMachine("one").addScheduler().spawn(
      countTicks(count, GENERATE(Duration(0s), Duration(1s))));
  CHECK(failsWith(world.runUntil([] { return false; }), ErrorCode::TimedOut, "it gave up"));
  CHECK(count > 50);
}

TEST_CASE("a crash destroys tasks where they stand and runs no job that was waiting") {
  int runs = 0;
  const auto kept = std::make_shared<int>();
  SimWorld world(5);
  SimMachine& machine = world.addMachine("one");
  auto workers = machine.makeWorkers("disk", 1);
  machine.speedOf("disk").slowness = 1s;
  machine.addScheduler().spawn(keepWhileWorking(kept, *workers, runs));
  world.advance(100ms);
  REQUIRE(kept.use_count() == 2);
  machine.crash(false, [&] { workers.reset(); });
  CHECK(kept.use_count() == 1);
  world.advance(1min);
  CHECK(runs == 0);
  CHECK(world.blockOn(machine.addScheduler(), callWorkers(machine.sharedWorkers(), runs)) == 1);
}

TEST_CASE("workers that are destroyed without a crash finish their jobs in order") {
  SimWorld world(6);
  std::string text;
  auto workers = world.addMachine("one").makeWorkers("disk", 1);
  for (const char letter : {'a', 'b', 'c'}) workers->post([&text, letter] { text += letter; });
  workers.reset();
  CHECK(text == "abc");
}

}  // namespace
}  // namespace perdure::test
