#include "perdure/workflow/detail/stored_run.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "perdure/persistence/detail/stored_actor.hpp"
#include "perdure/workflow/detail/run_actor.hpp"

namespace perdure::detail::workflow {
namespace {

const StateType& historyType() {
  return *Persistence::stateTypeOf(static_cast<const RunActor*>(nullptr));
}

}  // namespace

bool isHistoryEvent(std::string_view type) {
  return std::ranges::any_of(historyType().events,
                             [type](const EventType& event) { return event.value->name == type; });
}

Task<Result<std::shared_ptr<const History>>> readHistory(Journal& journal, std::string kind,
                                                         std::string id) {
  PERDURE_TRY(const std::string key, storedKey(kind, id));
  auto reading = readStoredState(journal, key, historyType());
  PERDURE_TRY(const StoredState stored, co_await reading);
  auto history = std::static_pointer_cast<const History>(stored.state);
  if (history->started) co_return history;
  co_return fail(ErrorCode::NotFound,
                 fmt::format("run {}/{} was never started, or has been purged", kind, id));
}

}  // namespace perdure::detail::workflow
