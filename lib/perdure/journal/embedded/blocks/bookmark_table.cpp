#include "perdure/journal/embedded/blocks/bookmark_table.hpp"

#include <algorithm>

namespace perdure::detail::blocks {

void putBookmark(Editor& editor, std::string_view key, std::string_view value) {
  editor.put(Key(Table::Bookmarks).add(key), value);
}

void changeBookmarks(Editor& editor, std::span<const BookmarkChange> changes) {
  for (const auto& [key, value] : changes) {
    value ? putBookmark(editor, key, *value) : editor.erase(Key(Table::Bookmarks).add(key));
  }
}

std::vector<Bookmark> readBookmarks(ReadTransaction& view, std::string_view prefix,
                                    std::string_view after, std::size_t limit) {
  std::vector<Bookmark> found;
  if (limit == 0 || prefix.size() > maxBookmarkKeySize) return found;
  Key from = Key(Table::Bookmarks).add(std::max(prefix, after.substr(0, maxBookmarkKeySize)));
  if (after >= prefix) from.successor();
  scan(view, Key(Table::Bookmarks).add(prefix), from, [&](const KeyValue& entry) {
    found.push_back({std::string(entry.key.substr(1)), std::string(bodyOf(entry))});
    return found.size() < limit;
  });
  return found;
}

void forEachBookmark(
    ReadTransaction& view,
    const std::function<void(std::string_view key, std::string_view value)>& visit) {
  scanAll(view, Key(Table::Bookmarks),
          [&](const KeyValue& entry) { visit(entry.key.substr(1), bodyOf(entry)); });
}

}  // namespace perdure::detail::blocks
