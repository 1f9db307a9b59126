// The writes of a Journal that are not appends. They throw.
#pragma once

#include "perdure/journal/postgres/session_pool.hpp"

namespace perdure::detail::pg {

void saveSnapshot(SessionPool& sessions, std::string_view key, std::uint64_t epoch,
                  const Snapshot& snapshot);
void deleteEvents(SessionPool& sessions, std::string_view key, std::uint64_t epoch,
                  std::uint64_t upTo);

}  // namespace perdure::detail::pg
