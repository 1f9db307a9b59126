// Workflows and schedules, of a running system or a store at rest.
#pragma once

#include <cstdint>
#include <string>

#include "perdure/admin/detail/paging.hpp"
#include "perdure/workflow/run_ref.hpp"

namespace perdure::admin {

Task<Result<Page<WorkflowView>>> listWorkflows(System& system, Window window);

struct RunQuery {
  RunState state = RunState::Running;
  /// Empty is any. A prefix of the id needs a kind.
  std::string kind{}, prefix{};
};
Task<Result<Page<RunSummary>>> findRuns(System& system, RunQuery query, Window window);

/// NotFound unless this system hosts that workflow.
Result<RunRef> runAt(System& system, const std::string& kind, const std::string& id);
Task<Result<RunStatus>> viewRun(System& system, std::string kind, std::string id);
Task<Result<Page<RunStep>>> listSteps(System& system, std::string kind, std::string id,
                                      std::uint32_t first, std::size_t limit);

Task<Result<Page<ScheduleRow>>> listSchedules(System& system, Window window);

}  // namespace perdure::admin
