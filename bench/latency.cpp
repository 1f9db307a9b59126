// The work of persist-many, due at a fixed rate whether or not the answers keep up: below its peak,
// and above it.
#include <array>

#include "recorder.hpp"

namespace perdure::bench {
namespace {

using Seconds = std::chrono::duration<double>;

/// Spawns a task for each request, so nothing bounds the requests in flight. A request is timed
/// from when it was due, so a stall counts against all that it delays.
class OpenLoop {
 public:
  struct Load {
    double rate = 0;
    /// Answers count only between the end of the first and the end of the second.
    Seconds warmUp{};
    Seconds measured{};
  };

  OpenLoop(const Recorders& recorders, std::size_t actors, const Load& load)
      : recorders_(recorders),
        actors_(actors),
        load_(load),
        interval_(1 / load.rate),
        count_(static_cast<std::size_t>((load.warmUp + load.measured) / interval_)) {}

  void run() {
    start_ = Clock::now();
    must(recorders_.system().blockOn(spawnEach()));
    elapsed_ = Clock::now() - start_;
    expect(recorders_.totalCount(actors_) == answered_, "an event for each answer, and no other");
  }

  Percentiles latency() { return latencies_.percentiles().value_or(Percentiles()); }
  double goodput() const {
    return static_cast<double>(marks_[1].answered - marks_[0].answered) /
           Seconds(marks_[1].time - marks_[0].time).count();
  }
  double refusedShare() const {
    return 1 - static_cast<double>(answered_) / static_cast<double>(count_);
  }
  /// Over the whole run, until the last request has ended.
  double endedRate() const { return static_cast<double>(count_) / elapsed_.count(); }

 private:
  /// Reading the clock for each would slow the rest. It is the closed loop's share.
  static constexpr std::size_t timeEvery = 17;
  /// As a server does between two reads, it lets other tasks run after spawning this many.
  static constexpr std::size_t mostAtOnce = 512;
  struct Mark {
    Clock::time_point time;
    std::size_t answered = 0;
  };

  Clock::time_point dueTime(std::size_t i) const {
    return start_ + std::chrono::duration_cast<Clock::duration>(interval_ * i);
  }

  Task<Result<void>> spawnEach() {
    TaskGroup requests;
    for (std::size_t next = 0; next < count_;) {
      co_await sleep(dueTime(next) - Clock::now());
      const Seconds now = Clock::now() - start_;
      if (now < load_.warmUp || next == 0) marks_[0] = {Clock::now(), answered_};
      const std::size_t due =
          std::min({count_, next + mostAtOnce, static_cast<std::size_t>(now / interval_) + 1});
      for (; next < due; ++next) requests.spawn(offer(next));
    }
    marks_[1] = {Clock::now(), answered_};
    co_return co_await requests.join();
  }

  Task<Result<void>> offer(std::size_t i) {
    const auto answer = co_await recorders_.note(i % actors_);
    if (!answer && answer.error().code == ErrorCode::Unavailable) co_return {};
    if (!answer) co_return fail(answer.error());
    ++answered_;
    if (i % timeEvery == 0 && interval_ * i >= load_.warmUp) {
      latencies_.add(Clock::now() - dueTime(i));
    }
    co_return {};
  }

  const Recorders& recorders_;
  std::size_t actors_;
  Load load_;
  Seconds interval_;
  std::size_t count_;
  std::size_t answered_ = 0;
  Clock::time_point start_;
  Seconds elapsed_{};
  std::array<Mark, 2> marks_;
  Latencies latencies_;
};

Job peakJob(const Bench& bench) {
  return {.events = bench.scaled(1'000'000, 100), .width = bench.scaled(10'000)};
}

Sample peakOf(const Job& job, const std::string& directory) {
  return persistMany({.journal = directory + "/journal"}, job);
}

/// A machine's speed drifts, so each run sets its rate by a peak that it has just measured.
template <class Report>
Measure offering(const Job& job, double shareOfPeak, OpenLoop::Load load, Report report) {
  return [=](const std::string& directory) mutable {
    const auto peak = [&](const std::string& inner) { return peakOf(job, inner); };
    load.rate = shareOfPeak * runForked(peak, directory).value;
    const Recorders recorders({.journal = directory + "/journal"});
    expect(recorders.totalCount(job.width) == 0, "an empty journal");
    OpenLoop loop(recorders, job.width, load);
    loop.run();
    return Sample{.value = report(loop),
                  .latency = loop.latency(),
                  .details = {{"requests/s due", load.rate},
                              {"requests/s ended", loop.endedRate()},
                              {"% refused", 100 * loop.refusedShare()}}};
  };
}

Seconds scaled(const Bench& bench, std::size_t milliseconds) {
  return std::chrono::milliseconds(bench.scaled(milliseconds, 10));
}

void latencyAt(Bench& bench, int percent, std::string variant) {
  const Job job = peakJob(bench);
  const auto atPeak = [&](const std::string& directory) {
    Sample sample = peakOf(job, directory);
    sample.value = sample.latency.value_or(Percentiles()).p99;
    return sample;
  };
  bench.compare({.variant = std::move(variant),
                 .unit = "us at p99",
                 .lowerIsBetter = true,
                 .ours = offering(job, percent / 100.0, {.measured = scaled(bench, 2000)},
                                  [](OpenLoop& loop) { return loop.latency().p99; }),
                 .baselines = {{"the peak", atPeak}}});
}

void latency(Bench& bench) {
  for (const int percent : {50, 80}) latencyAt(bench, percent, std::to_string(percent));
}

void overload(Bench& bench) {
  const Job job = peakJob(bench);
  const OpenLoop::Load load{.warmUp = scaled(bench, 3000), .measured = scaled(bench, 2000)};
  bench.compare(
      {.unit = "events/s",
       .ours = offering(job, 2, load, [](const OpenLoop& loop) { return loop.goodput(); }),
       .baselines = {
           {"the peak", [&](const std::string& directory) { return peakOf(job, directory); }}}});
}

const Benchmark latencyBenchmark("latency", "persist-many at 50 and 80% of its peak", latency);
const Benchmark overloadBenchmark("overload", "what is answered of twice that peak", overload);

}  // namespace
}  // namespace perdure::bench
