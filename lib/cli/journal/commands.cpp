#include "cli/commands.hpp"

#include <memory>

#include "cli/journal/actions.hpp"

namespace perdure::cli {

void addJournalCommands(CLI::App& app, Action& chosen) {
  CLI::App& journal = *app.add_subcommand("journal", "Look into, check, copy and move a journal");
  journal.footer(
      "All but drop-reader, import, branch, erase and compact only read, and are safe beside a "
      "running process.");
  journal.require_subcommand(1);

  const auto arguments = std::make_shared<JournalArguments>();
  const auto add = [&](const char* name, const char* purpose,
                       Result<void> (*action)(const JournalArguments&)) -> CLI::App& {
    CLI::App& command = *journal.add_subcommand(name, purpose);
    command.add_option("journal", arguments->address, "A directory, or postgresql://...")
        ->required();
    onCommand(command, chosen, [arguments, action] { return action(*arguments); });
    return command;
  };
  const auto addFilters = [&](CLI::App& command) -> CLI::App& {
    command.add_option_function<std::string>(
        "--kind", [arguments](const std::string& kind) { arguments->kind = kind; },
        "Only the entities of this kind");
    command.add_option_function<std::string>(
        "--name", [arguments](const std::string& name) { arguments->name = name; },
        "Only this actor: an entity with --kind, a spawned actor without");
    return command;
  };
  const auto addPath = [&](CLI::App& command, const char* name, const char* purpose) -> CLI::App& {
    command.add_option(name, arguments->path, purpose)->required();
    command.add_flag_callback(
        "--shared", [arguments] { arguments->access = JournalAccess::Shared; },
        "Let the umask decide who may open the files that it creates, not the owner alone");
    return command;
  };
  const auto addMaxSize = [&](CLI::App& command, const char* purpose) {
    command.add_option("--max-size", arguments->maxBytes, purpose)
        ->transform(CLI::AsSizeValue(false));
  };

  addFilters(add("list", "Print a line for each actor", listActors));
  CLI::App& dump = addFilters(add("dump", "Print events as JSON Lines", dumpEvents));
  dump.add_option("--from", arguments->from, "Start each actor at this event number")
      ->check(CLI::PositiveNumber);
  dump.add_flag("-f,--follow", arguments->follow, "Go on printing events as they are stored");
  add("stats", "Count actors, events and bytes, by kind and by type", printStats);
  addFilters(add("pending", "Print unsettled deliveries and timers", listPending));
  add("readers", "Print the registered readers, for which deletion waits", listReaders);
  add("drop-reader", "Forget a registered reader; a directory's program must be stopped",
      dropReader)
      .add_option("reader", arguments->reader, "Its name")
      ->required();
  add("verify", "Check every checksum and chain, and name the actors affected", verifyJournal);

  CLI::App& backup = add("backup", "Make a consistent, synced and compact copy", backUpJournal);
  addMaxSize(addPath(backup, "directory", "Where to put it; empty or missing"),
             "The most that a copy of a PostgreSQL journal may take (16GiB)");
  addPath(add("export", "Write the whole store to a portable file", exportJournal), "file",
          "A file that does not exist, or - for standard output");
  CLI::App& import = add("import", "Fill a new journal from an export", importJournal);
  addMaxSize(addPath(import, "file", "The export, or - for standard input"),
             "The most that a journal in a directory may take (16GiB)");
  add("branch", "Begin a new generation, after a rollback that the journal cannot notice",
      beginGeneration);
  addPath(add("salvage", "Copy all that is sound in a damaged journal, and list what is lost",
              salvageJournal),
          "directory", "Where to put it; empty or missing")
      .add_flag("--accept-ledger-loss", arguments->acceptLedgerLoss,
                "Let actors run without their lost deliveries, receipts and timers");
  add("erase", "Overwrite all that is left of deleted data", eraseDeleted);
  add("compact", "Give the free space back to the file system", compactJournal);
}

}  // namespace perdure::cli
