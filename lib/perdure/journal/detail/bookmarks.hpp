// An ordered map that every journal keeps for the library, and does not look into. It holds the
// positions of registered readers and the deletions that wait for them, and the audit log: see
// persistence/detail/reader_registry.hpp and admin/detail/audit_log.hpp.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "perdure/core/result.hpp"

namespace perdure::detail {

inline constexpr std::size_t maxBookmarkKeySize = 500;
inline constexpr std::size_t maxBookmarkValueSize = std::size_t{1} << 20;

struct Bookmark {
  std::string key;
  std::string value;
  bool operator==(const Bookmark&) const = default;
};

struct BookmarkChange {
  std::string key;
  /// Nothing erases the bookmark, which need not exist.
  std::optional<std::string> value{};
};

/// Invalid if the key is empty, or either is over its limit.
Result<void> checkBookmark(std::string_view key, std::string_view value);
Result<void> checkBookmarks(std::span<const BookmarkChange> changes);

}  // namespace perdure::detail
