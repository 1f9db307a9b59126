// Automatic deletion, which waits for registered readers.
//
// An actor deletes by event number, and the reader of a tag counts in the tag's positions. No
// journal maps the one to the other, since that would cost every tagged write. But all the events
// that are to go have positions up to the tag's end as it is when the deletion is asked for. So
// that end is noted as a *mark*, and the events with that tag may go once its readers have passed
// it. A mark stays as it is, so a reader that is always a little behind holds nothing back for
// good.
//
// A deletion takes the events before the first that has to wait. The rest becomes a bookmark, filed
// under the topic and the position that it waits for, so that catching up reads only what is due.
// That needs no actor to be loaded, and goes on after a restart. A deletion is done before its
// bookmark is erased, and doing it twice is harmless.
#pragma once

#include <cstdint>
#include <string>

#include "perdure/journal/detail/journal.hpp"

namespace perdure::detail {

enum class DeletionOutcome : std::uint8_t { Done, Deferred };

/// As Journal::deleteEvents, but what a registered reader may still need is left for later.
Task<Result<DeletionOutcome>> deleteEventsOnceRead(Journal& journal, std::string key,
                                                   std::uint64_t epoch, std::uint64_t upTo);

/// Carries out the deferred deletions of this node's actors whose readers have moved on or gone.
/// Gives whether it found any that were deferred. After an error it has still tried the others.
Task<Result<bool>> catchUpDeletions(Journal& journal);

}  // namespace perdure::detail
