#pragma once

#include <string>

#include "perdure/journal/archive/verify_report.hpp"
#include "perdure/journal/embedded/key_value.hpp"
#include "perdure/journal/journal_access.hpp"

namespace perdure::detail::blocks {

/// As BlockJournal::backup. Throws StoreFailure.
void backUpStore(KeyValueStore& store, const std::string& directory, JournalAccess access,
                 const ProgressCallback& progress);

}  // namespace perdure::detail::blocks
