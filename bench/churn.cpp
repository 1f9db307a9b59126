// Steady writes and deletes: does the file level off, and what does reclaiming cost the writers?
#include "recorder.hpp"

namespace perdure::bench {
namespace {

/// Each time it has written `keep` events it takes a snapshot, and deletes all but the last `keep`.
/// The actors do so at different moments, so that blocks die a little at a time.
class Roller : public PersistentActor<Tally, Messages<Note, GetCount>> {
 public:
  Roller(std::size_t keep, bool deletes) : keep_(keep), deletes_(deletes) {}
  PersistenceOptions options() const override { return {.snapshotEvery = 0}; }

  Task<Result<std::uint64_t>> handle(Note note) {
    Noted event{std::move(note.bytes)};
    event.stamp(state().count + 1);
    co_await persist(event);
    const std::uint64_t count = state().count;
    if (count > keep_ && (count + phase_) % keep_ == 0) {
      PERDURE_CHECK(co_await saveSnapshot());
      if (deletes_) PERDURE_CHECK(co_await deleteEvents(count - keep_));
    }
    co_return count;
  }
  Task<std::uint64_t> handle(GetCount) { co_return state().count; }
  Task<Result<void>> onStart() override {
    phase_ = random() % keep_;
    co_return {};
  }

 private:
  std::size_t keep_;
  bool deletes_;
  std::uint64_t phase_ = 0;
};

Sample roll(const std::string& directory, std::size_t keep, bool deletes) {
  constexpr std::size_t actors = 1000;
  const std::size_t perHalf = 5 * keep;
  const std::string journal = directory + "/journal";
  const std::string payload = Noted::ofSize(Job().eventSize).bytes;
  const auto mebibytes = [](std::size_t bytes) { return static_cast<double>(bytes) / (1 << 20); };

  Sample sample;
  for (std::size_t half = 1; half <= 2; ++half) {
    const auto system = must(System::start({.journal = journal}));
    const auto rollers = system->host<Roller>("roller", keep, deletes);
    const auto roller = [&](std::size_t i) { return rollers[std::to_string(i % actors)]; };
    const auto expectCounts = [&](std::size_t count) {
      for (std::size_t i = 0; i < actors; ++i) {
        expect(must(system->blockOn(roller(i).ask<GetCount>())) == count, "no event to be lost");
      }
    };
    expectCounts((half - 1) * perHalf);
    // The second half is the steady state, and gives the figures.
    const Sample load = ClosedLoop(actors * perHalf, actors, [&](std::size_t i) {
                          return roller(i).ask<Note>(payload);
                        }).run(*system);
    expectCounts(half * perHalf);
    sample.details.emplace_back(half == 1 ? "MiB of file halfway" : "MiB of file at the end",
                                mebibytes(bytesOnDisk(journal)));
    if (half == 1) continue;
    sample.latency = load.latency;
    sample.value = load.latency.value_or(Percentiles()).p99;
    // An actor holds between one and two times `keep` events.
    const std::size_t live = actors * (deletes ? 3 * keep / 2 : 2 * perHalf) * Job().eventSize;
    sample.details.emplace_back("MiB of live events", mebibytes(live));
    sample.details.emplace_back("events/s", load.value);
  }
  return sample;
}

void churn(Bench& bench) {
  const std::size_t keep = bench.scaled(400, 2);
  bench.compare({.unit = "us at p99",
                 .lowerIsBetter = true,
                 .ours = [&](const std::string& directory) { return roll(directory, keep, true); },
                 .baselines = {{"nothing deleted", [&](const std::string& directory) {
                                  return roll(directory, keep, false);
                                }}}});
}

const Benchmark churnBenchmark("churn", "steady writes and deletes: file size and latency", churn,
                               Benchmark::When::OnlyIfNamed);

}  // namespace
}  // namespace perdure::bench
