// Deletes the rows of an actor that is purged. These functions throw.
//
// A reader of a tag must tell the gap that a purge leaves, which it passes over, from that of a
// deletion, at which it stops. So `purged_positions` keeps the former, as ranges that are joined
// where they meet.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "perdure/journal/postgres/tables.hpp"

namespace perdure::detail::pg {

/// Until the transaction ends, no other session purges these actors, deletes their events or
/// stores their snapshots. Call it before any of their rows is changed, for the order of the locks.
void lockActors(Connection& connection, const std::vector<std::string_view>& keys);

/// All but its index entries. The actor is locked, and has a row in `actors`.
void purgeActor(Connection& connection, std::string_view key, std::uint64_t upTo);

/// Up to `limit` ranges of `tag` that end after `after`, in order.
std::vector<PositionRange> readPurgedPositions(Connection& connection, std::string_view tag,
                                               std::uint64_t after, std::size_t limit);

}  // namespace perdure::detail::pg
