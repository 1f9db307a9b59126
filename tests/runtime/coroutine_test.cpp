// Mistakes in coroutines that compile: a forgotten co_return, and a lambda that dies too early.
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "runtime/rig.hpp"

#pragma GCC diagnostic ignored "-Wreturn-type"

// NOLINTBEGIN(cppcoreguidelines-avoid-capturing-lambda-coroutines): they are what is tested
namespace perdure::test {
namespace {

template <class T>
Task<T> forgetful() {
  co_await yield();
}

template <class T>
Task<void> awaitAndDrop(Task<T> task) {
  (void)co_await task;
}

Task<Result<void>> inGroup(Task<Result<void>> task) {
  TaskGroup group;
  group.spawn(std::move(task));
  co_return co_await group.join();
}

template <class T>
std::vector<Task<T>> only(Task<T> task) {
  std::vector<Task<T>> tasks;
  tasks.push_back(std::move(task));
  return tasks;
}

template <class T>
std::string mistakeIn(Rig& rig, Task<T> task) {
  try {
    (void)rig.run(std::move(task));
  } catch (const std::logic_error& error) {
    return error.what();
  }
  return "none";
}

bool has(const std::string& text, std::string_view words) {
  return text.find(words) != std::string::npos;
}

TEST_CASE("a coroutine that ends without co_return throws, wherever its value is taken") {
  Rig rig;
  const std::vector<std::string> mistakes{
      mistakeIn(rig, awaitAndDrop(forgetful<int>())),
      mistakeIn(rig, awaitAndDrop(forgetful<std::string>())),
      mistakeIn(rig, awaitAndDrop(forgetful<Result<void>>())),
      mistakeIn(rig, inGroup(forgetful<Result<void>>())),
      mistakeIn(rig, timeout(forEver, forgetful<Result<int>>())),
      mistakeIn(rig, timeout(forEver, forgetful<int>())),
      mistakeIn(rig, whenAll(only(forgetful<int>()))),
      mistakeIn(rig, whenAny(forgetful<int>(), sleep(forEver))),
      mistakeIn(rig, taskOf(forgetful<int>))};
  for (const std::string& mistake : mistakes) {
    CAPTURE(mistake);
    CHECK(has(mistake, "without co_return"));
    CHECK(has(mistake, "forgetful"));
    CHECK(has(mistake, "coroutine_test.cpp:"));
  }
}

/// A capture whose copies can be counted, and which the test can ask about without touching it.
using Witness = std::shared_ptr<const std::string>;

Witness witness() { return std::make_shared<const std::string>(100, 'w'); }

#if !defined(__clang__)  // which does not show a promise the closure
Task<std::string> fromTemporary(const Witness& captured, std::string suffix, int& calls) {
  return [captured](std::string tail, std::unique_ptr<char> last, const int times,
                    int& counted) -> Task<std::string> {
    co_await yield();
    counted += times;
    co_return *captured + tail + *last;
  }(std::move(suffix), std::make_unique<char>('!'), 1, calls);
}

TEST_CASE("the task of a lambda keeps the captures, for just as long as it exists") {
  Rig rig;
  const Witness captured = witness();
  const std::string suffix(100, 's');
  int calls = 0;
  {
    Task<std::string> task = fromTemporary(captured, suffix, calls);
    REQUIRE(captured.use_count() == 2);
    SECTION("run") {
      CHECK(rig.run(std::move(task)) == *captured + suffix + "!");
      CHECK(calls == 1);
    }
    SECTION("destroyed before it starts") { CHECK(calls == 0); }
  }
  CHECK(captured.use_count() == 1);
}
#endif

TEST_CASE("a named lambda can be called many times, and a mutable one keeps its own state") {
  Rig rig;
  int total = 0;
  const auto add = [&total](int amount) -> Task<Result<void>> {
    total += amount;
    co_return {};
  };
  CHECK(rig.run(add(1)));
  CHECK(rig.run(timeout(forEver, add(2))));
  CHECK(total == 3);

  auto count = [next = 0]() mutable -> Task<int> { co_return ++next; };
  CHECK(rig.run(count()) == 1);
  CHECK(rig.run(timeout(forEver, count())) == 2);
  CHECK(rig.run(taskOf(std::ref(count))) == 3);

  const auto owner = [owned = std::make_unique<int>(7)]() -> Task<int> { co_return *owned; };
  CHECK(rig.run(owner()) == 7);
  const auto generic = [&total](auto more) -> Task<int> { co_return total + more; };
  CHECK(rig.run(generic(1)) == 4);
}

template <class F>
Task<int> twice(const F& step) {
  const int first = co_await step();
  co_return first + co_await step();
}

struct CountingFunctor {
  Task<const CountingFunctor*> operator()() const { co_return this; }
  int state = 0;
};

TEST_CASE("a coroutine that only looks like a lambda is left alone") {
  Rig rig;
  int base = 21;
  const auto step = [&base]() -> Task<int> { co_return base; };
  CHECK(rig.run(whenAll(only(twice(step)))) == std::vector{42});
  const auto captureless = [](int number) -> Task<int> { co_return number; };
  CHECK(rig.run(whenAll(only(captureless(1)))) == std::vector{1});
  const CountingFunctor functor;
  CHECK(rig.run(functor()) == &functor);
}

TEST_CASE("a task that borrows a lambda's captures is refused where it would outlive them") {
  Rig rig;
  const auto borrowing = [] {
    return [owned = std::make_unique<int>()]() -> Task<Result<void>> {
      ++*owned;
      co_return {};
    }();
  };
  CHECK(has(mistakeIn(rig, inGroup(borrowing())), "TaskGroup::spawn was given the task of a"));
  CHECK(has(mistakeIn(rig, inGroup(timeout(forEver, borrowing()))), "taskOf(lambda)"));
  CHECK(has(mistakeIn(rig, whenAll(only(borrowing()))), "whenAll was given the task of a"));
}

Task<Result<void>> spawnCallables(std::vector<int>& seen) {
  TaskGroup group;
  for (int number = 0; number < 3; ++number) {
    group.spawn([&seen, owned = std::make_unique<int>(number)]() mutable -> Task<Result<void>> {
      co_await yield();
      seen.push_back(++*owned);
      co_return {};
    });
  }
  co_return co_await group.join();
}

TEST_CASE("a group keeps each callable until its task has ended") {
  Rig rig;
  std::vector<int> seen;
  CHECK(rig.run(spawnCallables(seen)));
  CHECK(seen == std::vector{1, 2, 3});
}

TEST_CASE("timeout keeps its callable, and makes no further copy of it") {
  Rig rig;
  const Witness captured = witness();
  auto holders = [held = captured]() -> Task<long> { co_return held.use_count(); };
  CHECK(rig.run(timeout(forEver, holders)) == 3);
  CHECK(rig.run(timeout(forEver, moved(holders))) == 2);
  CHECK(captured.use_count() == 1);
  CHECK(codeOf(rig.run(timeout(1ms, [] { return sleep(forEver); }))) == ErrorCode::TimedOut);
}

struct Job {
  int id;
  Witness name;
};

Task<Result<void>> sendJobs(Channel<Job> channel, Witness name) {
  Job job{1, name};
  PERDURE_CHECK(co_await channel.send(job));
  co_return co_await channel.send(moved(job));
}

Task<int> offloadOwner() {
  auto work = [owned = std::make_unique<int>(7)] { return *owned; };
  co_return co_await offload(moved(work));
}

TEST_CASE("a named argument is copied or moved, and destroyed once") {
  Rig rig;
  const Witness name = witness();
  {
    const Channel<Job> channel(2);
    CHECK(rig.run(sendJobs(channel, name)));
    CHECK(name.use_count() == 3);
  }
  CHECK(name.use_count() == 1);
  CHECK(rig.run(offloadOwner()) == 7);
}

TEST_CASE("valueOrThrow gives the value of any Result, or throws its error") {
  CHECK(*valueOrThrow(Result<std::unique_ptr<int>>(std::make_unique<int>(7))) == 7);
  CHECK_NOTHROW(valueOrThrow(Result<void>()));
  CHECK_THROWS_WITH(valueOrThrow(Result<void>(fail(ErrorCode::Full, "no room"))), "full: no room");
  CHECK_THROWS_AS(valueOrThrow(Result<int>(fail("no"))), tl::bad_expected_access<Error>);
}

}  // namespace
}  // namespace perdure::test
// NOLINTEND(cppcoreguidelines-avoid-capturing-lambda-coroutines)
