// Schedules, read from the journal without their actors.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "perdure/journal/detail/journal.hpp"
#include "perdure/schedule/definition.hpp"

namespace perdure::detail::scheduling {

struct ScheduleState;

/// The schedule is declared.
ScheduleStatus statusOf(std::string_view name, const ScheduleState& state);

/// As `Schedules::list`. One that cannot be read has only its name, and why as `lastRejection`.
Task<Result<std::vector<ScheduleStatus>>> readSchedules(Journal& journal, std::string after,
                                                        std::size_t limit);

}  // namespace perdure::detail::scheduling
