// Lambdas and forgotten co_returns in actors, systems and simulations.
#include <future>
#include <memory>
#include <stdexcept>

#include "perdure/perdure.hpp"
#include "perdure/testkit/simulation.hpp"
#include "support/catch.hpp"

// NOLINTBEGIN(cppcoreguidelines-avoid-capturing-lambda-coroutines): they are what is tested
namespace perdure::test {
namespace {

using namespace std::chrono_literals;

struct Noted {
  int amount = 0;
  PERDURE_RECORD("noted", amount);
};
struct Notes {
  using Events = perdure::Events<Noted>;
  int sum = 0;
  void apply(const Noted& event) { sum += event.amount; }
};
struct NoteByCalledLambda {
  int amount = 0;
};
struct NoteByCallable {
  using Reply = int;
  int amount = 0;
};
struct NoteByBorrowingTask {};
struct NoteByReturnedTask {};
struct NoteIn {
  Duration delay;
};
struct SumOfNotes {
  using Reply = int;
};
struct ForgetResult {};
struct ForgetValue {
  using Reply = int;
};

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wreturn-type"
struct Notary
    : PersistentActor<Notes,
                      Messages<Noted, NoteByCalledLambda, NoteByCallable, NoteByBorrowingTask,
                               NoteByReturnedTask, NoteIn, SumOfNotes, ForgetResult, ForgetValue>> {
  Task<void> handle(Noted noted) { co_await persist(noted); }
  Task<void> handle(NoteByCalledLambda note) {
    background([this, note]() -> Task<Result<void>> {
      co_await sleep(10ms);
      co_await persist<Noted>(note.amount);
      co_return {};
    }());
    co_return;
  }
  Task<void> handle(NoteByCallable note, Responder<int> responder) {
    background([this, note, responder = std::move(responder)]() mutable -> Task<Result<void>> {
      co_await sleep(10ms);
      co_await persist<Noted>(note.amount);
      responder.reply(state().sum);
      co_return {};
    });
    co_return;
  }
  Task<void> handle(NoteByBorrowingTask) {
    background([this, amount = 0]() mutable -> Task<Result<void>> {
      co_await persist<Noted>(++amount);
      co_return {};
    }());
    co_return;
  }
  Task<void> handle(NoteByReturnedTask) {
    return [this, amount = 0]() mutable -> Task<void> { co_await persist<Noted>(++amount); }();
  }
  Task<void> handle(NoteIn note) {
    co_await persist(schedule<Noted>("note", now() + note.delay, 1));
  }
  Task<int> handle(SumOfNotes) { co_return state().sum; }
  Task<Result<void>> handle(ForgetResult) { co_await yield(); }
  Task<int> handle(ForgetValue) { co_await yield(); }
};

Task<Result<int>> forgetsToReturn() { co_await yield(); }
#pragma GCC diagnostic pop

struct NotaryOffice {
  static Task<Result<void>> open(System& system) {
    system.host<Notary>("notary");
    co_return {};
  }

  int sumOf(std::string_view id) { return must(simulation.blockOn(all[id].ask<SumOfNotes>())); }

  Simulation simulation{1};
  Entities<Notary> all = simulation.addNode("office", open).system().entities<Notary>("notary");
};

TEST_CASE_METHOD(NotaryOffice, "background keeps a callable after its handler has ended") {
  CHECK(simulation.blockOn(all["ada"].ask<NoteByCallable>(2)) == 2);
  CHECK(simulation.blockOn(all["ada"].ask<NoteByCallable>(5)) == 7);
}

TEST_CASE_METHOD(NotaryOffice, "a lambda that is called at once never stores what it has lost") {
  const Result<void> ada = simulation.blockOn(all["ada"].ask<NoteByCalledLambda>(5));
  const Result<void> bob = simulation.blockOn(all["bob"].ask<NoteByCalledLambda>(700));
  simulation.advance(1s);
#if defined(__clang__)  // which does not show a promise the closure, so there is no copy
  CHECK(failsWith(ada, ErrorCode::Unavailable, "taskOf(lambda)"));
  CHECK(failsWith(bob, ErrorCode::Unavailable, "taskOf(lambda)"));
  CHECK(sumOf("ada") == 0);
  CHECK(sumOf("bob") == 0);
#else
  CHECK(ada);
  CHECK(bob);
  CHECK(sumOf("ada") == 5);
  CHECK(sumOf("bob") == 700);
#endif
}

TEST_CASE_METHOD(NotaryOffice, "an actor refuses a task that borrows a lambda's captures") {
  CHECK(failsWith(simulation.blockOn(all["ada"].ask<NoteByBorrowingTask>()), ErrorCode::Unavailable,
                  "background was given the task of a lambda"));
  CHECK(failsWith(simulation.blockOn(all["ada"].ask<NoteByReturnedTask>()), ErrorCode::Unavailable,
                  "an actor was given the task of a lambda"));
  simulation.advance(1s);
  CHECK(sumOf("ada") == 0);
}

TEST_CASE_METHOD(NotaryOffice,
                 "a handler that forgets co_return fails by name, and rejects nothing") {
  CHECK(failsWith(simulation.blockOn(all["ada"].ask<ForgetResult>()), ErrorCode::Unavailable,
                  "without co_return"));
  CHECK(failsWith(simulation.blockOn(all["bob"].ask<ForgetValue>()), ErrorCode::Unavailable,
                  "without co_return"));
  CHECK_THROWS_AS(simulation.blockOn(forgetsToReturn()), std::logic_error);
}

TEST_CASE_METHOD(NotaryOffice, "a durable timer takes now() plus a Duration") {
  REQUIRE(simulation.blockOn(all["ada"].ask<NoteIn>(10s + 1ns)));
  simulation.advance(9s);
  CHECK(sumOf("ada") == 0);
  simulation.advance(2s);
  CHECK(sumOf("ada") == 1);
}

auto ownerOf(int number) {
  return [owned = std::make_unique<int>(number)]() mutable -> Task<Result<int>> {
    co_await sleep(1ms);
    co_return ++*owned;
  };
}

TEST_CASE("a simulation keeps the callables that it is given") {
  Simulation simulation(1);
  const auto pending = simulation.launch(ownerOf(1));
  CHECK(simulation.blockOn(ownerOf(2)) == 3);
  CHECK(simulation.wait(pending) == 2);
  CHECK(simulation.blockOn(ownerOf(3)()) == 4);
  CHECK_THROWS_AS(simulation.launch(ownerOf(4)()), std::logic_error);
}

TEST_CASE("a system keeps the callables that it is given") {
  std::promise<Result<int>> launched;
  const auto system = must(System::start({}));
  system->launch(ownerOf(1), [&](Result<int> result) { launched.set_value(std::move(result)); });
  CHECK(launched.get_future().get() == 2);
  CHECK(system->blockOn(ownerOf(2)) == 3);
  CHECK(system->blockOn(ownerOf(3)()) == 4);
  CHECK_THROWS_AS(system->launch(ownerOf(4)(), [](const Result<int>&) {}), std::logic_error);
  CHECK(failsWith(system->blockOn(forgetsToReturn()), ErrorCode::OutcomeUnknown,
                  "without co_return"));
}

TEST_CASE("an app may be a lambda with captures") {
  int steps = 0;
  CHECK(run({}, [&](System&) -> Task<Result<void>> {
    co_await yield();
    ++steps;
    co_return {};
  }));
  CHECK(run({}, [&, step = 1](System&) mutable -> Task<Result<void>> {
    co_await yield();
    steps += ++step;
    co_return {};
  }));
  CHECK(steps == 3);
}

}  // namespace
}  // namespace perdure::test
// NOLINTEND(cppcoreguidelines-avoid-capturing-lambda-coroutines)
