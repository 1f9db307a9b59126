// Plain actors: the cost of a message, and the gain from a second thread.
#include "recorder.hpp"

namespace perdure::bench {
namespace {

struct Ball {
  std::uint64_t number = 0;
};
struct Serve {
  using Reply = std::uint64_t;
};

/// Returns the ball to its partner. The one that serves gets the even numbers, and ends the game.
class Player : public Actor<Messages<Ball, Serve>> {
 public:
  explicit Player(std::uint64_t last) : last_(last) {}

  Task<Result<void>> onStart() override {
    partner_ = sibling(id() == "ping" ? "pong" : "ping");
    co_return {};
  }
  Task<void> handle(Serve, Responder<std::uint64_t> referee) {
    referee_.emplace(std::move(referee));
    must(partner_.tell<Ball>(1U));
    co_return;
  }
  Task<Result<void>> handle(Ball ball) {
    if (ball.number < last_ || !referee_) co_return partner_.tell<Ball>(ball.number + 1);
    referee_->reply(ball.number);
    referee_.reset();
    co_return {};
  }

 private:
  std::uint64_t last_;
  ActorRef<Messages<Ball, Serve>> partner_;
  std::optional<Responder<std::uint64_t>> referee_;
};

void pingPong(Bench& bench) {
  const std::size_t messages = 2 * bench.scaled(2'500'000);
  const auto ours = [&](const std::string&) {
    const auto system = must(System::start({}));
    const auto server = system->host<Player>("player", messages)["ping"].withTimeout(patience);
    const auto start = Clock::now();
    expect(must(system->blockOn(server.ask<Serve>())) == messages, "every message to be passed");
    return Sample{.value = ratePerSecond(messages, start)};
  };
  bench.compare({.unit = "messages/s", .ours = ours, .baselines = {cafPingPong(messages)}});
}

/// About 50 microseconds of arithmetic that no compiler can shorten.
std::uint64_t grind(std::uint64_t value) {
  for (int i = 0; i < 30'000; ++i) value = (value ^ (value >> 29)) * 0xbf58476d1ce4e5b9U + 1;
  return value;
}

struct Grind {
  using Reply = std::uint64_t;
  std::uint64_t seed = 0;
};

class Grinder : public Actor<Messages<Grind>> {
 public:
  Task<std::uint64_t> handle(Grind request) { co_return grind(request.seed); }
};

Task<Result<void>> grindAndCheck(ActorRef<Grinder> grinder, std::uint64_t seed,
                                 std::uint64_t expected) {
  PERDURE_TRY(const auto answer, co_await grinder.ask<Grind>(seed));
  if (answer != expected) co_return fail("a wrong answer");
  co_return {};
}

Sample grindOn(unsigned threads, std::size_t requests) {
  constexpr std::size_t actors = 256;
  std::vector<std::uint64_t> answers(actors);
  for (std::size_t i = 0; i < actors; ++i) answers[i] = grind(i);

  const auto system = must(System::start({.threads = threads}));
  const auto grinders = system->host<Grinder>("grinder");
  ClosedLoop loop(requests, 4 * actors, [&](std::size_t i) {
    const std::size_t actor = i % actors;
    return grindAndCheck(grinders[std::to_string(actor)], actor, answers[actor]);
  });
  return {.value = loop.run(*system).value};
}

void twoThreads(Bench& bench) {
  const std::size_t requests = bench.scaled(50'000);
  bench.compare(
      {.unit = "requests/s",
       .ours = [&](const std::string&) { return grindOn(2, requests); },
       .baselines = {{"one thread", [&](const std::string&) { return grindOn(1, requests); }}}});
}

const Benchmark pingPongBenchmark("ping-pong", "two plain actors on one thread", pingPong);
const Benchmark threadsBenchmark("threads", "CPU-bound actors on two threads", twoThreads);

}  // namespace
}  // namespace perdure::bench
