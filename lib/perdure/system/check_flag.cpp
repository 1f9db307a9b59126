// `--check`: the check before a deploy as a command line shows it.
#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <span>

#include "perdure/core/detail/text.hpp"
#include "perdure/system/check.hpp"

namespace perdure {
namespace {

/// On standard error: a line that is redrawn on a terminal, and else one now and then.
class CheckProgress {
 public:
  CheckProgress() = default;
  CheckProgress(const CheckProgress&) = delete;
  CheckProgress& operator=(const CheckProgress&) = delete;
  ~CheckProgress() {
    if (terminal_) std::fputs(wipeLine, stderr);
  }

  void show(const CheckReport& report) {
    const Clock::time_point now = Clock::now();
    if (now - shown_ < std::chrono::milliseconds(terminal_ ? 100 : 5000)) return;
    shown_ = now;
    const std::string line =
        fmt::format("{}checking: {} actors, {} events, {} problems{}", terminal_ ? wipeLine : "",
                    report.actors, report.events, report.problemCount, terminal_ ? "" : "\n");
    std::fputs(line.c_str(), stderr);
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr const char* wipeLine = "\r\033[K";

  bool terminal_ = ::isatty(STDERR_FILENO) != 0;
  Clock::time_point shown_ = Clock::now();
};

/// The journal that the flag names, which is `usual` if it names none. Empty without the flag.
std::optional<std::string> journalToCheck(std::span<const char* const> arguments,
                                          const std::string& usual) {
  constexpr std::string_view flag = "--check=";
  for (std::size_t index = 1; index < arguments.size(); ++index) {
    const std::string_view argument = arguments[index];
    if (argument == "--") break;
    if (argument.starts_with(flag)) return std::string(argument.substr(flag.size()));
    if (argument != "--check") continue;
    const bool named = index + 1 < arguments.size() && arguments[index + 1][0] != '-';
    return named ? arguments[index + 1] : usual;
  }
  return std::nullopt;
}

std::string textOf(const CheckReport& report) {
  std::string text;
  for (const StoreProblem& problem : report.problems) text += toString(problem) + '\n';
  if (report.problemCount > report.problems.size()) {
    text += fmt::format("and {} more\n", report.problemCount - report.problems.size());
  }
  text += fmt::format(
      "read {} actors: {} events, {} snapshots, {} timers, {} deliveries; replayed {}\n",
      report.actors, report.events, report.snapshots, report.timers, report.deliveries,
      report.replays);
  if (report.deliveriesToPeers != 0) {
    text += fmt::format("{} of those deliveries go to peers, and were not decoded\n",
                        report.deliveriesToPeers);
  }
  if (report.acceptedCount != 0)
    text += fmt::format("accepted problems: {}\n", report.acceptedCount);
  return text + (report.passed()
                     ? "the check passed\n"
                     : fmt::format("the check failed: {} problem{}\n", report.problemCount,
                                   report.problemCount == 1 ? "" : "s"));
}

}  // namespace

std::string toString(const StoreProblem& problem) {
  std::string text = problem.kind.empty() ? problem.id : problem.kind + '/' + problem.id;
  if (!problem.type.empty()) text += ", type " + problem.type;
  if (!problem.step.empty()) text += ", step " + problem.step;
  if (problem.onlyHistory) text += " (only history)";
  return detail::printable(text + ": " + problem.reason);
}

std::optional<int> checkIfAsked(int argc, const char* const* argv, Options options,
                                const Hosting& hosting, CheckOptions checkOptions) {
  std::optional<std::string> journal =
      journalToCheck({argv, static_cast<std::size_t>(argc)}, options.journal);
  if (!journal) return std::nullopt;
  options.journal = std::move(*journal);
  const Result<CheckReport> report = [&] {
    CheckProgress progress;
    if (!checkOptions.progress) {
      checkOptions.progress = [&](const CheckReport& soFar) { progress.show(soFar); };
    }
    return checkStore(options, hosting, checkOptions);
  }();
  if (!report) {
    const std::string line =
        "the check failed: " + detail::printable(report.error().message) + '\n';
    std::fputs(line.c_str(), stderr);
    return 1;
  }
  std::fputs(textOf(*report).c_str(), stdout);
  std::fflush(stdout);
  return report->passed() ? 0 : 1;
}

}  // namespace perdure
