// Recovery from a journal that is in the page cache.
#include "perdure/core/detail/codec.hpp"
#include "recorder.hpp"

namespace perdure::bench {
namespace {

Sample recoverAll(const Options& options, std::size_t actors, std::size_t events) {
  const Recorders recorders(options, {.snapshots = false});
  const auto start = Clock::now();
  expect(recorders.totalCount(actors) == events, "every event to be recovered");
  return {.value = ratePerSecond(events, start)};
}

/// Decodes into one object throughout, which is faster than the public `decode`.
Sample applyFromMemory(std::size_t actors, std::size_t events) {
  const std::size_t size = Job().eventSize;
  Noted event = Noted::ofSize(size);
  std::string encoded;
  encoded.reserve(events * size);
  for (std::size_t i = 0; i < events; ++i) {
    event.stamp(i / actors + 1);
    encoded += encode(event);
  }

  std::vector<Tally> states(actors);
  const auto start = Clock::now();
  std::size_t actor = 0;
  for (std::string_view rest = encoded; !rest.empty(); rest.remove_prefix(size)) {
    must(detail::decodeInto(rest.substr(0, size), event));
    states[actor].apply(event);
    if (++actor == actors) actor = 0;
  }
  const double rate = ratePerSecond(events, start);

  std::size_t applied = 0;
  for (const Tally& state : states) applied += state.count;
  expect(applied == events, "every event to be applied");
  return {.value = rate};
}

Replayed replayedOn(std::size_t actors) {
  const Noted sample = Noted::ofSize(Job().eventSize);
  return {.event =
              [event = sample](std::uint64_t number) mutable {
                event.stamp(number);
                return encode(event);
              },
          .apply =
              [event = sample, states = std::vector<Tally>(actors)](
                  std::size_t actor, std::string_view bytes) mutable {
                must(detail::decodeInto(bytes, event));
                states[actor].apply(event);
                return states[actor].count != 0;
              }};
}

void replay(Bench& bench) {
  const Job job{
      .events = bench.scaled(1'000'000, 100), .width = bench.scaled(10'000, 2), .snapshots = false};
  for (const bool interleaved : {false, true}) {
    const std::size_t actors = interleaved ? job.width : 1;
    const Options options{.journal = bench.directory() + "/journal" + std::to_string(actors)};
    bench.runOnce([&](const std::string&) {
      return interleaved ? persistMany(options, job) : persistPipelined(options, job);
    });
    std::vector<Baseline> baselines;
    if (interleaved) baselines.push_back(rocksDbIterator(bench, job, replayedOn(actors)));
    baselines.push_back({"decoding from memory",
                         [&](const std::string&) { return applyFromMemory(actors, job.events); }});
    bench.compare(
        {.variant = interleaved ? "interleaved" : "",
         .unit = "events/s",
         .ours = [&](const std::string&) { return recoverAll(options, actors, job.events); },
         .baselines = baselines});
  }
}

const Benchmark replayBenchmark("replay", "recover 1M events of one actor, then of 10,000", replay);

}  // namespace
}  // namespace perdure::bench
