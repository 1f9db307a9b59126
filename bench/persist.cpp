// Durable throughput: the four basic jobs, then each at ten times its size and with 4 KiB events.
#include <array>

#include "deliveries.hpp"

namespace perdure::bench {
namespace {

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
    Workload{"persist-many", "events/s", {1'000'000, 10'000}, persistMany, rocksDb},
    Workload{"persist-async", "events/s", {4'000'000, 10'000}, persistPipelined, lmdbBlocks},
    Workload{"persist-one", "events/s", {20'000, 1}, persistMany, sqlite, syncedWrite},
    Workload{"deliver", "messages/s", {1'000'000, 10'000}, deliverAll, rocksDb},
};

template <std::size_t Index>
void plainWorkload(Bench& bench) {
  workloads[Index].compare(bench, workloads[Index].scaled(bench));
}

void persistAsync(Bench& bench) {
  plainWorkload<1>(bench);
  Workload asked = workloads[1];
  asked.ours = persistAsked;
  asked.job.events /= 4;
  asked.compare(bench, asked.scaled(bench), "ask");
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
                                      persistAsync);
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
