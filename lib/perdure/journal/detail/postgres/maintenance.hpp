// The writes of a Journal that are not appends. They throw.
#pragma once

#include "perdure/journal/detail/postgres/link.hpp"

namespace perdure::detail::pg {

void saveSnapshot(Link& link, std::string_view key, std::uint64_t epoch, const Snapshot& snapshot);
void deleteEvents(Link& link, std::string_view key, std::uint64_t epoch, std::uint64_t upTo);

}  // namespace perdure::detail::pg
