#include "perdure/schedule/detail/schedule_actor.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "perdure/core/detail/propagate.hpp"
#include "perdure/runtime/offload.hpp"
#include "perdure/runtime/timeout.hpp"
#include "perdure/schedule/detail/clock_watcher.hpp"
#include "perdure/schedule/detail/plan.hpp"
#include "perdure/schedule/detail/run_id.hpp"
#include "perdure/schedule/detail/stored_schedule.hpp"
#include "perdure/system/system.hpp"

namespace perdure::detail::scheduling {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view timerKey = "next";
/// These two pace a backlog, and bound what waits for a destination that is down.
constexpr std::size_t mostFiringsPerWrite = 32;
constexpr std::size_t mostUnconfirmed = 256;
/// For an answer about the last firing. The schedule takes no other message meanwhile.
constexpr Duration patience = 2s;
constexpr std::size_t longestRejection = 1000;

/// An actor, or a kind of workflows.
std::string destinationOf(const Action& action) {
  std::string destination = action.parcel.destination();
  if (action.kind == Action::Kind::Start) destination.erase(destination.rfind('/'));
  return destination;
}

Task<Result<Calendar>> calendarOf(Timing timing) {
  if (timing.expression.empty()) co_return Calendar::of(timing);
  const auto reading = [&timing] { return Calendar::of(timing); };
  co_return co_await offload(reading);
}

/// A clock that went back and now leaps to where it was has been wrong in between. The times that
/// it leaps over are not owed: they had passed before, perhaps before the schedule existed.
void undoRewind(Progress& progress, const Calendar& calendar, Timestamp time) {
  if (!progress.beforeRewind || time < progress.beforeRewind->first) return;
  const auto [clock, next] = *std::exchange(progress.beforeRewind, std::nullopt);
  if (progress.next >= clock - clockTolerance) return;
  progress.next = std::max(progress.next, calendar.after(std::min(clock, next - 1us)));
}

}  // namespace

Result<void> ScheduleActor::checkDeclared() const {
  if (state().definition) return {};
  return fail(ErrorCode::NotFound, fmt::format("no schedule \"{}\" is declared", id()));
}

Task<Result<void>> ScheduleActor::loadCalendar() {
  if (calendar_) co_return {};
  auto loading = calendarOf(state().definition->timing);
  PERDURE_TRY(calendar_, co_await loading);
  co_return {};
}

void ScheduleActor::store(Batch batch, Progress progress, Timestamp wake) {
  // Only `rewind` takes it back.
  if (const Timestamp time = now(); time > progress.clock + clockTolerance) progress.clock = time;
  if (progress.clock != state().progress.clock) {
    batch.add(indexAs(clockIndex, clockKey(progress.clock)));
  }
  batch.add(progress.paused ? unschedule(timerKey) : schedule<Tick>(timerKey, wake));
  batch.add(event<Progress>(progress));
  persistAsync(batch);
}

bool ScheduleActor::rewind(Progress& progress, const Calendar& calendar, Timestamp since) {
  const Timestamp time = now();
  if (progress.clock < time + clockTolerance) return false;
  if (!progress.beforeRewind) progress.beforeRewind = {progress.clock, progress.next};
  progress.next =
      std::min(progress.next, progress.fired.firstOpen(calendar, calendar.after(since)));
  system().log(
      LogLevel::Warning,
      fmt::format("the clock has gone back from {}: the schedule \"{}\" goes on at {}, the "
                  "first of its times that has not fired",
                  spellTime(progress.clock), id(), spellTime(progress.next)));
  progress.clock = time;
  progress.firedAt = std::min(progress.firedAt, time);
  return true;
}

Task<Result<void>> ScheduleActor::handle(Rewind request) {
  if (!state().definition) co_return {};
  PERDURE_CHECK(co_await loadCalendar());
  Progress progress = state().progress;
  if (rewind(progress, *calendar_, request.since)) store({}, progress, progress.next);
  co_return {};
}

// A firing that is already owed stays so under a new timing. Otherwise a deploy that changes the
// timing would lose the firing that fell between the old program and the new.
Task<Result<void>> ScheduleActor::handle(Definition definition) {
  const std::optional<Definition>& old = state().definition;
  if (old == definition) co_return {};
  auto loading = calendarOf(definition.timing);
  PERDURE_TRY(const Calendar calendar, co_await loading);
  Progress progress = state().progress;
  if (const Timestamp time = now();
      !old || (old->timing != definition.timing && progress.next > time)) {
    progress.next = progress.fired.firstOpen(calendar, calendar.after(time));
  }
  Batch batch;
  if (!old) batch.add(indexAs(indexName, id()));
  batch.add(event<Definition>(definition));
  if (old && destinationOf(old->action) != destinationOf(definition.action)) progress.lastRun = {};
  store(std::move(batch), progress, progress.next);
  calendar_.reset();  // the write may have been refused
  co_return {};
}

Task<Result<void>> ScheduleActor::handle(SetPaused request) {
  PERDURE_CHECK(checkDeclared());
  Progress progress = state().progress;
  if (progress.paused == request.paused) co_return {};
  progress.paused = request.paused;
  if (!progress.paused) {
    PERDURE_CHECK(co_await loadCalendar());
    progress.next = progress.fired.firstOpen(*calendar_, calendar_->after(now()));
  }
  store({}, progress, progress.next);
  co_return {};
}

Task<Result<void>> ScheduleActor::handle(Trigger) {
  PERDURE_CHECK(checkDeclared());
  const Result<bool> busy = co_await isBusy();
  if (!busy) {
    co_return fail(ErrorCode::Unavailable,
                   "cannot tell whether its last run has ended: " + busy.error().message);
  }
  if (*busy) co_return fail("its last firing has not finished, and the schedule allows no overlap");
  if (unconfirmedCount() >= mostUnconfirmed) {
    co_return fail(ErrorCode::Full,
                   fmt::format("{} firings are waiting for their destination", mostUnconfirmed));
  }
  Progress progress = state().progress;
  Batch batch;
  PERDURE_CHECK(addFiring(batch, progress, now(), true));
  store(std::move(batch), progress, progress.next);
  co_return {};
}

Task<void> ScheduleActor::handle(Remove) {
  if (state().definition) persistAsync(purge());
  calendar_.reset();
  co_return;
}

Task<Result<ScheduleStatus>> ScheduleActor::handle(Show) {
  PERDURE_CHECK(checkDeclared());
  co_return statusOf(id(), state());
}

Task<Result<void>> ScheduleActor::handle(Tick) {
  if (!state().definition || state().progress.paused) co_return {};
  PERDURE_CHECK(co_await loadCalendar());
  const Result<bool> busy = co_await isBusy();
  const Timestamp time = now();
  Progress progress = state().progress;
  undoRewind(progress, *calendar_, time);
  const std::size_t room = mostUnconfirmed - std::min(mostUnconfirmed, unconfirmedCount());
  const Plan plan = busy && progress.next <= time
                        ? planFirings(*calendar_, state().definition->options, progress.next, time,
                                      *busy, std::min(room, mostFiringsPerWrite))
                        : Plan{{}, std::nullopt, progress.next};
  const Timestamp wake = plan.next <= time && plan.firings.empty() ? nextLook() : plan.next;
  if (plan.next == state().progress.next && time <= progress.clock + clockTolerance) {
    persistAsync(schedule<Tick>(timerKey, wake));
    co_return {};
  }

  Batch batch;
  if (plan.skipped) {
    progress.lastSkipped = plan.skipped;
    system().log(LogLevel::Info,
                 fmt::format("the schedule \"{}\" skips its firings from {} to {}", id(),
                             spellTime(progress.next), spellTime(*plan.skipped)));
  }
  for (const Timestamp due : plan.firings) {
    if (progress.fired.contains(due)) continue;
    PERDURE_CHECK(addFiring(batch, progress, due, false));
    progress.fired.add(*calendar_, due);
  }
  progress.next = progress.fired.firstOpen(*calendar_, plan.next);
  store(std::move(batch), progress, std::max(wake, progress.next));
  co_return {};
}

// The pause grows with the age of the last firing, so a long run costs few looks and a short one
// little delay.
Timestamp ScheduleActor::nextLook() const {
  const Timestamp time = now();
  return time + std::clamp<Timestamp::duration>((time - state().progress.firedAt) / 8, 10ms, 1min);
}

Task<Result<bool>> ScheduleActor::isBusy() {
  if (state().definition->options.overlap == Overlap::Allow) co_return false;
  // A crash may have lost the settlement of a firing that finished long ago.
  if (!std::exchange(looked_, true) && unconfirmedCount() != 0) {
    auto settling = timeout(patience, unconfirmedAtMost(0));
    if (const Result<void> settled = co_await settling;
        !settled && settled.error().code != ErrorCode::TimedOut) {
      co_return fail(settled.error());
    }
  }
  // A firing of an earlier definition may never get through, and must not hold this one up.
  const Action& action = state().definition->action;
  const std::string wanted = destinationOf(action);
  for (const std::string& each : unconfirmedDestinations()) {
    if (action.kind == Action::Kind::Start ? each.starts_with(wanted + '/') : each == wanted)
      co_return true;
  }
  if (state().progress.lastRun.id().empty()) co_return false;
  const RunRef run(state().progress.lastRun.withTimeout(patience));
  const Result<RunStatus> status = co_await run.status();
  if (status) co_return status->ended == std::nullopt;
  // Its start is settled, so it was rejected, or has ended and been purged.
  if (status.error().code == ErrorCode::NotFound) co_return false;
  co_return fail(status.error());
}

Result<void> ScheduleActor::addFiring(Batch& batch, Progress& progress, Timestamp due,
                                      bool triggered) {
  const Action& action = state().definition->action;
  ++progress.firings;
  progress.lastFiring = due;
  progress.firedAt = now();
  progress.lastRun = {};
  if (action.kind == Action::Kind::Notify) {
    batch.add(
        deliver<Firing>(action.parcel.destinationAs<Messages<Firing>>(), std::string(id()), due));
    return {};
  }
  Parcel parcel = action.parcel;
  if (action.kind == Action::Kind::Start) {
    const auto trigger = triggered ? std::optional(progress.firings) : std::nullopt;
    PERDURE_GET(parcel, parcel.readdressed(runIdOf(id(), due, trigger)));
    progress.lastRun = parcel.destinationAs<workflow::RunProtocol>();
  }
  PERDURE_GET(Record delivery, parcel.delivery());
  batch.add(std::move(delivery));
  return {};
}

Task<Result<void>> ScheduleActor::onRejected(Unconfirmed delivery) {
  Progress progress = state().progress;
  const std::optional<Error>& error = delivery.lastError();
  progress.lastRejection = fmt::format("{}: {}", delivery.destination(),
                                       error ? error->message.substr(0, longestRejection) : "");
  system().log(LogLevel::Warning, fmt::format("a firing of the schedule \"{}\" was rejected by {}",
                                              id(), progress.lastRejection));
  if (state().definition) persistAsync(progress);
  co_return {};
}

}  // namespace perdure::detail::scheduling
