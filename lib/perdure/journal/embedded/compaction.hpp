// Gives the free space of an LMDB journal back to the file system.
//
// LMDB cannot shrink its file, so what is live is copied into a new one, which a rename puts in the
// place of the old. A writer takes any other file than its home for a restored copy. So the new
// file names itself as the home before the rename, and a crash on either side of that leaves the
// same generation.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "perdure/journal/embedded/block_journal.hpp"

namespace perdure::detail {

/// Opens a journal that exists as its writer, for a tool that knows neither its size limit nor who
/// may read it. Only its owner may, since the files that a writer makes are its own. It blocks.
Result<std::unique_ptr<BlockJournal>> openLmdbJournalForUpkeep(const std::string& directory,
                                                               Platform& platform, Logger& logger);

/// The size of the data file.
struct Compaction {
  std::uint64_t bytesBefore = 0;
  std::uint64_t bytesAfter = 0;
};

/// Unavailable while any program has the journal open, for reading too. It blocks.
Result<Compaction> compactLmdbJournal(const std::string& directory, Platform& platform,
                                      Logger& logger, const ProgressCallback& progress = {});

}  // namespace perdure::detail
