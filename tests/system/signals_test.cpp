// What `run` reports after a signal.
#include <csignal>

#include "perdure/perdure.hpp"
#include "support/catch.hpp"

namespace perdure::test {
namespace {

using namespace std::chrono_literals;

struct Step {};
struct Stepper : Actor<Messages<Step>> {
  Task<void> handle(Step) { co_return; }
};

Task<Result<void>> endlessJob(System& system, int signal, bool passesErrorsOn) {
  const auto stepper = system.spawn<Stepper>("stepper");
  std::raise(signal);
  while (true) {
    const Result<void> stepped = co_await stepper.ask<Step>();
    if (!stepped && passesErrorsOn) co_return stepped;
    if (!stepped) co_return {};
  }
}

TEST_CASE("a job that a signal cuts short fails, even if it takes the shutdown for its end") {
  const int signal = GENERATE(SIGINT, SIGTERM);
  const bool passesErrorsOn = GENERATE(true, false);
  const auto job = [=](System& system) { return endlessJob(system, signal, passesErrorsOn); };
  CHECK(failsWith(run({.shutdownGrace = 200ms}, job), ErrorCode::Stopped,
                  signal == SIGINT ? "SIGINT stopped" : "SIGTERM stopped"));
}

Task<Result<void>> stopsWith(System& system, Duration tidying, Result<void> outcome) {
  Task<void> stopping = system.stopRequested();
  std::raise(SIGTERM);
  co_await stopping;
  co_await sleep(tidying);
  co_return outcome;
}

TEST_CASE("a server that waits for the signal decides what run reports") {
  CHECK(run({}, [](System& system) { return stopsWith(system, 1ms, {}); }));
  const auto givesUp = [](System& system) {
    return stopsWith(system, 1ms, fail(ErrorCode::Stopped, "half done"));
  };
  CHECK(failsWith(run({}, givesUp), ErrorCode::Stopped, "half done"));
}

TEST_CASE("a server that does not return within the grace fails") {
  const auto slow = [](System& system) { return stopsWith(system, 1000h, {}); };
  CHECK(failsWith(run({.shutdownGrace = 20ms}, slow), ErrorCode::TimedOut, "had not finished"));
}

Task<Result<void>> signalledWhileStarting(System& system) {
  std::raise(SIGTERM);
  co_await system.stopRequested();
  co_return {};
}

TEST_CASE("a server that gets the signal just before it waits for it succeeds") {
  for (int attempt = 0; attempt < 20; ++attempt) CHECK(run({}, signalledWhileStarting));
}

Task<Result<void>> stopsItself(System& system) {
  system.requestStop();
  co_await sleep(1000h);
  co_return {};
}

TEST_CASE("a program that asks for its own stop succeeds") { CHECK(run({}, stopsItself)); }

}  // namespace
}  // namespace perdure::test
