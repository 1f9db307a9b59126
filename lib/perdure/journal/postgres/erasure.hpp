// Takes deleted records out of the rows that they share with live ones. A deletion leaves those
// rows as they are, and removes all others.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "perdure/journal/postgres/connection.hpp"

namespace perdure::detail::pg {

/// Deals with some of the actors whose keys are above `after`, on whichever node they run. Gives
/// the last of those keys, or nothing if there is none. Throws.
std::optional<std::string> eraseDeleted(Connection& connection, std::string_view after);

}  // namespace perdure::detail::pg
