#include <fmt/core.h>

#include <cstdio>
#include <exception>

#include "cli/commands.hpp"
#include "perdure/core/detail/text.hpp"

namespace {

constexpr int exitFailed = 1;
constexpr int exitUsage = 2;

int report(std::string_view problem) {
  const std::string line = fmt::format("perdure: {}\n", perdure::detail::printable(problem));
  std::fputs(line.c_str(), stderr);
  return exitFailed;
}

int runCommandLine(int argc, char** argv) {
  CLI::App app("The tools of Perdure, a library of durable actors.", "perdure");
  app.set_version_flag("--version", "perdure " PERDURE_VERSION);
  app.footer("Exit codes: 0 on success, 1 if the command failed, 2 if the command line is wrong.");
  app.require_subcommand(1);

  perdure::cli::Action chosen;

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
