// Copies a block store without anything that is deleted, for a backup or a compaction.
//
// The copy is what an exact sweep would leave: every run keeps its position, so whatever points to
// one is copied as it is. Pruned blocks cannot be rescanned, so all heads are stored.
#pragma once

#include <optional>

#include "perdure/journal/archive/verify_report.hpp"
#include "perdure/journal/embedded/key_value.hpp"

namespace perdure::detail::blocks {

/// Copies one consistent view into `to`, which is blank, and gives that `home`. Throws Corrupt if
/// anything that it needs is damaged.
void copyLiveEntries(KeyValueStore& from, KeyValueStore& to,
                     const std::optional<FileIdentity>& home, const ProgressCallback& progress);

}  // namespace perdure::detail::blocks
