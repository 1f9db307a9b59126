#include "perdure/admin/detail/unhosted_work.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "perdure/admin/detail/stored_values.hpp"
#include "perdure/system/detail/inspection/inspection.hpp"

namespace perdure::admin {
namespace {

constexpr std::size_t mostOfOneKind = 100;

/// An actor is also due to be woken for chores, such as dropping idempotency keys.
std::optional<Stuck> workOf(const ActorView& actor) {
  Timestamp since = detail::never;
  for (const DeliveryView& each : actor.deliveries) since = std::min(since, each.since);
  for (const TimerView& each : actor.timers) since = std::min(since, each.due);
  if (since > wallClock() && actor.deliveries.empty()) return std::nullopt;
  return Stuck{.item = {Subject::Actor, actor.kind, actor.id},
               .trouble = Trouble::Overdue,
               .since = since,
               .reason = fmt::format("it has deliveries or timers, but the program does not {}",
                                     actor.kind.empty() ? "spawn it" : "host its kind"),
               .count = actor.deliveryCount};
}

Task<Result<void>> addWorkOf(System& system, std::string kind, std::vector<Stuck>& found) {
  PERDURE_TRY(const auto journal, stored::journalOf(system));
  PERDURE_TRY(const auto entries, co_await journal->wakeEntries(kind, std::nullopt, mostOfOneKind));
  for (const detail::WakeEntry& entry : entries) {
    if (entry.due > wallClock() || hostedKindOf(system, kind, entry.name)) continue;
    PERDURE_TRY(const ActorView actor, co_await stored::actor(system, kind, entry.name));
    if (std::optional<Stuck> stuck = workOf(actor)) found.push_back(std::move(*stuck));
  }
  co_return {};
}

Task<Result<std::vector<Stuck>>> readUnhostedWork(System& system) {
  PERDURE_TRY(const std::vector<KindView> kinds, co_await listKinds(system));
  std::set<std::string> unhosted;
  for (const KindView& kind : kinds) {
    if (!kind.hosted) unhosted.insert(kind.spawned ? std::string() : kind.name);
  }
  std::vector<Stuck> found;
  for (const std::string& kind : unhosted) PERDURE_CHECK(co_await addWorkOf(system, kind, found));
  co_return found;
}

}  // namespace

Task<Result<std::vector<Stuck>>> findUnhostedWork(System& system) {
  const std::shared_ptr<stored::Kept> kept = stored::keptBy(system);
  if (!kept->unhostedWork.isFresh()) {
    PERDURE_TRY(auto read, co_await readUnhostedWork(system));
    kept->unhostedWork.set(std::move(read));
  }
  std::vector<Stuck> found = kept->unhostedWork.value;
  std::erase_if(found, [&](const Stuck& each) {
    return hostedKindOf(system, each.item.kind, each.item.id).has_value();
  });
  if (found.empty()) co_return found;
  // A spawned actor that has failed has lost its name, and is listed for that.
  const StuckQuery actors{.subject = Subject::Actor, .limit = 1000};
  PERDURE_TRY(const StuckPage failing, co_await findStuck(system, actors));
  std::erase_if(found, [&](const Stuck& each) {
    return std::ranges::count(failing.items, each.item, &Stuck::item) != 0;
  });
  co_return found;
}

}  // namespace perdure::admin
