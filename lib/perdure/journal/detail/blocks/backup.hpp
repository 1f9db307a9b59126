#pragma once

#include <cstdint>
#include <string>

#include "perdure/journal/detail/block_journal.hpp"

namespace perdure::detail::blocks {

/// How much goes into one commit of a store that is being filled.
inline constexpr std::uint64_t bulkCommitBytes = std::uint64_t{8} << 20;

/// As BlockJournal::backup. Throws StoreFailure.
void backUpStore(KeyValueStore& store, const std::string& directory,
                 const BlockJournal::Progress& progress);

}  // namespace perdure::detail::blocks
