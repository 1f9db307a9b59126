#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "harness/bench.hpp"
#include "harness/report.hpp"

namespace perdure::bench {
namespace {

struct Arguments {
  std::vector<std::string> names;
  std::string json;
  std::string chart;
  Bench::Settings settings{.directory = "."};
};

/// A fresh directory inside the user's, so that nothing of theirs is ever removed.
class Scratch {
 public:
  explicit Scratch(const std::string& parent)
      : path_(std::filesystem::absolute(parent) / "perdure-bench-XXXXXX") {
    if (::mkdtemp(path_.data()) == nullptr) {
      throw std::system_error(errno, std::generic_category(), "cannot write in " + parent);
    }
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

/// Opened before the benchmarks run, so that a bad path costs no time.
class OutputFile {
 public:
  explicit OutputFile(std::string path) : path_(std::move(path)) {
    if (!path_.empty()) file_.open(path_);
    write("");
  }
  void write(std::string_view text) {
    if (!path_.empty() && !(file_ << text << std::flush)) {
      throw std::system_error(errno, std::generic_category(), "cannot write " + path_);
    }
  }

 private:
  std::string path_;
  std::ofstream file_;
};

std::vector<const Benchmark*> chosen(const std::vector<std::string>& names) {
  std::vector<const Benchmark*> benchmarks = Benchmark::all();
  std::erase_if(benchmarks, [&](const Benchmark* benchmark) {
    return names.empty() ? benchmark->when == Benchmark::When::OnlyIfNamed
                         : std::ranges::find(names, benchmark->name) == names.end();
  });
  return benchmarks;
}

void warnOfMisleadingFigures(const std::string& directory) {
#ifndef __OPTIMIZE__
  fmt::print(stderr, "warning: this build is not optimised\n");
#endif
  struct statfs disk{};
  if (::statfs(directory.c_str(), &disk) == 0 && disk.f_type == TMPFS_MAGIC) {
    fmt::print(stderr, "warning: {} is in memory, where a sync costs nothing; use --dir\n",
               directory);
  }
}

bool runAll(const Arguments& arguments) {
  OutputFile jsonFile(arguments.json);
  OutputFile chartFile(arguments.chart);
  warnOfMisleadingFigures(arguments.settings.directory);

  std::vector<Outcome> outcomes;
  const auto report = [&](const Outcome& outcome) {
    fmt::print("{}{}", outcomes.empty() ? tableHeading() : "", tableRows(outcome));
    (void)std::fflush(stdout);
    jsonFile.write(jsonLine(outcome));
    outcomes.push_back(outcome);
  };

  bool passed = true;
  for (const Benchmark* benchmark : chosen(arguments.names)) {
    const Scratch scratch(arguments.settings.directory);
    Bench::Settings settings = arguments.settings;
    settings.directory = scratch.path();
    Bench bench(std::string(benchmark->name), settings, report);
    try {
      benchmark->run(bench);
    } catch (const std::exception& error) {
      fmt::print(stderr, "{} failed: {}\n", benchmark->name, error.what());
      passed = false;
    }
  }
  chartFile.write(chart(outcomes));
  return passed;
}

}  // namespace
}  // namespace perdure::bench

int main(int argc, char** argv) try {
  using namespace perdure::bench;

  std::vector<std::string> known;
  std::string list = "Benchmarks (* runs only if named):\n";
  for (const Benchmark* benchmark : Benchmark::all()) {
    known.emplace_back(benchmark->name);
    list += fmt::format("  {:<16}{} {}\n", benchmark->name,
                        benchmark->when == Benchmark::When::Always ? ' ' : '*', benchmark->summary);
  }

  Arguments arguments;
  CLI::App app("Measures Perdure beside its baselines, with real syncs.", "perdure-bench");
  app.footer(list);
  app.add_option("NAME", arguments.names, "The benchmarks to run")
      ->check(CLI::IsMember(known).description(""));
  app.add_option("--json", arguments.json, "Write one JSON object a line")->type_name("FILE");
  app.add_option("--chart", arguments.chart, "Draw the ratios as SVG")->type_name("FILE");
  app.add_option("--dir", arguments.settings.directory, "Measure the disk that holds it")
      ->check(CLI::ExistingDirectory)
      ->capture_default_str();
  app.add_option("--runs", arguments.settings.runs, "Report the median of so many runs")
      ->check(CLI::Range(1, 1000))
      ->capture_default_str();
  app.add_option("--scale", arguments.settings.scale, "Multiply the size of each job")
      ->check(CLI::Range(1e-6, 1e3))
      ->capture_default_str();
  app.add_flag("--alone", arguments.settings.alone, "Run no baseline, as for a profile");
  CLI11_PARSE(app, argc, argv);
  return runAll(arguments) ? 0 : 1;
} catch (const perdure::bench::Interrupted&) {
  return 128 + SIGINT;
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "perdure-bench: %s\n", error.what());
  return 1;
}
