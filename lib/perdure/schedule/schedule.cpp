#include "perdure/schedule/schedule.hpp"

#include <fmt/format.h>

#include "perdure/schedule/detail/clock_watcher.hpp"
#include "perdure/schedule/detail/schedule_actor.hpp"
#include "perdure/system/check.hpp"

namespace perdure {
namespace {

namespace scheduling = detail::scheduling;

Task<Result<void>> refuseDeclaring(ErrorCode code, std::string why) {
  co_return fail(code, "cannot declare a schedule: " + why);
}

Task<Result<std::vector<ScheduleStatus>>> readStatuses(Schedules schedules, IndexQuery index,
                                                       std::string after, std::size_t limit) {
  std::vector<ScheduleStatus> statuses;
  for (bool more = true; more;) {
    const std::size_t wanted = limit - statuses.size();
    const IndexQuery page = index.from(after + '\0');
    PERDURE_TRY(const auto entries, co_await page.read(wanted));
    for (const IndexEntry& entry : entries) {
      after = entry.key;
      const Schedule each = schedules[entry.id];
      Result<ScheduleStatus> status = co_await each.status();
      if (!status && status.error().code != ErrorCode::NotFound) co_return fail(status.error());
      if (status) statuses.push_back(std::move(*status));
    }
    more = entries.size() == wanted && statuses.size() < limit;
  }
  co_return statuses;
}

void checkSchedule(const scheduling::ScheduleState& state, ActorCheck& actor) {
  if (!state.definition) return;
  actor.checkParcel(state.definition->action.parcel);
  if (const auto calendar = detail::Calendar::of(state.definition->timing); !calendar) {
    actor.report({.reason = calendar.error().message});
  }
}

}  // namespace

ScheduleAction ScheduleAction::notify(const ActorRef<Messages<Firing>>& destination) {
  return {Kind::Notify, Parcel::of(makeDelivery<Firing>(destination))};
}

Task<Result<void>> Schedule::declare(const Timing& timing, const ScheduleAction& action,
                                     ScheduleOptions options) const {
  if (!action.parcel_) {
    return refuseDeclaring(action.parcel_.error().code, action.parcel_.error().message);
  }
  if (name().size() > maxScheduleNameSize) {
    return refuseDeclaring(ErrorCode::TooLarge, fmt::format("its name has up to {} bytes, not {}",
                                                            maxScheduleNameSize, name().size()));
  }
  if (action.parcel_->size() > maxScheduledSize) {
    return refuseDeclaring(ErrorCode::TooLarge,
                           fmt::format("its message or input takes up to {} bytes, not {}",
                                       maxScheduledSize, action.parcel_->size()));
  }
  if (options.lateAfter <= Duration()) {
    return refuseDeclaring(ErrorCode::Invalid, "ScheduleOptions::lateAfter is positive");
  }
  const scheduling::Definition definition{timing, {action.kind_, *action.parcel_}, options};
  return actor_.ask(definition);
}

Task<Result<void>> Schedule::pause() const { return actor_.ask<scheduling::SetPaused>(true); }
Task<Result<void>> Schedule::resume() const { return actor_.ask<scheduling::SetPaused>(false); }
Task<Result<void>> Schedule::trigger() const { return actor_.ask<scheduling::Trigger>(); }
Task<Result<void>> Schedule::remove() const { return actor_.ask<scheduling::Remove>(); }
Task<Result<ScheduleStatus>> Schedule::status() const { return actor_.ask<scheduling::Show>(); }

Schedules::Schedules(System& system)
    : entities_(system.entities<scheduling::Protocol>(scheduling::kindName)),
      index_(system.index(scheduling::indexName)) {}

Task<Result<std::vector<ScheduleStatus>>> Schedules::list(std::string_view after,
                                                          std::size_t limit) const {
  return readStatuses(*this, index_, std::string(after), limit);
}

Schedules hostSchedules(System& system) {
  system.host<scheduling::ScheduleActor>(scheduling::kindName);
  system.spawn<scheduling::ClockWatcher>(scheduling::clockWatcherName);
  addCheck<scheduling::ScheduleActor>(system, scheduling::kindName, checkSchedule);
  return Schedules(system);
}

}  // namespace perdure
