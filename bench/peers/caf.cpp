#include "peers/peers.hpp"

#ifdef PERDURE_BENCH_CAF
#include <caf/all.hpp>
#endif

namespace perdure::bench {

#ifdef PERDURE_BENCH_CAF
namespace {

struct OneThread : caf::actor_system_config {
  OneThread() { set("scheduler.max-threads", 1); }
};

/// Returns the ball, and tells `referee` if it was the last.
caf::behavior cafPlayer(caf::event_based_actor* self, std::uint64_t last, caf::actor referee) {
  return {[=](std::uint64_t number) {
            if (number == last) {
              self->send(referee, number);
            } else {
              self->send(caf::actor_cast<caf::actor>(self->current_sender()), number + 1);
            }
          },
          [=](const caf::actor& partner) { self->send(partner, std::uint64_t{1}); }};
}

Sample playInCaf(std::uint64_t messages) {
  OneThread config;
  caf::actor_system system(config);
  caf::scoped_actor referee(system);
  const auto ping = system.spawn(cafPlayer, messages, caf::actor_cast<caf::actor>(referee));
  const auto pong = system.spawn(cafPlayer, messages, caf::actor_cast<caf::actor>(referee));

  const auto start = Clock::now();
  std::uint64_t played = 0;
  referee->send(ping, pong);
  referee->receive([&](std::uint64_t number) { played = number; });
  const double rate = ratePerSecond(messages, start);
  for (const auto& player : {ping, pong}) referee->send_exit(player, caf::exit_reason::kill);
  expect(played == messages, "CAF to pass every message");
  return {.value = rate};
}

caf::behavior cafCounter(caf::stateful_actor<std::uint64_t>* self) {
  return {[=](std::uint64_t amount) { return self->state += amount; }};
}

Sample idleInCaf(std::size_t count) {
  OneThread config;
  caf::actor_system system(config);
  caf::scoped_actor client(system);
  // The handles are left out of the figure, because Perdure's entities need none.
  std::vector<caf::actor> actors(count);
  const std::size_t before = anonymousMemory();

  constexpr std::size_t inFlight = 1000;
  std::uint64_t answers = 0;
  for (std::size_t first = 0; first < count; first += inFlight) {
    const std::size_t end = std::min(count, first + inFlight);
    for (std::size_t i = first; i < end; ++i) {
      actors[i] = system.spawn(cafCounter);
      client->send(actors[i], std::uint64_t{1});
    }
    for (std::size_t i = first; i < end; ++i) {
      client->receive([&](std::uint64_t total) { answers += total; });
    }
  }
  const double bytes = static_cast<double>(anonymousMemory()) - static_cast<double>(before);
  actors.clear();
  expect(answers == count, "every CAF actor to answer");
  return {.value = bytes / static_cast<double>(count)};
}

}  // namespace
#endif

Baseline cafPingPong([[maybe_unused]] std::size_t messages) {
  Baseline baseline{.name = "CAF", .package = "libcaf-dev"};
#ifdef PERDURE_BENCH_CAF
  baseline.measure = [=](const std::string&) { return playInCaf(messages); };
#endif
  return baseline;
}

Baseline cafIdleActors([[maybe_unused]] std::size_t actors) {
  Baseline baseline{.name = "CAF", .package = "libcaf-dev"};
#ifdef PERDURE_BENCH_CAF
  baseline.measure = [=](const std::string&) { return idleInCaf(actors); };
#endif
  return baseline;
}

}  // namespace perdure::bench
