// The runtime without actors: sockets and timers.
#include <array>
#include <perdure/perdure.hpp>
#include <span>

#include "harness/bench.hpp"
#include "peers/asio.hpp"

namespace perdure::bench {
namespace {

using EchoMessage = std::array<char, EchoJob::messageSize>;

Sample onOneScheduler(Task<Result<double>> rate) {
  return {.value = must(must(System::start({}))->blockOn(std::move(rate)))};
}

Task<Result<void>> serveEchoes(Socket socket) {
  EchoMessage buffer{};
  while (true) {
    PERDURE_TRY(const std::size_t size, co_await socket.read(buffer));
    if (size == 0) co_return {};
    PERDURE_CHECK(co_await socket.write(std::string_view(buffer.data(), size)));
  }
}

Task<Result<void>> requestEchoes(Socket socket, std::size_t trips) {
  EchoMessage sent{};
  EchoMessage received{};
  for (std::size_t trip = 0; trip < trips; ++trip) {
    sent.fill(static_cast<char>(trip));
    PERDURE_CHECK(co_await socket.write(std::string_view(sent.data(), sent.size())));
    for (std::span<char> missing = received; !missing.empty();) {
      PERDURE_TRY(const std::size_t size, co_await socket.read(missing));
      if (size == 0) co_return fail("the server closed a connection");
      missing = missing.subspan(size);
    }
    if (received != sent) co_return fail("a message came back changed");
  }
  co_return {};
}

Task<Result<double>> echoRate(EchoJob job) {
  PERDURE_TRY(auto listener, co_await listen("127.0.0.1:0"));
  std::vector<Task<Result<void>>> ends;
  for (std::size_t connection = 0; connection < job.connections; ++connection) {
    PERDURE_TRY(auto client, co_await connect(listener.address()));
    PERDURE_TRY(auto server, co_await listener.accept());
    ends.push_back(serveEchoes(std::move(server)));
    ends.push_back(requestEchoes(std::move(client), job.tripsEach));
  }
  const auto start = Clock::now();
  TaskGroup group;
  for (auto& end : ends) group.spawn(std::move(end));
  PERDURE_CHECK(co_await group.join());
  co_return ratePerSecond(job.connections * job.tripsEach, start);
}

void echo(Bench& bench) {
  for (const std::size_t connections : {100, 1}) {
    const EchoJob job{connections, bench.scaled(200'000 / connections)};
    bench.compare({.variant = connections == 1 ? "one" : "",
                   .unit = "round trips/s",
                   .ours = [&](const std::string&) { return onOneScheduler(echoRate(job)); },
                   .baselines = {asioEcho(job)}});
  }
}

struct TimerCounts {
  std::size_t set = 0;
  std::size_t fired = 0;
};

Task<Result<void>> sleepOnce(Duration delay, TimerCounts& counts) {
  ++counts.set;
  co_await sleep(delay);
  ++counts.fired;
  co_return {};
}

Task<Result<void>> trySleepOnce(Duration delay, TimerCounts& counts) {
  ++counts.set;
  PERDURE_CHECK(co_await trySleep(delay));
  ++counts.fired;
  co_return {};
}

Task<Result<double>> timerRate(TimerJob job) {
  TimerCounts counts;
  const auto start = Clock::now();
  TaskGroup group;
  for (std::size_t index = 0; index < job.timers; ++index) {
    group.spawn((job.throws ? sleepOnce : trySleepOnce)(job.delay(index), counts));
  }
  if (job.cancelled) {
    while (counts.set < job.timers) co_await yield();
    group.cancel();
  }
  PERDURE_CHECK(co_await group.join());
  if (counts.fired != (job.cancelled ? 0 : job.timers)) co_return fail("a timer ended wrongly");
  co_return ratePerSecond(job.timers, start);
}

void timers(Bench& bench) {
  const std::size_t count = bench.scaled(1'000'000);
  const std::array<std::pair<std::string, TimerJob>, 3> rows{{
      {"", {.timers = count, .throws = true}},
      {"cancelled", {.timers = count, .cancelled = true}},
      {"thrown", {.timers = count / 4 + 1, .cancelled = true, .throws = true}},
  }};
  for (const auto& row : rows) {
    const TimerJob job = row.second;
    bench.compare({.variant = row.first,
                   .unit = "timers/s",
                   .ours = [&](const std::string&) { return onOneScheduler(timerRate(job)); },
                   .baselines = {asioTimers(job)}});
  }
}

const Benchmark echoBenchmark("echo", "64-byte TCP round trips on 100 connections, and on one",
                              echo, Benchmark::When::OnlyIfNamed);
const Benchmark timersBenchmark("timers", "a million sleeping tasks, woken or cancelled", timers);

}  // namespace
}  // namespace perdure::bench
