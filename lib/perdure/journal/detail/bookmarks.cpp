#include "perdure/journal/detail/bookmarks.hpp"

#include <fmt/format.h>

#include "perdure/core/detail/propagate.hpp"

namespace perdure::detail {

Result<void> checkBookmark(std::string_view key, std::string_view value) {
  if (!key.empty() && key.size() <= maxBookmarkKeySize && value.size() <= maxBookmarkValueSize) {
    return {};
  }
  return fail(ErrorCode::Invalid,
              fmt::format("the key of a bookmark has 1 to {} bytes, and its value at most {}",
                          maxBookmarkKeySize, maxBookmarkValueSize));
}

Result<void> checkBookmarks(std::span<const BookmarkChange> changes) {
  for (const auto& [key, value] : changes) {
    PERDURE_DO(checkBookmark(key, value ? std::string_view(*value) : std::string_view()));
  }
  return {};
}

}  // namespace perdure::detail
