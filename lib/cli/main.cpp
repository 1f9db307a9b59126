#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdio>
#include <exception>
#include <string>
#include <vector>

#include "cli/commands.hpp"
#include "cli/secrets.hpp"
#include "perdure/core/detail/text.hpp"
#include "perdure/runtime/detail/unique_fd.hpp"

namespace {

constexpr int exitFailed = 1;
constexpr int exitUsage = 2;

int report(std::string_view problem) {
  if (problem.empty()) return exitFailed;
  const std::string line = fmt::format("perdure: {}\n", perdure::detail::printable(problem));
  std::fputs(line.c_str(), stderr);
  return exitFailed;
}

void parse(CLI::App& app, const std::vector<std::string>& arguments) {
  app.parse(std::vector(arguments.rbegin(), arguments.rend()));
}

/// Empty unless the command line stops short of a subcommand.
std::string missingSubcommand(const CLI::App& app) {
  if (const auto given = app.get_subcommands(); !given.empty()) return missingSubcommand(*given[0]);
  if (app.get_require_subcommand_min() == 0) return {};
  std::vector<std::string> names;
  for (const CLI::App* each : app.get_subcommands({})) names.push_back(each->get_name());
  return fmt::format("`{}` takes one of these next: {}", app.get_name(), fmt::join(names, ", "));
}

/// CLI11 quotes arguments, whole or in part, so it is asked again about a line without passwords.
int reportUsageError(CLI::App& app, const std::vector<std::string>& arguments) {
  std::string problem = "a connection string is in the wrong place";
  try {
    parse(app, perdure::cli::withoutSecrets(arguments));
  } catch (const CLI::ParseError& error) {
    problem = missingSubcommand(app);
    if (problem.empty() || error.get_name() != "RequiredError") problem = error.what();
  }
  report(problem);
  std::fputs("Run with --help for more information.\n", stderr);
  return exitUsage;
}

int runCommandLine(int argc, char** argv) {
  CLI::App app("The tools of Perdure, a library of durable actors.", "perdure");
  app.set_version_flag("--version", "perdure " PERDURE_RELEASE);
  app.footer("Exit codes: 0 on success, 1 if the command failed, 2 if the command line is wrong.");
  app.require_subcommand(1);

  perdure::cli::Action chosen;
  perdure::cli::addAdminCommands(app, chosen);
  perdure::cli::addConsoleCommand(app, chosen);
  perdure::cli::addJournalCommands(app, chosen);
  perdure::cli::addQueueCommands(app, chosen);

  const std::vector<std::string> arguments(argv + std::min(argc, 1), argv + argc);
  try {
    parse(app, arguments);
  } catch (const CLI::ParseError& error) {
    return error.get_exit_code() == 0 ? app.exit(error) : reportUsageError(app, arguments);
  }
  const perdure::Result<void> outcome = chosen();
  if (!outcome) return report(perdure::cli::withoutSecrets(outcome.error().message, arguments));
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    return report("could not write the output");
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  perdure::detail::reserveStandardDescriptors();
  try {
    return runCommandLine(argc, argv);
  } catch (const std::exception& exception) {
    return report(exception.what());
  }
}
