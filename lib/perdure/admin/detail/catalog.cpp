#include "perdure/admin/detail/catalog.hpp"

#include <algorithm>
#include <tuple>

#include "perdure/admin/detail/stored_values.hpp"
#include "perdure/projection/detail/projector.hpp"
#include "perdure/runtime/detail/scheduler.hpp"
#include "perdure/system/detail/inspection/inspection.hpp"
#include "perdure/system/detail/node.hpp"

namespace perdure::admin {

Family familyOf(const KindView& kind) {
  if (kind.stateType == "perdure.workflow.history") return Family::Workflow;
  if (kind.stateType == "perdure.schedule.state") return Family::Schedule;
  if (kind.stateType == "perdure.queue.state") return Family::Broker;
  const bool projects = kind.spawned && kind.name.starts_with(projection::detail::actorNameOf({}));
  return projects ? Family::Projection : Family::Users;
}

Task<Result<std::vector<KindView>>> listKinds(System& system) {
  std::vector<KindView> kinds = hostedKinds(system);
  if (hasJournal(system)) {
    const std::shared_ptr<stored::Kept> kept = stored::keptBy(system);
    if (!kept->kinds.isFresh()) {
      PERDURE_TRY(auto known, co_await stored::kinds(system));
      kept->kinds.set(std::move(known));
    }
    kinds.insert(kinds.end(), kept->kinds.value.begin(), kept->kinds.value.end());
  }
  const auto identity = [](const KindView& kind) { return std::tie(kind.spawned, kind.name); };
  std::ranges::stable_sort(kinds, {}, identity);
  kinds.erase(std::ranges::unique(kinds, {}, identity).begin(), kinds.end());
  co_return kinds;
}

Family familyOf(System& system, std::string_view kind, std::string_view id) {
  const std::optional<KindView> hosted = hostedKindOf(system, kind, id);
  return hosted ? familyOf(*hosted) : Family::Users;
}

bool hasJournal(System& system) { return !detail::Node::of(system).options().journal.empty(); }

Timestamp wallClock() { return detail::Scheduler::here().platform().wallClock(); }

}  // namespace perdure::admin
