#pragma once

#include <string>

#include "perdure/journal/embedded/block_journal.hpp"

namespace perdure::detail::blocks {

/// As BlockJournal::backup. Throws StoreFailure.
void backUpStore(KeyValueStore& store, const std::string& directory, JournalAccess access,
                 const BlockJournal::Progress& progress);

}  // namespace perdure::detail::blocks
