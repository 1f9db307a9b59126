// The subcommands of `perdure`. To add one, declare its function here and call it in main.cpp.
#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <utility>

#include "perdure/core/result.hpp"

namespace perdure::cli {

/// What the command line asked for. An error's message, if it has one, is printed, and the
/// program exits with 1.
using Action = std::function<Result<void>()>;

/// Makes `action` the one to run if the command line names `command`. It runs after parsing, so it
/// should own the variables that the options are bound to, through a shared_ptr.
inline void onCommand(CLI::App& command, Action& chosen, Action action) {
  command.callback([&chosen, action = std::move(action)] { chosen = action; });
}

void addAdminCommands(CLI::App& app, Action& chosen);
void addConsoleCommand(CLI::App& app, Action& chosen);
void addJournalCommands(CLI::App& app, Action& chosen);
void addQueueCommands(CLI::App& app, Action& chosen);

}  // namespace perdure::cli
