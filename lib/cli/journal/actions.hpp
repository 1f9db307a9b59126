// What the subcommands of `perdure journal` do. See docs/journal-tool.md.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "perdure/core/result.hpp"
#include "perdure/journal/journal_access.hpp"

namespace perdure::cli {

/// The command line; each subcommand sets only some of it.
struct JournalArguments {
  std::string address;
  std::optional<std::string> kind;
  std::optional<std::string> name;
  std::uint64_t from = 1;
  bool follow = false;
  std::string reader;
  /// A file or a directory, to write or to read.
  std::string path;
  std::optional<std::uint64_t> maxBytes;
  bool acceptLedgerLoss = false;
  /// For what the subcommand creates.
  JournalAccess access = JournalAccess::Private;
};

Result<void> listActors(const JournalArguments& arguments);
Result<void> dumpEvents(const JournalArguments& arguments);
Result<void> printStats(const JournalArguments& arguments);
Result<void> listPending(const JournalArguments& arguments);

Result<void> listReaders(const JournalArguments& arguments);
Result<void> dropReader(const JournalArguments& arguments);

Result<void> verifyJournal(const JournalArguments& arguments);
Result<void> backUpJournal(const JournalArguments& arguments);
Result<void> exportJournal(const JournalArguments& arguments);
Result<void> importJournal(const JournalArguments& arguments);
Result<void> beginGeneration(const JournalArguments& arguments);
Result<void> salvageJournal(const JournalArguments& arguments);

Result<void> eraseDeleted(const JournalArguments& arguments);
Result<void> compactJournal(const JournalArguments& arguments);

}  // namespace perdure::cli
