#include "harness/bench.hpp"

#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <system_error>

namespace perdure::bench {
namespace {

template <class T, class Figure>
double medianOf(const std::vector<T>& items, Figure figure) {
  std::vector<double> values(items.size());
  std::ranges::transform(items, values.begin(), figure);
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

Score scoreOf(const Baseline& contender, const std::vector<Sample>& samples) {
  Score score{.name = contender.name, .package = contender.package};
  if (samples.empty()) return score;
  for (const Sample& sample : samples) score.runs.push_back(sample.value);

  Sample median = samples.front();
  median.value = medianOf(samples, [](const Sample& sample) { return sample.value; });
  if (median.latency) {
    for (auto member : {&Percentiles::p50, &Percentiles::p99, &Percentiles::p999}) {
      (*median.latency).*member = medianOf(
          samples, [&](const Sample& run) { return run.latency.value_or(Percentiles()).*member; });
    }
  }
  for (std::size_t i = 0; i < median.details.size(); ++i) {
    median.details[i].second =
        medianOf(samples, [&](const Sample& sample) { return sample.details.at(i).second; });
  }
  score.median = std::move(median);
  return score;
}

nlohmann::json attempt(const Measure& measure, const std::string& directory) {
  try {
    const Sample sample = measure(directory);
    expect(std::isfinite(sample.value), "a finite figure");
    nlohmann::json answer{{"value", sample.value}, {"details", sample.details}};
    if (const auto& latency = sample.latency) {
      answer["latency"] = {latency->p50, latency->p99, latency->p999};
    }
    return answer;
  } catch (const std::exception& error) {
    return {{"error", error.what()}};
  } catch (const Interrupted&) {
    (void)std::raise(SIGINT);
    return {{"error", "interrupted"}};
  }
}

Sample sampleFrom(const nlohmann::json& answer) {
  if (answer.contains("error")) throw std::runtime_error(answer["error"].get<std::string>());
  Sample sample{.value = answer["value"]};
  answer["details"].get_to(sample.details);
  if (const auto latency = answer.find("latency"); latency != answer.end()) {
    sample.latency = Percentiles{(*latency)[0], (*latency)[1], (*latency)[2]};
  }
  return sample;
}

}  // namespace

std::optional<Percentiles> Latencies::percentiles() {
  if (micros_.empty()) return std::nullopt;
  const auto at = [&](std::size_t permille) {
    const auto nth = micros_.begin() + std::ssize(micros_) * std::ptrdiff_t(permille) / 1000;
    std::ranges::nth_element(micros_, nth);
    return static_cast<double>(*nth);
  };
  return Percentiles{at(500), at(990), at(999)};
}

std::optional<double> Outcome::ratioTo(const Score& baseline) const {
  if (!ours.median || !baseline.median) return std::nullopt;
  const double ratio = lowerIsBetter ? baseline.median->value / ours.median->value
                                     : ours.median->value / baseline.median->value;
  return std::isfinite(ratio) ? std::optional(ratio) : std::nullopt;
}

std::optional<double> Outcome::ratio() const {
  return baselines.empty() ? std::nullopt : ratioTo(baselines.front());
}

Sample runForked(const Measure& measure, const std::string& parent) {
  const std::string directory = parent + "/run";
  const std::string answerFile = parent + "/answer";
  std::filesystem::create_directory(directory);

  (void)std::fflush(nullptr);
  const pid_t child = ::fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "fork");
  if (child == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    std::ofstream file(answerFile, std::ios::binary);
    nlohmann::json::to_cbor(attempt(measure, directory), file);
    file.close();
    ::_exit(file ? 0 : 1);
  }
  int status = 0;
  const auto onInterrupt = std::signal(SIGINT, SIG_IGN);
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  (void)std::signal(SIGINT, onInterrupt);
  std::filesystem::remove_all(directory);
  if (WIFSIGNALED(status) && WTERMSIG(status) == SIGINT) throw Interrupted();
  if (WIFSIGNALED(status)) {
    throw std::runtime_error(fmt::format("a run was ended by signal {}", WTERMSIG(status)));
  }
  if (status != 0) throw std::runtime_error("a run could not write " + answerFile);
  return sampleFrom(nlohmann::json::from_cbor(std::ifstream(answerFile, std::ios::binary)));
}

Outcome Bench::compare(const Comparison& comparison) {
  const std::string name = comparison.variant.empty() ? name_ : name_ + "/" + comparison.variant;
  std::vector<Baseline> contenders{{"Perdure", comparison.ours}};
  if (!settings_.alone) std::ranges::copy(comparison.baselines, std::back_inserter(contenders));

  const bool terminal = ::isatty(STDERR_FILENO) != 0;
  std::vector<std::vector<Sample>> samples(contenders.size());
  for (unsigned run = 1; run <= settings_.runs; ++run) {
    for (std::size_t i = 0; i < contenders.size(); ++i) {
      if (!contenders[i].measure) continue;
      if (terminal) {
        fmt::print(stderr, "{}: {}, run {} of {}\r", name, contenders[i].name, run, settings_.runs);
      }
      samples[i].push_back(runOnce(contenders[i].measure));
      if (terminal) fmt::print(stderr, "\033[K");
    }
  }

  Outcome outcome{.name = name,
                  .unit = comparison.unit,
                  .lowerIsBetter = comparison.lowerIsBetter,
                  .ours = scoreOf(contenders[0], samples[0])};
  for (std::size_t i = 1; i < contenders.size(); ++i) {
    outcome.baselines.push_back(scoreOf(contenders[i], samples[i]));
  }
  report_(outcome);
  return outcome;
}

Benchmark::Benchmark(std::string_view itsName, std::string_view itsSummary, void (*itsRun)(Bench&),
                     When itsWhen) noexcept
    : name(itsName), summary(itsSummary), run(itsRun), when(itsWhen) {
  all().push_back(this);
}

std::vector<const Benchmark*>& Benchmark::all() {
  static std::vector<const Benchmark*> benchmarks;
  return benchmarks;
}

std::size_t anonymousMemory() {
  std::ifstream status("/proc/self/status");
  std::size_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "RssAnon:" && status >> kibibytes) return kibibytes << 10;
  }
  throw std::runtime_error("/proc/self/status does not give RssAnon");
}

std::size_t bytesOnDisk(const std::string& directory) {
  std::size_t bytes = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(directory)) {
    if (entry.is_regular_file()) bytes += entry.file_size();
  }
  return bytes;
}

}  // namespace perdure::bench
