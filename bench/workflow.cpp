// Workflows: three steps against the same by hand, long histories, and runs that sleep.
#include <thread>

#include "perdure/workflow/workflow.hpp"
#include "recorder.hpp"

namespace perdure::bench {
namespace {

using namespace std::chrono_literals;

struct Tally {
  using Reply = std::int64_t;
  std::int64_t steps = 0;
  /// Between the steps.
  Duration pause{};
  PERDURE_RECORD("bench.tally", steps, pause);
};

Task<Result<std::int64_t>> addOne(std::string key, std::int64_t sum) {
  if (key.empty()) co_return fail("a step needs its key");
  co_return sum + 1;
}

struct Tallying : Workflow<Tally> {
  Flow<Result<std::int64_t>> run(Tally tally) {
    std::int64_t sum = 0;
    while (sum < tally.steps) {
      PERDURE_TRY(sum, co_await step("add", [&](Attempt attempt) {
                    return addOne(std::move(attempt.key), sum);
                  }));
      if (tally.pause != Duration()) co_await sleepFor(tally.pause);
    }
    co_return sum;
  }
};

struct Added {
  std::int64_t sum = 0;
  PERDURE_RECORD("bench.added", sum);
};
struct TallyTimer {
  PERDURE_RECORD("bench.tallyTimer");
};
struct TallyState {
  using Events = perdure::Events<Tally, Added>;
  std::optional<std::int64_t> steps;
  std::int64_t sum = 0;
  void apply(const Tally& event) { steps = event.steps; }
  void apply(const Added& event) { sum = event.sum; }
};

/// One ask and one write for the start, and one write for each step. A durable timer takes it up
/// after a crash. If it is `managed`, it is also listed by its state and purged after a week.
class TallyingByHand : public PersistentActor<TallyState, Messages<Tally, TallyTimer>> {
 public:
  explicit TallyingByHand(bool managed) : managed_(managed) {}

  Task<Result<std::int64_t>> handle(Tally tally) {
    if (!state().steps) {
      Batch records;
      records.add(schedule<TallyTimer>("next", now() + 10s));
      if (managed_) records.add(indexAs("tallies", "running"));
      co_await persist(event<Tally>(tally), records);
    }
    PERDURE_CHECK(co_await finish());
    co_return state().sum;
  }

  Task<Result<void>> handle(TallyTimer) {
    if (state().sum != state().steps) co_return co_await finish(true);
    co_await persist(purge());
    co_return {};
  }

 private:
  Task<Result<void>> finish(bool forTimer = false) {
    while (state().sum != state().steps) {
      std::string key = std::string(id()) + "/add/" + std::to_string(state().sum);
      PERDURE_TRY(const std::int64_t sum, co_await addOne(std::move(key), state().sum));
      Batch records;
      if (sum != state().steps) {
        if (forTimer) records.add(keepPending());
      } else if (managed_) {
        records.add(schedule<TallyTimer>("next", now() + std::chrono::days(7)));
        records.add(indexAs("tallies", "completed"));
      } else {
        records.add(unschedule("next"));
      }
      co_await persist(event<Added>(sum), records);
    }
    co_return {};
  }

  bool managed_;
};

Task<Result<void>> expectSum(Task<Result<std::int64_t>> task, std::int64_t steps) {
  PERDURE_TRY(const std::int64_t sum, co_await task);
  if (sum != steps) co_return fail("a run has lost a step");
  co_return {};
}

Task<Result<std::int64_t>> startAndAwait(Run<Tallying> run, Tally tally) {
  PERDURE_CHECK(co_await run.start(tally));
  co_return co_await run.result();
}

std::unique_ptr<System> systemIn(const std::string& directory) {
  return must(System::start({.journal = directory + "/journal"}));
}

Sample runWorkflows(const std::string& directory, std::size_t runs, std::size_t inFlight,
                    Tally tally) {
  const auto system = systemIn(directory);
  const auto kind = hostWorkflow<Tallying>(*system, "tally");
  return ClosedLoop(runs, inFlight,
                    [&](std::size_t i) {
                      return expectSum(startAndAwait(kind[std::to_string(i)], tally), tally.steps);
                    })
      .run(*system);
}

void threeSteps(Bench& bench, std::string variant, std::size_t runs, std::size_t inFlight) {
  static constexpr Tally tally{.steps = 3};
  const auto byHand = [=](bool managed) {
    return [=](const std::string& directory) {
      const auto system = systemIn(directory);
      const auto kind = system->host<TallyingByHand>("tally", managed);
      return ClosedLoop(runs, inFlight,
                        [&](std::size_t i) {
                          return expectSum(kind[std::to_string(i)].ask(tally), tally.steps);
                        })
          .run(*system);
    };
  };
  bench.compare({.variant = std::move(variant),
                 .unit = "runs/s",
                 .ours =
                     [=](const std::string& directory) {
                       return runWorkflows(directory, runs, inFlight, tally);
                     },
                 .baselines = {{"a PersistentActor by hand", byHand(false)},
                               {"the same with an index and retention", byHand(true)}}});
}

void shortRuns(Bench& bench) {
  threeSteps(bench, {}, bench.scaled(200'000, 100), 256);
  threeSteps(bench, "one", bench.scaled(3000, 10), 1);
}

/// Both sides make the same number of steps, with 16 runs in flight.
void longHistories(Bench& bench) {
  constexpr std::size_t inFlight = 16;
  const auto longest = static_cast<std::int64_t>(bench.scaled(1000, 2)) * 10;
  for (const Duration pause : {Duration(), Duration(1ms)}) {
    const auto measure = [=](std::int64_t steps) {
      return [=](const std::string& directory) {
        const auto runs = inFlight * static_cast<std::size_t>(longest / steps);
        const Sample sample = runWorkflows(directory, runs, inFlight, {steps, pause});
        return Sample{.value = sample.value * static_cast<double>(steps)};
      };
    };
    bench.compare({.variant = pause != Duration() ? "waiting" : "",
                   .unit = "steps/s",
                   .ours = measure(longest),
                   .baselines = {{"runs of a tenth the length", measure(longest / 10)}}});
  }
}

double mebibytes(std::size_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

Sample putToSleep(const std::string& directory, std::size_t runs) {
  const auto system = systemIn(directory);
  const auto kind = hostWorkflow<Tallying>(*system, "tally");
  const Sample starts = ClosedLoop(runs, 256, [&](std::size_t i) {
                          return kind[std::to_string(i)].start<Tally>(1, std::chrono::days(30));
                        }).run(*system);
  // Until the journal is idle too, it holds the windows of its commit log.
  std::this_thread::sleep_for(1s);
  expect(system->metrics().loadedActors == 0, "every run to be unloaded");
  return {.value = mebibytes(anonymousMemory()), .details = {{"runs started/s", starts.value}}};
}

void sleepingRuns(Bench& bench) {
  const std::size_t runs = bench.scaled(1'000'000, 100);
  const auto ours = [=](const std::string& directory) {
    Sample sample =
        runForked([&](const std::string&) { return putToSleep(directory, runs); }, directory);
    const auto system = systemIn(directory);
    const auto kind = hostWorkflow<Tallying>(*system, "tally");
    std::this_thread::sleep_for(1s);
    expect(system->metrics().recoveries == 0, "a restart to load no run");
    sample.details.emplace_back("MiB after a restart", mebibytes(anonymousMemory()));
    std::size_t waiting = 0;
    for (std::string last;;) {
      const auto page = must(system->blockOn(kind.list(RunState::Waiting, last)));
      if (page.empty()) break;
      waiting += page.size();
      last = page.back().id;
    }
    expect(waiting == runs, "every run to be waiting");
    return sample;
  };
  bench.compare({.unit = "MiB outside the map", .lowerIsBetter = true, .ours = ours});
}

const Benchmark workflowBenchmark("workflow", "runs of three steps, 256 in flight and one",
                                  shortRuns);
const Benchmark longWorkflowBenchmark("workflow-long", "runs of 10,000 steps, against 1,000",
                                      longHistories, Benchmark::When::OnlyIfNamed);
const Benchmark sleepingWorkflowBenchmark("workflow-sleeping", "the memory of 1M runs that sleep",
                                          sleepingRuns, Benchmark::When::OnlyIfNamed);

}  // namespace
}  // namespace perdure::bench
