// Tasks, their combinators, fairness and timers.
#include <algorithm>
#include <deque>
#include <map>
#include <memory>
#include <random>
#include <thread>
#include <vector>

#include "runtime/rig.hpp"

namespace perdure::test {
namespace {

constexpr int million = 1'000'000;

template <class T>
Task<T> give(T value) {
  co_return value;
}

template <class T>
Task<T> giveAfter(Duration delay, T value) {
  co_await sleep(delay);
  co_return value;
}

template <class T>
Task<T> throwSoon() {
  co_await yield();
  throw std::runtime_error("boom");
}

Task<Result<void>> succeed() { co_return {}; }
Task<Result<void>> refuse(std::string why) { co_return fail(std::move(why)); }

struct Lifecycle {
  int alive = 0;
  int cleanedUp = 0;
};

/// Waits to be cancelled, and then takes a while to end.
Task<Result<void>> linger(Lifecycle& seen) {
  ++seen.alive;
  const std::unique_ptr<int, void (*)(int*)> whileAlive(&seen.alive, [](int* alive) { --*alive; });
  for (const Duration delay : {forEver, Duration::zero()}) {
    try {
      co_await sleep(delay);
    } catch (const Cancelled&) {
      continue;
    }
    co_return fail("a sleep outlasted the cancellation");
  }
  for (int turn = 0; turn < 3; ++turn) {
    try {
      co_await yield();
    } catch (const Cancelled&) {
      continue;
    }
  }
  ++seen.cleanedUp;
  co_return fail(ErrorCode::Cancelled, "as asked");
}

template <class T, class... More>
std::vector<Task<T>> listOf(Task<T> first, More... more) {
  std::vector<Task<T>> tasks;
  tasks.push_back(std::move(first));
  (tasks.push_back(std::move(more)), ...);
  return tasks;
}

Task<int> countReadyAwaits(int count) {
  int sum = 0;
  while (sum < count) sum += co_await give(1);
  co_return sum;
}

Task<int> descend(int depth) {
  if (depth == 0) co_return 0;
  co_return 1 + co_await descend(depth - 1);
}

Task<Result<int>> descendThroughTimeouts(int depth) {
  if (depth == 0) co_return 0;
  PERDURE_TRY(const int below, co_await timeout(forEver, descendThroughTimeouts(depth - 1)));
  co_return below + 1;
}

TEST_CASE("long chains of ready awaits do not overflow the stack") {
  Rig rig;
  CHECK(rig.run(countReadyAwaits(million)) == million);
  CHECK(rig.run(descend(million)) == million);
  CHECK(must(rig.run(descendThroughTimeouts(20'000))) == 20'000);
}

Task<void> spinUntil(const bool& stop) {
  while (!stop) co_await give(1);
}

TEST_CASE("a busy task starves neither tasks, timers nor I/O") {
  Rig rig;
  Connected pair = connectPair(rig);
  Started read(pair.far.readFrame(10));
  rig.settle();
  bool stop = false;
  Started busy(spinUntil(stop));
  CHECK(rig.run(give(7)) == 7);
  rig.run(sleep(1ms));
  must(rig.run(pair.near.writeFrame("hello")));
  CHECK(must(read.finish()) == "hello");
  CHECK_FALSE(busy.done());
  stop = true;
  busy.finish();
}

Task<void> takeTurns(char name, std::string& order) {
  for (int turn = 0; turn < 3; ++turn) {
    order += name;
    co_await yield();
  }
}

TEST_CASE("yield lets the other ready tasks run first") {
  Rig rig;
  std::string order;
  rig.run(whenAll(listOf(takeTurns('a', order), takeTurns('b', order))));
  CHECK(order == "ababab");
}

TEST_CASE("a sleep never ends early, and ends at once when cancelled") {
  Rig rig;
  const Duration delay = GENERATE(as<Duration>(), -1h, 0ns, 1ns, 300us, 5ms);
  const Duration before = rig.platform().monotonic();
  rig.run(sleep(delay));
  CHECK(rig.platform().monotonic() - before >= delay);

  Started endless(sleep(Duration::max()));
  rig.settle();
  CHECK_FALSE(endless.done());
  endless.cancel();
  CHECK_THROWS_AS(endless.finish(), Cancelled);
}

TEST_CASE("trySleep waits as long, and gives its cancellation as an error") {
  Rig rig;
  const Duration before = rig.platform().monotonic();
  CHECK(rig.run(trySleep(300us)));
  CHECK(rig.platform().monotonic() - before >= 300us);

  Started endless(trySleep(Duration::max()));
  rig.settle();
  endless.cancel();
  CHECK(failsWith(endless.finish(), ErrorCode::Cancelled));
}

TEST_CASE("timeout passes on what a task gives in time") {
  Rig rig;
  CHECK(must(rig.run(timeout(forEver, give(Result<int>(3))))) == 3);
  CHECK(*must(rig.run(timeout(forEver, give(std::make_unique<int>(4))))) == 4);
  CHECK(rig.run(timeout(forEver, yield())));
  CHECK(failsWith(rig.run(timeout(forEver, refuse("no"))), ErrorCode::Rejected, "no"));
  CHECK_THROWS_WITH(rig.run(timeout(forEver, throwSoon<int>())), "boom");
}

TEST_CASE("timeout cancels a slow task and waits for its end") {
  Rig rig;
  Lifecycle seen;
  CHECK(failsWith(rig.run(timeout(1ms, linger(seen))), ErrorCode::TimedOut, "0.001 s"));
  CHECK(seen.cleanedUp == 1);
  CHECK(codeOf(rig.run(timeout(0s, sleep(forEver)))) == ErrorCode::TimedOut);
  CHECK(codeOf(rig.run(timeout(1ms, timeout(forEver, sleep(forEver))))) == ErrorCode::TimedOut);
}

Task<Result<int>> answerWhenCancelled() {
  (void)co_await timeout(forEver, sleep(forEver));
  co_return 42;
}

TEST_CASE("timeout keeps a value that comes late") {
  Rig rig;
  CHECK(must(rig.run(timeout(1ms, answerWhenCancelled()))) == 42);
}

TEST_CASE("whenAll gives the values in the order of its tasks") {
  Rig rig;
  CHECK(rig.run(whenAll(listOf(giveAfter(2ms, 1), give(2), giveAfter(1ms, 3)))) ==
        std::vector{1, 2, 3});
  CHECK(rig.run(whenAll(std::vector<Task<bool>>())).empty());
  const auto outcomes = rig.run(whenAll(listOf(refuse("no"), giveAfter(1ms, Result<void>()))));
  CHECK(codeOf(outcomes.at(0)) == ErrorCode::Rejected);
  CHECK(outcomes.at(1));
}

TEST_CASE("an exception in whenAll or whenAny is rethrown once the rest have ended") {
  Rig rig;
  Lifecycle seen;
  CHECK_THROWS_WITH(rig.run(whenAll(listOf(linger(seen), throwSoon<Result<void>>()))), "boom");
  CHECK_THROWS_WITH(rig.run(whenAny(linger(seen), throwSoon<void>())), "boom");
  CHECK(seen.cleanedUp == 2);
}

TEST_CASE("whenAny gives the first value at its task's index, once the losers have ended") {
  Rig rig;
  Lifecycle seen;
  const auto first = rig.run(whenAny(giveAfter(forEver, 1), giveAfter(1ms, 2), linger(seen)));
  CHECK(std::get<1>(first) == 2);
  CHECK(seen.cleanedUp == 1);
  CHECK(rig.run(whenAny(sleep(forEver), yield())).index() == 1);
  CHECK(rig.run(whenAny(give(1), give(2))).index() == 0);
}

Task<Result<void>> lingerInGroup(Lifecycle& seen) {
  TaskGroup group;
  group.spawn(linger(seen));
  (void)co_await linger(seen);  // so the child is cancelled before anybody joins it
  if (seen.cleanedUp == 0) co_return fail("the child was not cancelled with its parent");
  co_return co_await group.join();
}

Task<Result<void>> lingerInEverything(Lifecycle& seen) {
  auto all = whenAll(listOf(linger(seen), timeout(forEver, lingerInGroup(seen))));
  const auto first = co_await whenAny(std::move(all), sleep(forEver));
  co_return std::get<0>(first).at(1);
}

TEST_CASE("cancellation reaches every descendant, whenever it comes") {
  Rig rig;
  rig.scheduler().setJobsPerTick(1);
  Lifecycle seen;
  Started root(lingerInEverything(seen));
  for (int ticks = GENERATE(range(0, 9)); ticks > 0; --ticks) rig.scheduler().tick();
  root.cancel();
  CHECK(codeOf(root.finish()) == ErrorCode::Cancelled);
  CHECK(seen.cleanedUp == 3);
}

TEST_CASE("destroying a task destroys its descendants, wherever they stand") {
  Rig rig;
  rig.scheduler().setJobsPerTick(1);
  Lifecycle seen;
  {
    Started root(lingerInEverything(seen));
    const int ticks = GENERATE(range(0, 30));
    for (int tick = 0; tick < ticks; ++tick) {
      if (tick == 8) root.cancel();
      rig.scheduler().tick();
    }
  }
  CHECK(seen.alive == 0);
  CHECK(rig.scheduler().describeWaits().empty());
  rig.settle();
  CHECK_FALSE(rig.scheduler().nextDeadline());
}

class CountingScope final : public detail::Scope {
 public:
  std::string describe() const override { return "the test's scope"; }
  int timesUnused = 0;

 private:
  void unused() override { ++timesUnused; }
};

Task<Result<void>> noteScope(std::vector<detail::Scope*>& scopes) {
  scopes.push_back(detail::currentScope());
  co_return {};
}

Task<void> noteScopes(std::vector<detail::Scope*>& scopes, TaskGroup& outliving, Lifecycle& seen) {
  (void)co_await timeout(forEver, noteScope(scopes));
  (void)co_await whenAny(whenAll(listOf(noteScope(scopes))));
  outliving.spawn(noteScope(scopes));
  outliving.spawn(linger(seen));
}

TEST_CASE("child tasks share their parent's scope and keep it in use") {
  Rig rig;
  CountingScope scope;
  std::vector<detail::Scope*> scopes;
  Lifecycle seen;
  TaskGroup group;
  Started(noteScopes(scopes, group, seen), &scope).finish();
  rig.settle();
  CHECK(scopes == std::vector<detail::Scope*>(3, &scope));
  CHECK(rig.scheduler().describeWaits().at(0) == "the test's scope waits for a timer");
  CHECK(scope.timesUnused == 0);
  group.cancel();
  CHECK(rig.run(group.join()));
  CHECK(scope.timesUnused == 1);
}

TEST_CASE("a group's first failure cancels the rest, and the group can be used again") {
  Rig rig;
  Lifecycle seen;
  TaskGroup group;
  group.spawn(linger(seen));
  group.spawn(refuse("first"));
  group.spawn(refuse("second"));
  rig.settle();
  group.spawn(linger(seen));
  CHECK(failsWith(rig.run(group.join()), ErrorCode::Rejected, "first"));
  CHECK(seen.cleanedUp == 2);

  group.spawn(linger(seen));
  group.spawn(throwSoon<Result<void>>());
  CHECK_THROWS_WITH(rig.run(group.join()), "boom");

  group.spawn(giveAfter(1ms, Result<void>()));
  CHECK(rig.run(group.join()));
}

TEST_CASE("cancelling the task that joins a group cancels the group") {
  Rig rig;
  TaskGroup group;
  group.spawn(giveAfter(forEver, Result<void>()));
  CHECK(codeOf(rig.run(timeout(1ms, group.join()))) == ErrorCode::TimedOut);
}

Task<Result<void>> holdUntilDone(std::shared_ptr<int> held) {
  ++*held;
  co_return co_await succeed();
}

Task<Result<void>> noteStart(std::vector<int>& starts, int number) {
  starts.push_back(number);
  co_return {};
}

/// Gives how many of the first burst had started when the spawner next ran.
Task<std::size_t> spawnBursts(std::vector<int>& starts, int burst) {
  TaskGroup group;
  for (int number = 0; number < burst; ++number) group.spawn(noteStart(starts, number));
  co_await yield();
  const std::size_t early = starts.size();
  for (int number = burst; number < 2 * burst; ++number) group.spawn(noteStart(starts, number));
  co_await group.join();
  co_return early;
}

TEST_CASE("a burst of tasks starts in order, and lets other tasks run meanwhile") {
  Rig rig;
  const int burst = GENERATE(1, 20, 5000);
  std::vector<int> starts;
  const std::size_t early = rig.run(spawnBursts(starts, burst));
  CHECK((burst <= 20 ? std::cmp_equal(early, burst) : early < 1000));
  CHECK(std::ssize(starts) == 2 * burst);
  CHECK(std::ranges::is_sorted(starts));
}

/// Gives the most tasks that were ever spawned and not started.
Task<int> spawnSteadily(std::vector<int>& starts, int perTurn) {
  TaskGroup group;
  int most = 0;
  for (int number = 1; number <= 100 * perTurn; ++number) {
    group.spawn(noteStart(starts, number));
    most = std::max(most, number - static_cast<int>(starts.size()));
    if (number % perTurn == 0) co_await yield();
  }
  co_await group.join();
  co_return most;
}

TEST_CASE("tasks that are spawned steadily do not pile up") {
  Rig rig;
  const int perTurn = GENERATE(10, 256, 1000);
  std::vector<int> starts;
  CHECK(rig.run(spawnSteadily(starts, perTurn)) <= 4 * perTurn);
  CHECK(std::ranges::is_sorted(starts));
}

TEST_CASE("a group frees each task as it ends") {
  Rig rig;
  const auto held = std::make_shared<int>(0);
  TaskGroup group;
  for (int count = 0; count < 1000; ++count) group.spawn(holdUntilDone(held));
  rig.settle();
  CHECK(*held == 1000);
  CHECK(held.use_count() == 1);
}

class NotingTimer final : public detail::Timer {
 public:
  NotingTimer(std::vector<int>& fired, int id) : fired_(fired), id_(id) {}

 private:
  void expired() override { fired_.push_back(id_); }
  std::vector<int>& fired_;
  int id_;
};

TEST_CASE("the timer wheel fires what a sorted list would, when it would") {
  const auto seed = GENERATE(range(0U, 20U));
  CAPTURE(seed);
  std::mt19937_64 random(seed);
  const auto anySpan = [&] {
    const auto bits = random() % 38;
    return std::chrono::microseconds(random() % (std::uint64_t{1} << bits));
  };
  std::vector<int> fired;
  std::deque<NotingTimer> timers;
  for (int id = 0; id < 50; ++id) timers.emplace_back(fired, id);
  detail::TimerWheel wheel;
  std::map<int, Duration> deadlines;
  Duration now = anySpan();
  for (int step = 0; step < 500; ++step) {
    const auto wanted = wheel.nextDeadline();
    now = wanted && random() % 4 != 0 ? *wanted : now + anySpan();
    for (auto changes = random() % 4; changes > 0; --changes) {
      const int id = static_cast<int>(random() % timers.size());
      if (random() % 4 == 0) {
        timers[id].cancelTimer();
        deadlines.erase(id);
      } else {
        const Duration delay = anySpan();
        wheel.start(timers[id], delay);
        deadlines[id] = now + delay;
      }
    }
    fired.clear();
    wheel.advance(now);
    Duration previous{};
    for (const int id : fired) {
      REQUIRE((previous <= deadlines.at(id) && deadlines.at(id) <= now));
      previous = deadlines.extract(id).mapped();
    }
    const auto next = wheel.nextDeadline();
    REQUIRE(next.has_value() == !deadlines.empty());
    REQUIRE(std::ranges::all_of(
        deadlines, [&](const auto& each) { return now < *next && *next <= each.second; }));
  }
}

TEST_CASE("timers that are put off keep their order, and fire once they are too late") {
  std::vector<int> fired;
  std::deque<NotingTimer> timers;
  detail::TimerWheel wheel;
  for (int id = 0; id < 100; ++id) wheel.start(timers.emplace_back(fired, id), (id + 1) * 100us);
  wheel.advance(0s);
  wheel.advance(10ms, 10);
  CHECK(fired.size() == 10);
  CHECK(wheel.needsAdvance());

  wheel.start(timers.emplace_back(fired, 100), 1us);
  wheel.advance(10ms, 10);
  CHECK(fired.size() == 20);
  wheel.advance(5ms + detail::TimerWheel::longestPostponement, 10);
  CHECK(fired.size() == 50);
  wheel.advance(1s, 10);
  CHECK(fired.size() == 101);
  CHECK(std::ranges::is_sorted(fired));
  CHECK_FALSE(wheel.needsAdvance());
}

TEST_CASE("timers that share a slot or a deadline are worked off in steps, and in order") {
  constexpr int count = 50'000;
  const Duration spacing = GENERATE(as<Duration>(), 0us, 1us);
  std::vector<int> fired;
  std::deque<NotingTimer> timers;
  detail::TimerWheel wheel;
  for (int id = 0; id < count; ++id) timers.emplace_back(fired, id);
  for (int step = 0; step < count; ++step) {
    const int id = spacing == 0us ? step : count - 1 - step;
    wheel.start(timers[id], 1h + id * spacing);
  }
  wheel.advance(0s);
  wheel.advance(2h, 10);
  CHECK(fired.empty());
  for (std::size_t before = 0; wheel.needsAdvance(); before = fired.size()) {
    wheel.advance(2h, 10);
    REQUIRE(fired.size() - before < count / 2);
  }
  CHECK(fired.size() == count);
  CHECK(std::ranges::is_sorted(fired));
}

TEST_CASE("a slow tick does not put off the timers that came due during it") {
  Rig rig;
  constexpr int count = 1000;
  std::vector<int> fired;
  std::deque<NotingTimer> timers;
  for (int id = 0; id < count; ++id) {
    rig.scheduler().startTimer(timers.emplace_back(fired, id), (id + 1) * 2us);
  }
  rig.scheduler().tick();
  std::this_thread::sleep_for(12ms);
  rig.scheduler().tick();
  CHECK(fired.size() == count);
}

TEST_CASE("a million timers can be pending, cancelled and fired") {
  std::vector<int> fired;
  std::deque<NotingTimer> timers;
  detail::TimerWheel wheel;
  for (int id = 0; id < million; ++id) wheel.start(timers.emplace_back(fired, id), id * 1ms);
  wheel.advance(0s);
  for (int id = 1; id < million; id += 2) timers[id].cancelTimer();
  for (Duration now = 0s; now <= million * 1ms; now += 10s) wheel.advance(now);
  CHECK(fired.size() == million / 2);
  CHECK(std::ranges::is_sorted(fired));
  CHECK_FALSE(wheel.nextDeadline());
}

}  // namespace
}  // namespace perdure::test
