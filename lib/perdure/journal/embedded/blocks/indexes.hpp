// The indexes that actors keep of themselves.
//
// An entry's key is the index, the user's key and the actor, so that a query is one scan. But an
// update names only the new keys. So a second table holds each actor's last update of each index,
// which says what to erase.
//
// An update may be acknowledged before it gets here, so damage must not refuse it. If the last
// update cannot be read, the actor's old entries are found by a scan of the whole index.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "perdure/journal/detail/journal.hpp"
#include "perdure/journal/detail/operations.hpp"
#include "perdure/journal/embedded/blocks/tables.hpp"

namespace perdure::detail::blocks {

/// These two never fail on damage.
void updateIndex(Editor& editor, std::string_view actor, const IndexUpdate& update);
void removeFromIndexes(Editor& editor, std::string_view actor);

/// As Journal::readIndex.
std::vector<IndexRow> readIndex(ReadTransaction& view, const IndexRange& range, std::size_t limit);
/// Calls `visit` with what the actor has in each index, in the order of their names.
void forEachIndexOf(ReadTransaction& view, std::string_view actor,
                    const std::function<void(const IndexUpdate&)>& visit);

/// For an entry of either table. Throws Corrupt unless the other table agrees with it.
void checkIndexTables(ReadTransaction& view, const KeyValue& entry);

}  // namespace perdure::detail::blocks
