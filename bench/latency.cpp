// The work of persist-many, due at a fixed rate whether or not the answers keep up.
#include <fmt/format.h>

#include "recorder.hpp"

namespace perdure::bench {
namespace {

enum class Senders {
  /// One for each actor, with a timetable of its own. One that is behind sends when it can.
  Clients,
  /// One for each request, so nothing bounds the requests in flight.
  Spawned,
};

/// A request is timed from when it was due, so a stall counts against all that it delays.
class OpenLoop {
 public:
  OpenLoop(std::vector<ActorRef<Recorder>> actors, double rate, std::size_t count)
      : actors_(std::move(actors)), interval_(1 / rate), count_(count) {
    latencies_.reserve(count);
  }

  Sample run(System& system, Senders senders) {
    start_ = Clock::now();
    must(system.blockOn(senders == Senders::Clients ? runClients() : spawnEach()));
    const double rate = ratePerSecond(count_, start_);
    const Percentiles latency = latencies_.percentiles().value_or(Percentiles());
    return {
        .value = latency.p99,
        .latency = latency,
        .details = {{"requests/s offered", 1 / interval_.count()}, {"requests/s answered", rate}}};
  }

 private:
  Clock::time_point dueTime(std::size_t i) const {
    return start_ + std::chrono::duration_cast<Clock::duration>(interval_ * i);
  }

  Task<Result<void>> runClients() {
    TaskGroup clients;
    for (std::size_t i = 0; i < actors_.size(); ++i) clients.spawn(client(i));
    co_return co_await clients.join();
  }

  Task<Result<void>> client(std::size_t actor) {
    auto now = Clock::now();
    for (std::size_t i = actor; i < count_; i += actors_.size()) {
      const auto due = dueTime(i);
      if (now < due) co_await sleep(due - now);
      PERDURE_CHECK(co_await actors_[actor].ask<Note>());
      now = Clock::now();
      latencies_.add(now - due);
    }
    co_return {};
  }

  Task<Result<void>> spawnEach() {
    TaskGroup requests;
    for (std::size_t next = 0; next < count_;) {
      co_await sleep(dueTime(next) - Clock::now());
      for (const auto now = Clock::now(); next < count_ && dueTime(next) <= now; ++next) {
        requests.spawn(offer(next));
      }
    }
    co_return co_await requests.join();
  }

  Task<Result<void>> offer(std::size_t i) {
    PERDURE_CHECK(co_await actors_[i % actors_.size()].ask<Note>());
    latencies_.add(Clock::now() - dueTime(i));
    co_return {};
  }

  std::vector<ActorRef<Recorder>> actors_;
  std::chrono::duration<double> interval_;
  std::size_t count_;
  Clock::time_point start_;
  Latencies latencies_;
};

void latency(Bench& bench) {
  const Job job{.events = bench.scaled(1'000'000, 100), .width = bench.scaled(10'000)};
  const Outcome closed = bench.compare(
      {.variant = "peak", .unit = "requests/s", .ours = [&](const std::string& directory) {
         return persistMany({.journal = directory + "/journal"}, job);
       }});
  const double peak = closed.ours.median.value_or(Sample()).value;

  const auto offer = [&](std::size_t percent, Senders senders) {
    // Every load runs for four times as long as the peak took.
    const std::size_t count = 4 * job.events * percent / 100;
    const double rate = peak * static_cast<double>(percent) / 100;
    const auto ours = [&](const std::string& directory) {
      const Recorders recorders({.journal = directory + "/journal"});
      expect(recorders.totalCount(job.width) == 0, "an empty journal");
      OpenLoop loop(recorders.first(job.width), rate, count);
      Sample sample = loop.run(recorders.system(), senders);
      expect(recorders.totalCount(job.width) == count, "every event to be applied");
      return sample;
    };
    bench.compare({.variant = fmt::format("{}%/{}", percent,
                                          senders == Senders::Spawned ? "spawned" : "clients"),
                   .unit = "us at p99",
                   .lowerIsBetter = true,
                   .ours = ours});
  };
  for (const Senders senders : {Senders::Clients, Senders::Spawned}) {
    for (const std::size_t percent : {10U, 50U, 80U}) offer(percent, senders);
  }
}

const Benchmark latencyBenchmark("latency", "persist-many at 10, 50 and 80% of its peak", latency,
                                 Benchmark::When::OnlyIfNamed);

}  // namespace
}  // namespace perdure::bench
