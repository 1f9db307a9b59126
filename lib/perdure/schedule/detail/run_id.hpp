#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "perdure/core/time.hpp"

namespace perdure::detail::scheduling {

/// ISO 8601 in UTC, with milliseconds only if there are any.
std::string spellTime(Timestamp time);

/// "name@2030-01-01T02:00:00Z", and after that "~7" if the seventh firing was a trigger.
std::string runIdOf(std::string_view schedule, Timestamp due,
                    std::optional<std::uint64_t> trigger = {});

}  // namespace perdure::detail::scheduling
