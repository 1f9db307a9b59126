// What a benchmark is written with:
//
//     void echo(Bench& bench) {
//       const std::size_t count = bench.scaled(1'000'000);
//       bench.compare({.unit = "messages/s",
//                      .ours = [&](const std::string& directory) { return ours(count); },
//                      .baselines = {{"Asio", [&](const std::string&) { return asio(count); }}}});
//     }
//     const Benchmark echoBenchmark("echo", "TCP round trips", echo);
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "perdure/core/result.hpp"

namespace perdure::bench {

using Clock = std::chrono::steady_clock;

inline double secondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

inline double ratePerSecond(std::size_t count, Clock::time_point start) {
  return static_cast<double>(count) / secondsSince(start);
}

/// A benchmark checks its own result: work that was not done must not count.
inline void expect(bool condition, std::string_view what) {
  if (!condition) throw std::runtime_error("expected " + std::string(what));
}

template <class T>
T must(Result<T> result) {
  if (!result) throw std::runtime_error(toString(result.error()));
  if constexpr (!std::is_void_v<T>) return std::move(*result);
}

/// In microseconds.
struct Percentiles {
  double p50 = 0;
  double p99 = 0;
  double p999 = 0;
};

/// Keeps every duration, in four bytes each. For one thread.
class Latencies {
 public:
  void reserve(std::size_t count) { micros_.reserve(count); }
  void add(Clock::duration latency) {
    micros_.push_back(std::chrono::duration<float, std::micro>(latency).count());
  }
  /// Nothing if there were none.
  std::optional<Percentiles> percentiles();

 private:
  std::vector<float> micros_;
};

/// What one run measured.
struct Sample {
  double value = 0;
  std::optional<Percentiles> latency{};
  /// Further figures, named with their unit; the same names in every run.
  std::vector<std::pair<std::string, double>> details{};
};

/// Does one run, given an empty directory on the disk being measured, and throws if it fails.
/// It runs in a forked process, so that no run inherits the heap or the threads of another: it can
/// read what it captures, but hands back nothing except the Sample.
using Measure = std::function<Sample(const std::string& directory)>;

/// Thrown when Ctrl-C has ended a run, so that its files are removed on the way out.
struct Interrupted {};

/// Gives `measure` a process, and a directory below `parent`. Call it with no other thread running.
Sample runForked(const Measure& measure, const std::string& parent);

struct Baseline {
  std::string name;
  /// Empty if the peer was not found when this program was built.
  Measure measure{};
  /// The Debian package to install in that case.
  std::string package{};
};

struct Comparison {
  /// Set apart several comparisons of one benchmark, which are reported as "name/variant".
  std::string variant{};
  std::string unit;
  bool lowerIsBetter = false;
  Measure ours;
  /// The first gives the ratio; the others are printed as well. There may be none.
  std::vector<Baseline> baselines{};
};

/// The medians of one contender's runs.
struct Score {
  std::string name;
  /// Nothing for a missing peer.
  std::optional<Sample> median{};
  std::vector<double> runs{};
  std::string package{};
};

struct Outcome {
  std::string name;
  std::string unit;
  bool lowerIsBetter = false;
  Score ours;
  std::vector<Score> baselines{};

  /// Above 1 where Perdure does better.
  std::optional<double> ratioTo(const Score& baseline) const;
  std::optional<double> ratio() const;
};

class Bench {
 public:
  struct Settings {
    std::string directory;
    unsigned runs = 3;
    double scale = 1;
    /// No baseline runs.
    bool alone = false;
  };

  Bench(std::string name, Settings settings, std::function<void(const Outcome&)> report)
      : name_(std::move(name)), settings_(std::move(settings)), report_(std::move(report)) {}

  /// The size of a job under --scale.
  std::size_t scaled(std::size_t full, std::size_t least = 1) const {
    return std::max(least, static_cast<std::size_t>(static_cast<double>(full) * settings_.scale));
  }

  /// For what all runs share. It is removed when the benchmark ends.
  const std::string& directory() const { return settings_.directory; }

  /// Runs the contenders in turn, --runs times over, and reports their medians. Call it with no
  /// other thread running.
  Outcome compare(const Comparison& comparison);

  /// For a benchmark that cannot run at all without these Debian packages.
  void reportMissing(std::string packages) {
    report_(
        {.name = name_, .unit = {}, .ours = {.name = "Perdure", .package = std::move(packages)}});
  }

  /// One run that is not reported, to prepare or to calibrate.
  Sample runOnce(const Measure& measure) const { return runForked(measure, directory()); }

 private:
  std::string name_;
  Settings settings_;
  std::function<void(const Outcome&)> report_;
};

/// Define one at namespace scope to add a benchmark.
struct Benchmark {
  enum class When { Always, OnlyIfNamed };

  Benchmark(std::string_view itsName, std::string_view itsSummary, void (*itsRun)(Bench&),
            When itsWhen = When::Always) noexcept;
  static std::vector<const Benchmark*>& all();

  std::string_view name;
  std::string_view summary;
  void (*run)(Bench&);
  When when;
};

/// Resident bytes of this process that no file backs, which leaves out LMDB's map.
std::size_t anonymousMemory();

/// The size of all files below `directory`.
std::size_t bytesOnDisk(const std::string& directory);

}  // namespace perdure::bench
