// Reads all that is sound in a damaged block store, as the items of an archive.
//
// Leaving a record out would either renumber those after it, or let recovery reach a wrong state
// without a word. So a stand-in takes its number: an event of the type "perdure.lost", or a ledger
// record that the caller chooses. Recovery and queries stop at those, as at any type that they do
// not know. Where the last number of an actor or a tag is lost, it jumps to one that no earlier
// generation can have reached.
//
// A chain leads backwards, so one damaged run can cut off the sound ones before it. The runs of
// such a stream are found by a pass over all blocks.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/journal/archive/archive.hpp"
#include "perdure/journal/archive/losses.hpp"
#include "perdure/journal/archive/verify_report.hpp"
#include "perdure/journal/embedded/key_value.hpp"

namespace perdure::detail::blocks {

/// `store` reads through a MendedStore, which hides `hiddenKeys`. Throws StoreFailure, also for an
/// error of `sink`, and Corrupt if it cannot tell what is lost.
std::vector<Loss> scanWhatIsSound(KeyValueStore& store, std::span<const std::string> hiddenKeys,
                                  std::string_view lostLedgerRecord, ArchiveSink& sink,
                                  const ProgressCallback& progress);

}  // namespace perdure::detail::blocks
