// Durable throughput: the four basic jobs, then each at ten times its size and with 4 KiB events.
#include <array>

#include "recorder.hpp"

namespace perdure::bench {
namespace {

struct Produce {
  std::size_t count = 0;
};
struct NoState {
  using Events = perdure::Events<>;
};

/// Stores each message that it is delivered as an event.
class Consumer : public PersistentActor<Tally, Messages<Noted, GetCount>> {
 public:
  PersistenceOptions options() const override { return {.snapshotEvery = 0}; }
  Task<void> handle(Noted message) { co_await persistAsync(message); }
  Task<std::uint64_t> handle(GetCount) { co_return state().count; }
};

/// Stores each delivery in a write of its own, and answers once all are settled.
class Producer : public PersistentActor<NoState, Messages<Produce>> {
 public:
  Producer(ActorRef<Consumer> consumer, Job job) : consumer_(std::move(consumer)), job_(job) {}

  Task<void> handle(Produce request) {
    Noted message = Noted::ofSize(job_.eventSize);
    for (std::size_t number = 1; number <= request.count; ++number) {
      message.stamp(number);
      persistAsync(deliver(consumer_, message));
      // A message spends one commit on its way in, one at the consumer, and one being settled.
      if (number % 256 == 0) co_await unconfirmedAtMost(3 * job_.width);
    }
    co_await unconfirmedAtMost(0);
    co_await flush();
  }

 private:
  ActorRef<Consumer> consumer_;
  Job job_;
};

Sample deliverAll(const Options& options, const Job& job) {
  Sample sample;
  {
    const auto system = must(System::start(options));
    const auto producer =
        system->spawn<Producer>("producer", system->spawn<Consumer>("consumer"), job);
    must(system->blockOn(producer.ask<Produce>(0U)));
    const auto start = Clock::now();
    must(system->blockOn(producer.withTimeout(patience).ask<Produce>(job.events)));
    sample.value = ratePerSecond(job.events, start);
  }
  const auto system = must(System::start(options));
  const auto consumer = system->spawn<Consumer>("consumer").withTimeout(patience);
  expect(must(system->blockOn(consumer.ask<GetCount>())) == job.events,
         "each message to be stored once and in order");
  return sample;
}

using MakeBaseline = Baseline (*)(const Job&, const std::string& event);

struct Workload {
  std::string_view name;
  std::string_view unit;
  Job job;
  Sample (*ours)(const Options&, const Job&);
  MakeBaseline baseline;
  MakeBaseline secondBaseline = nullptr;

  Job scaled(const Bench& bench) const {
    return {.events = bench.scaled(job.events),
            .width = std::min(job.width, bench.scaled(job.events / 10))};
  }

  Measure measure(const Job& sized) const {
    return [run = ours, sized](const std::string& directory) {
      return run({.journal = directory + "/journal"}, sized);
    };
  }

  void compare(Bench& bench, const Job& sized, std::string_view variant = {}) const {
    const std::string event = encode(Noted::ofSize(sized.eventSize));
    std::vector<Baseline> baselines{baseline(sized, event)};
    if (secondBaseline != nullptr) baselines.push_back(secondBaseline(sized, event));
    bench.compare({.variant = std::string(variant),
                   .unit = std::string(unit),
                   .ours = measure(sized),
                   .baselines = baselines});
  }
};

constexpr std::array workloads{
    Workload{"persist-many", "events/s", {2'000'000, 10'000}, persistMany, rocksDb},
    Workload{"persist-async", "events/s", {4'000'000, 10'000}, persistPipelined, lmdbBlocks},
    Workload{"persist-one", "events/s", {3000, 1}, persistMany, lmdbBlocks, sqlite},
    Workload{"deliver", "messages/s", {2'000'000, 10'000}, deliverAll, rocksDb},
};

template <std::size_t Index>
void plainWorkload(Bench& bench) {
  workloads[Index].compare(bench, workloads[Index].scaled(bench));
}

void tenfold(Bench& bench) {
  for (const Workload& workload : workloads) {
    const Job usual = workload.scaled(bench);
    bench.compare({.variant = std::string(workload.name),
                   .unit = std::string(workload.unit),
                   .ours = workload.measure({.events = 10 * usual.events, .width = usual.width}),
                   .baselines = {{"a tenth of the job", workload.measure(usual)}}});
  }
}

void largeEvents(Bench& bench) {
  for (const Workload& workload : workloads) {
    Job job = workload.scaled(bench);
    job.eventSize = 4096;
    if (job.width > 1) job.events = std::max(job.width, job.events / 10);
    workload.compare(bench, job, workload.name);
  }
}

const Benchmark persistManyBenchmark(workloads[0].name, "10,000 actors, one persist each in flight",
                                     plainWorkload<0>);
const Benchmark persistAsyncBenchmark(workloads[1].name, "one actor, 10,000 persistAsync in flight",
                                      plainWorkload<1>);
const Benchmark persistOneBenchmark(workloads[2].name, "one actor, one persist at a time",
                                    plainWorkload<2>);
const Benchmark deliverBenchmark(workloads[3].name, "exactly once between two persistent actors",
                                 plainWorkload<3>);
const Benchmark tenfoldBenchmark("tenfold", "those four at ten times their size", tenfold,
                                 Benchmark::When::OnlyIfNamed);
const Benchmark largeEventsBenchmark("large-events", "those four with 4 KiB events", largeEvents,
                                     Benchmark::When::OnlyIfNamed);

}  // namespace
}  // namespace perdure::bench
