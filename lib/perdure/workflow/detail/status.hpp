// What a history shows to those who ask, and what a fork takes of it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/workflow/detail/history.hpp"
#include "perdure/workflow/detail/host.hpp"

namespace perdure::detail::workflow {

/// At most `limit` bytes of it.
std::string abridged(std::string_view text, std::size_t limit);
/// Why the run is paused, has failed or was cancelled. Empty in any other state.
std::string_view troubleOf(const History& history);
/// Empty unless the history has taken that share of one of its limits.
std::string nearsLimit(const History& history, const WorkflowOptions& options, double share);
inline constexpr double warningShare = 0.8;

// The run has started, in each of these.
RunStatus statusOf(const History& history, const Host& host);
std::vector<RunStep> stepsOf(const History& history, std::uint32_t first, std::size_t limit);
Result<Copy> copyFor(const Fork& fork, std::string_view id, const History& history);

}  // namespace perdure::detail::workflow
