// Overwrites with zeros what LMDB's file still holds of erased entries, while it is in use.
//
// LMDB never clears anything. Erased bytes stay in four places:
//
// 1. Free pages, and pages past the last one in use.
// 2. The unused parts of the pages in use.
// 3. Branch pages, which keep a key as a separator after its entry has gone.
// 4. The buffers that LMDB builds pages in. It uses them again without clearing them, so a later
//    commit would write their old bytes into the unused parts of new pages.
//
// Commits go on between the steps, and copy from 2, 3 and 4 into new pages. So the scrubber pins a
// snapshot, which keeps every page that it has cleaned from being used again, and walks the trees
// over and over, each time through the pages that it has not seen. When one step holds a whole
// walk, no commit came in between: all pages in use are clean, and it clears the buffers.
//
// What is free at that moment is then zeroed, each page as soon as no reader and neither meta page
// can lead to it. A page that a commit takes meanwhile is written whole, and needs nothing more.
//
// No write changes a byte that LMDB depends on, so a crash may keep any part of any of them.
#pragma once

#include <filesystem>
#include <memory>

#include "perdure/journal/embedded/lmdb/environment.hpp"

namespace perdure::detail::lmdb {

/// For the writer of `directory`. It trusts the list of free pages, so check all pages first.
std::unique_ptr<Scrubber> makePageScrubber(std::shared_ptr<Environment> environment,
                                           const std::filesystem::path& directory);

}  // namespace perdure::detail::lmdb
