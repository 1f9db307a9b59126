#pragma once

#include "perdure/journal/embedded/block_journal.hpp"

namespace perdure::detail::blocks {

/// As BlockJournal::verify. Throws StoreFailure for anything but damage.
VerifyReport verifyStore(KeyValueStore& store, const BlockJournal::Progress& progress);

}  // namespace perdure::detail::blocks
