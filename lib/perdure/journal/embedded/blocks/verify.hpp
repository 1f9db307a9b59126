#pragma once

#include "perdure/journal/archive/verify_report.hpp"
#include "perdure/journal/embedded/key_value.hpp"

namespace perdure::detail::blocks {

/// As BlockJournal::verify. Throws StoreFailure for anything but damage.
VerifyReport verifyStore(KeyValueStore& store, const ProgressCallback& progress);

}  // namespace perdure::detail::blocks
