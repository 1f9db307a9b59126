#include "perdure/schedule/detail/stored_schedule.hpp"

#include "perdure/persistence/detail/stored_actor.hpp"
#include "perdure/schedule/detail/schedule_actor.hpp"

namespace perdure::detail::scheduling {

ScheduleStatus statusOf(std::string_view name, const ScheduleState& state) {
  const auto& [timing, action, options] = state.definition.value();
  const Progress& progress = state.progress;
  std::string destination = action.parcel.destination();
  if (action.kind == Action::Kind::Start) destination.erase(destination.rfind('/'));
  return {.name = std::string(name),
          .timing = timing,
          .options = options,
          .destination = std::move(destination),
          .paused = progress.paused,
          .next = progress.paused ? std::nullopt : std::optional(progress.next),
          .firings = progress.firings,
          .lastFiring = progress.lastFiring,
          .lastSkipped = progress.lastSkipped,
          .lastRun = std::string(progress.lastRun.id()),
          .lastRejection = progress.lastRejection};
}

Task<Result<std::vector<ScheduleStatus>>> readSchedules(Journal& journal, std::string after,
                                                        std::size_t limit) {
  const StateType& type = *Persistence::stateTypeOf(static_cast<const ScheduleActor*>(nullptr));
  std::vector<ScheduleStatus> statuses;
  while (statuses.size() < limit) {
    const IndexRange range{std::string(indexName), after + '\0'};
    auto listing = journal.readIndex(range, limit - statuses.size());
    PERDURE_TRY(const std::vector<IndexRow> rows, co_await listing);
    if (rows.empty()) break;
    for (const IndexRow& row : rows) {
      after = row.key;
      auto reading = readStoredState(journal, row.actor, type);
      const Result<StoredState> stored = co_await reading;
      if (stored) {
        const auto& state = *static_cast<const ScheduleState*>(stored->state.get());
        if (state.definition) statuses.push_back(statusOf(row.key, state));
        continue;
      }
      const Error& error = stored.error();
      if (error.code != ErrorCode::Corrupt && error.code != ErrorCode::Invalid) {
        co_return fail(error);
      }
      ScheduleStatus& unreadable = statuses.emplace_back();
      unreadable.name = row.key;
      unreadable.lastRejection = "the schedule cannot be read: " + error.message;
    }
  }
  co_return statuses;
}

}  // namespace perdure::detail::scheduling
