#include "perdure/admin/detail/workflow_views.hpp"

#include <fmt/format.h>

#include "perdure/admin/detail/catalog.hpp"
#include "perdure/admin/detail/stored.hpp"
#include "perdure/core/detail/text.hpp"
#include "perdure/runtime/timeout.hpp"
#include "perdure/schedule/schedule.hpp"

namespace perdure::admin {
namespace {

constexpr std::size_t mostCounted = 1000;
/// Of the values in one page of steps, whose JSON is made on a scheduler.
constexpr std::size_t valueBytesInPage = std::size_t{1} << 20;

void abridge(AnyValue& value) {
  if (value.bytes().size() > maxShownSize) value = shown(*value.schema(), value.bytes(), 0);
}

/// A kind has no '/'.
std::string cursorOfRun(const RunSummary& run) { return run.kind + '/' + run.id; }

bool isLive(System& system, Family family, std::string_view kind) {
  return familyOf(system, kind, "?") == family;
}

Task<Result<std::vector<RunStep>>> readSteps(System& system, std::string kind, std::string id,
                                             std::uint32_t first, std::size_t limit) {
  if (const Result<RunRef> run = runAt(system, kind, id)) {
    auto steps = co_await timeout(patience, run->steps(first, limit));
    if (steps) co_return steps;
  }
  co_return co_await stored::runSteps(system, kind, id, first, limit);
}

}  // namespace

Task<Result<Page<WorkflowView>>> listWorkflows(System& system, Window window) {
  PERDURE_TRY(const std::vector<KindView> kinds, co_await listKinds(system));
  std::vector<WorkflowView> views;
  for (const KindView& kind : kinds) {
    if (familyOf(kind) == Family::Workflow) views.push_back({kind.name});
  }
  auto page = pageWithin(std::move(views), window, [](const auto& view) { return view.kind; });
  for (WorkflowView& view : page.items) {
    const WorkflowKind kind(system, view.kind);
    for (auto number = 0; number <= static_cast<int>(RunState::Cancelled); ++number) {
      const auto state = static_cast<RunState>(number);
      PERDURE_TRY(const auto runs, co_await kind.list(state, {}, mostCounted + 1));
      view.counts.push_back({state, std::min(runs.size(), mostCounted), runs.size() > mostCounted});
    }
  }
  co_return page;
}

Task<Result<Page<RunSummary>>> findRuns(System& system, RunQuery query, Window window) {
  if (query.kind.empty() && !query.prefix.empty()) {
    co_return fail(ErrorCode::Invalid, "a prefix of an id needs a kind");
  }
  if (query.prefix.size() > detail::maxNameSize || !hasJournal(system)) {
    co_return Page<RunSummary>();
  }
  std::optional<RunSummary> after;
  if (const std::size_t slash = window.after.find('/'); slash != std::string::npos) {
    after = {
        .kind = window.after.substr(0, slash), .id = window.after.substr(slash + 1), .reason{}};
  } else if (!query.kind.empty()) {
    after = {.kind = query.kind, .id = nameBefore(query.prefix), .reason{}};
  }
  PERDURE_TRY(auto runs, co_await listRuns(system, query.state, after, window.limit + 1));
  std::erase_if(runs, [&](const RunSummary& run) {
    return !query.kind.empty() && (run.kind != query.kind || !run.id.starts_with(query.prefix));
  });
  co_return pageOf(std::move(runs), window.limit, cursorOfRun);
}

Result<RunRef> runAt(System& system, const std::string& kind, const std::string& id) {
  if (isLive(system, Family::Workflow, kind)) return WorkflowKind(system, kind)[id];
  return fail(ErrorCode::NotFound,
              fmt::format("this program hosts no workflow '{}'", detail::printable(kind)));
}

// A run that does not answer, as after a bad deploy, is shown as it is stored.
Task<Result<RunStatus>> viewRun(System& system, std::string kind, std::string id) {
  const Result<RunRef> run = runAt(system, kind, id);
  Result<RunStatus> status = fail(ErrorCode::Unavailable, {});
  if (run) status = co_await timeout(patience, run->status());
  if (!status) status = co_await stored::runStatus(system, kind, id);
  if (!status) co_return status;
  abridge(status->input);
  abridge(status->result);
  co_return status;
}

Task<Result<Page<RunStep>>> listSteps(System& system, std::string kind, std::string id,
                                      std::uint32_t first, std::size_t limit) {
  PERDURE_TRY(auto steps, co_await readSteps(system, kind, id, first, limit));
  Page<RunStep> page;
  std::size_t bytes = 0;
  for (RunStep& step : steps) {
    if (bytes > valueBytesInPage) break;
    abridge(step.value);
    bytes += step.value.size();
    page.items.push_back(std::move(step));
  }
  if (page.items.empty()) co_return page;
  const std::uint32_t last = page.items.back().number;
  PERDURE_TRY(const auto following, co_await readSteps(system, kind, id, last + 1, 1));
  if (!following.empty()) page.next = std::to_string(last);
  co_return page;
}

Task<Result<Page<ScheduleRow>>> listSchedules(System& system, Window window) {
  if (!hasJournal(system)) co_return Page<ScheduleRow>();
  const Schedules schedules(system);
  Result<std::vector<ScheduleStatus>> statuses = fail(ErrorCode::Unavailable, {});
  if (isLive(system, Family::Schedule, detail::scheduling::kindName)) {
    statuses = co_await timeout(patience, schedules.list(window.after, window.limit));
  }
  if (!statuses) statuses = co_await stored::schedules(system, window.after, window.limit);
  if (!statuses) co_return fail(statuses.error());
  Page<ScheduleRow> page;
  for (const ScheduleStatus& each : *statuses) page.items.push_back({each, toString(each.timing)});
  if (statuses->size() == window.limit) page.next = detail::toHex(statuses->back().name);
  co_return page;
}

}  // namespace perdure::admin
