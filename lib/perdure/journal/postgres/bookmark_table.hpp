// See Journal::changeBookmarks. These functions throw.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "perdure/journal/postgres/tables.hpp"

namespace perdure::detail::pg {

/// In a transaction.
void changeBookmarks(Connection& connection, std::span<const BookmarkChange> changes);
std::vector<Bookmark> readBookmarks(Connection& connection, std::string_view prefix,
                                    std::string_view after, std::size_t limit);

}  // namespace perdure::detail::pg
