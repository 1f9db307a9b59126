// From the address of a journal to the store behind it.
#pragma once

#include <memory>
#include <string>

#include "perdure/journal/detail/connection_string.hpp"
#include "perdure/journal/embedded/block_journal.hpp"

namespace perdure::detail {

/// Opens the journal at `address`, creating it if there is none. It blocks, so call it off any
/// scheduler. `options` apply to a directory only, but for `readOnly`, with which it creates
/// nothing. `platform` and `logger` outlive the journal. An address may hold a password: errors
/// never show it, and callers must not log it.
Result<std::unique_ptr<Journal>> openJournal(std::string address, BlockJournalOptions options,
                                             Platform& platform, Logger& logger);

/// The journal at `address` for reading only, which is safe beside its writers. It blocks.
Result<std::unique_ptr<ArchiveSource>> openJournalSource(const std::string& address);

/// Copies all of `source` into a new embedded journal in `directory`, or leaves none there. That is
/// a backup of a store which is no embedded journal. It blocks. `progress` counts actors, and may
/// end it by throwing StoreFailure.
Result<void> backUpSource(ArchiveSource& source, const std::string& directory,
                          const BlockJournalOptions& options, const ProgressCallback& progress);

/// Begins a new generation in the journal at `address`, for a rollback that opening cannot see. It
/// blocks, and fails if there is no journal or a writer has it open.
Result<Generation> branchJournal(const std::string& address, Platform& platform);

}  // namespace perdure::detail
