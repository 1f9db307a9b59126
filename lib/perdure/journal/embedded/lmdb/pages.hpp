// Checks LMDB's own structures by reading the file. LMDB trusts them, so where they are damaged or
// cut off it crashes rather than report an error. Both functions throw StoreFailure.
#pragma once

#include <cstdint>
#include <limits>

#include "perdure/journal/embedded/lmdb/files.hpp"

namespace perdure::detail::lmdb {

/// Checks what LMDB reads when it opens the file.
void checkHeader(const File& data);

inline constexpr std::uint64_t everyPage = std::numeric_limits<std::uint64_t>::max();

/// Checks `budget` pages, from the roots down; or all, if the file may have been cut short. Hold a
/// read transaction meanwhile, so that a writer does not reuse them.
void checkPages(const File& data, std::uint64_t budget);

}  // namespace perdure::detail::lmdb
