// See Journal::changeBookmarks.
#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "perdure/journal/detail/bookmarks.hpp"
#include "perdure/journal/embedded/blocks/tables.hpp"

namespace perdure::detail::blocks {

void putBookmark(Editor& editor, std::string_view key, std::string_view value);
void changeBookmarks(Editor& editor, std::span<const BookmarkChange> changes);
std::vector<Bookmark> readBookmarks(ReadTransaction& view, std::string_view prefix,
                                    std::string_view after, std::size_t limit);
void forEachBookmark(
    ReadTransaction& view,
    const std::function<void(std::string_view key, std::string_view value)>& visit);

}  // namespace perdure::detail::blocks
