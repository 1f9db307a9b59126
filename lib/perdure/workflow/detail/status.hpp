// What a history shows to those who ask, and what a fork takes of it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/workflow/detail/history.hpp"
#include "perdure/workflow/detail/host.hpp"

namespace perdure::workflow_detail {

/// At most `limit` bytes of it.
std::string abridged(std::string_view text, std::size_t limit);
/// Why the run is paused, has failed or was cancelled. Empty in any other state.
std::string_view troubleOf(const History& history);
/// Empty unless the history has taken that share of one of its limits.
std::string nearsLimit(const History& history, const WorkflowOptions& options, double share);
inline constexpr double warningShare = 0.8;

/// Its keys are made by `stuckKey`, and its values by `stuckRunOf`.
inline constexpr std::string_view stuckIndex = "perdure.stuckRuns";
std::string stuckKey(Timestamp since, std::string_view kind);
inline constexpr std::size_t maxListedReasonSize = 512;

// The run has started, in each of these.
/// Without the `warning` and the `signalTypes`, which only the host of its kind knows.
RunStatus statusOf(const History& history);
RunStatus statusOf(const History& history, const Host& host);
/// Without its kind and id. Empty unless it is paused or is retrying a step.
std::optional<StuckRun> stuckRunOf(const History& history);
std::vector<RunStep> stepsOf(const History& history, std::uint32_t first, std::size_t limit);
Result<Copy> copyFor(const Fork& fork, std::string_view id, const History& history);

}  // namespace perdure::workflow_detail
