// Many entities: what an idle one costs, and what changes when most are not loaded.
#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <random>
#include <thread>

#include "recorder.hpp"

namespace perdure::bench {
namespace {

/// Gives each of the first `count` recorders an event.
Sample populate(const Recorders& recorders, std::size_t count, std::size_t inFlight) {
  return ClosedLoop(count, inFlight, [&](std::size_t i) { return recorders.note(i); })
      .run(recorders.system());
}

Options keepingLoaded(std::string journal, std::size_t entities) {
  return {.journal = std::move(journal),
          .limits = {.unloadAfter = Duration::max(), .loadedEntities = entities}};
}

void idleMemory(Bench& bench) {
  const std::size_t count = bench.scaled(1'000'000, 1000);
  const auto ours = [&](const std::string& directory) {
    const Recorders recorders(keepingLoaded(directory + "/journal", 2 * count));
    const std::size_t before = anonymousMemory();
    populate(recorders, count, 1000);
    // Until the journal is idle too, it holds the windows of its commit log.
    std::this_thread::sleep_for(std::chrono::seconds(1));
    const double bytes = static_cast<double>(anonymousMemory()) - static_cast<double>(before);
    expect(recorders.system().metrics().loadedActors == count, "every actor to stay loaded");
    expect(recorders.totalCount(count) == count, "each actor to hold its event");
    return Sample{.value = bytes / static_cast<double>(count)};
  };
  bench.compare({.unit = "bytes/actor",
                 .lowerIsBetter = true,
                 .ours = ours,
                 .baselines = {cafIdleActors(count)}});
}

/// Works only while no process has the files mapped.
void dropFromPageCache(const std::string& directory) {
  for (const auto& entry : std::filesystem::directory_iterator(directory)) {
    const int file = ::open(entry.path().c_str(), O_RDONLY | O_CLOEXEC);
    const bool dropped = file >= 0 && ::posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED) == 0;
    if (file >= 0) ::close(file);
    expect(dropped, "the journal to leave the page cache");
  }
}

/// Never destroyed: the process ends with no shutdown, which leaves the journal as a kill would.
const Recorders& openUntilKilled(const Options& options) {
  static const auto* const recorders = new Recorders(options);
  return *recorders;
}

std::size_t inFlightFor(const Options& options) {
  return std::min<std::size_t>(10'000, options.limits.loadedEntities / 2);
}

/// Most of these writes first load their actor.
Sample writeAtRandom(const Options& options, std::size_t entities, std::size_t writes) {
  const Recorders& recorders = openUntilKilled(options);
  std::mt19937_64 random(entities + writes);
  return ClosedLoop(writes, inFlightFor(options),
                    [&](std::size_t) { return recorders.note(random() % entities); })
      .run(recorders.system());
}

Sample writeAtScale(const Options& options, std::size_t entities, std::size_t writes) {
  const double created = populate(openUntilKilled(options), entities, inFlightFor(options)).value;
  Sample sample = writeAtRandom(options, entities, writes);
  sample.details = {
      {"entities created/s", created},
      {"MiB resident outside the map", static_cast<double>(anonymousMemory()) / (1 << 20)}};
  return sample;
}

Task<Result<void>> expectHistory(ActorRef<Recorder> recorder) {
  PERDURE_TRY(const auto count, co_await recorder.ask<GetCount>());
  if (count == 0) co_return fail("an entity lost its events");
  co_return {};
}

/// The time depends on how far a checkpoint had come, so it is the mean of kills at several points.
double meanOpening(const Options& options, std::size_t entities, const std::string& directory) {
  constexpr std::size_t kills = 5;
  double total = 0;
  for (std::size_t kill = 0; kill < kills; ++kill) {
    const auto reopenAndWrite = [&](const std::string&) {
      const auto start = Clock::now();
      expect(openUntilKilled(options).totalCount(1) > 0, "the first entity to recover");
      const Sample opening{.value = 1000 * secondsSince(start)};
      writeAtRandom(options, entities, (2 + kill) * options.limits.loadedEntities / 2);
      return opening;
    };
    total += runForked(reopenAndWrite, directory).value;
  }
  return total / kills;
}

Measure atScale(const Bench& bench, std::size_t fullCount) {
  const std::size_t entities = bench.scaled(fullCount, 100);
  const std::size_t loaded = bench.scaled(100'000, 10);
  return [=](const std::string& directory) {
    const Options options = keepingLoaded(directory + "/journal", loaded);
    Sample sample = runForked(
        [&](const std::string&) { return writeAtScale(options, entities, 5 * loaded); }, directory);

    sample.details.emplace_back("ms to open after a kill",
                                meanOpening(options, entities, directory));
    dropFromPageCache(options.journal);
    const Recorders cold(options);
    std::mt19937_64 random(loaded);
    const Sample recovery = ClosedLoop(std::min<std::size_t>(loaded, 1000), 1, [&](std::size_t) {
                              return expectHistory(cold[random() % entities]);
                            }).run(cold.system());
    const Percentiles latency = recovery.latency.value_or(Percentiles());
    sample.details.emplace_back("us for a cold recovery at p50", latency.p50);
    sample.details.emplace_back("us for a cold recovery at p99", latency.p99);
    return sample;
  };
}

void millionEntities(Bench& bench) {
  bench.compare({.unit = "events/s", .ours = atScale(bench, 1'000'000)});
}

void tenMillionEntities(Bench& bench) {
  bench.compare({.unit = "events/s",
                 .ours = atScale(bench, 10'000'000),
                 .baselines = {{"a tenth as many", atScale(bench, 1'000'000)}}});
}

const Benchmark idleMemoryBenchmark("idle-memory", "resident bytes of each of 1M idle actors",
                                    idleMemory);
const Benchmark entitiesBenchmark("entities", "1M entities, 100,000 loaded, written at random",
                                  millionEntities, Benchmark::When::OnlyIfNamed);
const Benchmark scaleBenchmark("scale", "the same with 10M, against 1M", tenMillionEntities,
                               Benchmark::When::OnlyIfNamed);

}  // namespace
}  // namespace perdure::bench
