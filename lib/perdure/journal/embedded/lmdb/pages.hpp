// Checks LMDB's own structures by reading the file. LMDB trusts them, so where they are damaged or
// cut off it crashes rather than report an error. Everything here throws StoreFailure.
//
// The file begins with two meta pages. LMDB uses the one with the higher commit number, and has no
// checksum for either. So each field that matters is checked against the trees that the page leads
// to. Above all, a commit lists the pages that it frees under its own number, so the last key of a
// meta page's tree of free pages says which commit wrote it.
#pragma once

#include <cstdint>
#include <limits>

#include "perdure/journal/embedded/lmdb/files.hpp"

namespace perdure::detail::lmdb {

/// Checks what LMDB reads when it opens the file, and that it will choose the last commit.
void checkHeader(const File& data);
/// Gives the last commit its number back, if it is whole and its meta page passes for the older
/// one. For the one writer, before it opens the file.
void repairHeader(const File& data);

inline constexpr std::uint64_t everyPage = std::numeric_limits<std::uint64_t>::max();

/// Checks the lists of free pages, and `budget` other pages from the root down; or all, if the file
/// may have been cut short. Hold a read transaction meanwhile, so that a writer does not reuse
/// them.
void checkPages(const File& data, std::uint64_t budget);

}  // namespace perdure::detail::lmdb
