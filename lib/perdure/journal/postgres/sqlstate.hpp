// What the server's error codes mean to a caller. Its manual lists them in "PostgreSQL Error
// Codes".
#pragma once

#include <string_view>

#include "perdure/core/result.hpp"

namespace perdure::detail::pg {

/// The server has become a standby, or was made read-only so that another can take its place.
inline constexpr std::string_view readOnlyState = "25006";

/// `Unavailable` only if the same request may succeed later with nobody's help. `state` is empty
/// for an error of libpq's own.
Error errorOfState(std::string_view state, std::string_view message);

/// The last SQLSTATE in what libpq says, at its most verbose, about a failure to connect; or "".
std::string_view stateInMessage(std::string_view message);

}  // namespace perdure::detail::pg
