#include "perdure/journal/postgres/bookmark_table.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include <map>

#include "perdure/core/detail/text.hpp"

namespace perdure::detail::pg {
namespace {

std::uint64_t checksumOfBookmark(std::string_view key, std::string_view value) {
  return XXH3_64bits_withSeed(value.data(), value.size(), XXH3_64bits(key.data(), key.size()));
}

}  // namespace

void changeBookmarks(Connection& connection, std::span<const BookmarkChange> changes) {
  // Sorted, so that two nodes lock rows in the same order.
  std::map<std::string_view, const BookmarkChange*> last;
  for (const BookmarkChange& change : changes) last[change.key] = &change;
  for (const auto& [key, change] : last) {
    const std::optional<std::string>& value = change->value;
    if (!value) {
      connection.query("delete from bookmarks where key = $1", {key});
      continue;
    }
    connection.query(R"(
        insert into bookmarks values ($1, $2, $3)
        on conflict (key) do update set value = excluded.value, checksum = excluded.checksum)",
                     {key, *value, bits(checksumOfBookmark(key, *value))});
  }
}

std::vector<Bookmark> readBookmarks(Connection& connection, std::string_view prefix,
                                    std::string_view after, std::size_t limit) {
  const std::string end = std::string(prefix).append(maxBookmarkKeySize + 1, '\xff');
  const Rows rows = connection.query(
      "select * from bookmarks where key >= $1 and key > $2 and key < $3 order by key limit $4",
      {prefix, after, end, limit});
  std::vector<Bookmark> found;
  for (const Row row : rows) {
    if (checksumOfBookmark(row.bytes(0), row.bytes(1)) != row.number(2)) {
      throw StoreFailure(ErrorCode::Corrupt,
                         fmt::format("the bookmark \"{}\" is damaged", printable(row.bytes(0))));
    }
    found.push_back({std::string(row.bytes(0)), std::string(row.bytes(1))});
  }
  return found;
}

}  // namespace perdure::detail::pg
