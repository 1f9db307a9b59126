#include "perdure/admin/detail/stored_run.hpp"

#include <fmt/format.h>

#include "perdure/persistence/detail/stored_actor.hpp"
#include "perdure/workflow/detail/run_actor.hpp"

namespace perdure::detail {

Task<Result<std::shared_ptr<const workflow::History>>> readHistory(Journal& journal,
                                                                   std::string kind,
                                                                   std::string id) {
  PERDURE_TRY(const std::string key, storedKey(kind, id));
  const StateType& type =
      *Persistence::stateTypeOf(static_cast<const workflow::RunActor*>(nullptr));
  auto reading = readStoredState(journal, key, type);
  PERDURE_TRY(const StoredState stored, co_await reading);
  auto history = std::static_pointer_cast<const workflow::History>(stored.state);
  if (history->started) co_return history;
  co_return fail(ErrorCode::NotFound,
                 fmt::format("run {}/{} was never started, or has been purged", kind, id));
}

}  // namespace perdure::detail
