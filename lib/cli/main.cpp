#include <fmt/core.h>

#include <cstdio>
#include <exception>

#include "cli/commands.hpp"
#include "perdure/core/detail/text.hpp"

namespace {

constexpr int exitFailed = 1;
constexpr int exitUsage = 2;

int report(std::string_view problem) {
  if (problem.empty()) return exitFailed;
  const std::string line = fmt::format("perdure: {}\n", perdure::detail::printable(problem));
  std::fputs(line.c_str(), stderr);
  return exitFailed;
}

/// CLI11 quotes the arguments that it has no place for, and an address may hold a password.
std::string describeUsageError(const CLI::App*, const CLI::Error& error) {
  std::string_view problem = error.what();
  if (problem.find("://") != std::string_view::npos) problem = "an address is in the wrong place";
  return fmt::format("perdure: {}\nRun with --help for more information.\n",
                     perdure::detail::printable(problem));
}

int runCommandLine(int argc, char** argv) {
  CLI::App app("The tools of Perdure, a library of durable actors.", "perdure");
  app.set_version_flag("--version", "perdure " PERDURE_VERSION);
  app.footer("Exit codes: 0 on success, 1 if the command failed, 2 if the command line is wrong.");
  app.require_subcommand(1);
  app.failure_message(describeUsageError);

  perdure::cli::Action chosen;
  perdure::cli::addJournalCommands(app, chosen);
  perdure::cli::addQueueCommands(app, chosen);

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : exitUsage;
  }
  const perdure::Result<void> outcome = chosen();
  if (!outcome) return report(outcome.error().message);
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    return report("could not write the output");
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return runCommandLine(argc, argv);
  } catch (const std::exception& exception) {
    return report(exception.what());
  }
}
