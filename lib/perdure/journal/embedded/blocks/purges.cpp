#include "perdure/journal/embedded/blocks/purges.hpp"

#include <algorithm>

namespace perdure::detail::blocks {

std::uint64_t purgePoint(ReadTransaction& view, std::string_view key, std::uint64_t trimmed) {
  if (trimmed == 0) return 0;
  const auto body = find(view, Key(Table::PurgePoints).add(key));
  // A transaction may be one commit ahead of the head that `trimmed` is from.
  return body ? std::min(FieldReader(*body).number(), trimmed) : 0;
}

void putPurgePoint(Editor& editor, std::string_view key, std::uint64_t upTo) {
  if (upTo == 0) return;
  std::string body;
  addNumber(body, upTo);
  editor.put(Key(Table::PurgePoints).add(key), body);
}

}  // namespace perdure::detail::blocks
