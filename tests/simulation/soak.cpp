// Runs the workloads with seeds that nobody has tried.
#include <fmt/format.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <random>

#include "perdure/core/detail/probe.hpp"
#include "simulation/workload.hpp"

namespace {

using Clock = std::chrono::steady_clock;

// Made ready before each trial, since a signal handler can do no more than write it.
std::array<char, 512> replayAdvice{};
std::size_t replayAdviceSize = 0;

void printReplayAdvice() {
  [[maybe_unused]] const auto written = write(STDERR_FILENO, replayAdvice.data(), replayAdviceSize);
}

void adviseAndDie(int signal) {
  printReplayAdvice();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

struct Plan {
  std::vector<std::string> workloads;
  double minutes = 1;
  std::uint64_t seeds = 0;
  std::uint64_t first = std::random_device()() * std::uint64_t{1000};
  std::uint64_t failures = 1;
};

void reportProbes() {
  const auto counts = perdure::detail::Probe::counts();
  std::size_t reached = 0;
  for (const auto& [name, hits] : counts) {
    if (hits == 0) fmt::print("never reached: {}\n", name);
    reached += hits != 0 ? 1 : 0;
  }
  fmt::print("{} of {} probes reached\n", reached, counts.size());
}

int soak(const Plan& plan, const char* program) {
  const Clock::time_point began = Clock::now();
  const auto minutes = [&] {
    return std::chrono::duration<double, std::ratio<60>>(Clock::now() - began).count();
  };
  const auto finished = [&](std::uint64_t done) {
    return plan.seeds != 0 ? done == plan.seeds : minutes() >= plan.minutes;
  };
  const bool terminal = isatty(STDOUT_FILENO) != 0;
  std::uint64_t done = 0;
  std::uint64_t failed = 0;
  for (; !finished(done) && failed < plan.failures; ++done) {
    const std::uint64_t seed = plan.first + done;
    const std::string& workload = plan.workloads[seed % plan.workloads.size()];
    replayAdviceSize =
        fmt::format_to_n(replayAdvice.data(), replayAdvice.size(),
                         "to replay: PERDURE_SEED={} {:.400} {}\n", seed, program, workload)
            .size;
    if (const auto hash = perdure::simulated::runTrial(workload, seed); !hash) {
      fmt::print(stderr, "{}\n", hash.error().message);
      printReplayAdvice();
      ++failed;
    }
    if (terminal && done % 100 == 0) {
      fmt::print("{} seeds\r", done);
      std::fflush(stdout);
    }
  }
  replayAdviceSize = 0;
  reportProbes();
  fmt::print("{} seeds from {} in {:.1f} s: {} failed\n", done, plan.first, minutes() * 60, failed);
  return failed == 0 ? 0 : 1;
}

}  // namespace

// So that the seed is printed after ASan's report too.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" const char* __asan_default_options() { return "abort_on_error=1"; }

int main(int argc, char** argv) try {
  Plan plan;
  for (const auto& [name, make] : perdure::simulated::workloads()) plan.workloads.push_back(name);

  CLI::App app("Runs simulated workloads under random faults. PERDURE_SEED=n replays one seed.");
  app.add_option("workloads", plan.workloads, "Those that take turns; all of them by default")
      ->check(CLI::IsMember(plan.workloads));
  auto* minutes = app.add_option("--minutes", plan.minutes, "For how long to run")
                      ->check(CLI::PositiveNumber)
                      ->capture_default_str();
  app.add_option("--seeds", plan.seeds, "How many seeds to run")
      ->check(CLI::PositiveNumber)
      ->excludes(minutes);
  auto* first = app.add_option("--first", plan.first, "The first seed; a random one by default")
                    ->envname("PERDURE_SEED");
  app.add_option("--failures", plan.failures, "After how many failures to stop")
      ->check(CLI::PositiveNumber)
      ->capture_default_str();
  CLI11_PARSE(app, argc, argv);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread
  if (*first && std::getenv("PERDURE_SEED") != nullptr) plan.seeds = 1;

  for (const int signal : {SIGABRT, SIGINT, SIGSEGV, SIGTERM}) {
    struct sigaction present{};
    sigaction(signal, nullptr, &present);
    if (present.sa_handler == SIG_DFL) std::signal(signal, adviseAndDie);  // not a sanitizer's
  }
  return soak(plan, argv[0]);
} catch (const std::exception& exception) {
  std::fprintf(stderr, "soak: %s\n", exception.what());
  printReplayAdvice();
  return 1;
}
