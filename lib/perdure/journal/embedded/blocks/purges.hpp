// Where each actor was last purged.
//
// A purge trims an actor's events as a deletion does, but it means something else: recovery starts
// there from the empty state, and readers pass over what it took. Few actors are ever purged, so
// that number has a table of its own and no room in a head.
#pragma once

#include <cstdint>
#include <string_view>

#include "perdure/journal/embedded/blocks/heads.hpp"

namespace perdure::detail::blocks {

/// The actor's `Head::purged`, given the trim point of its events.
std::uint64_t purgePoint(ReadTransaction& view, std::string_view key, std::uint64_t trimmed);
void putPurgePoint(Editor& editor, std::string_view key, std::uint64_t upTo);

}  // namespace perdure::detail::blocks
