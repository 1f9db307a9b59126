#include "perdure/actor/detail/fault_log.hpp"

#include <chrono>

#include "perdure/runtime/detail/platform.hpp"

namespace perdure::detail {
namespace {

/// A failed entity that nothing loads for this long has no work that waits for it.
constexpr Duration failureKeptFor = std::chrono::minutes(10);

}  // namespace

FaultLog::Streak::Streak(FaultLog& log, const Target& actor)
    : key(actor.key().bytes()),
      hash(actor.hash()),
      since(log.scheduler_.platform().wallClock()),
      log_(log) {}

[[gnu::noinline]] FaultLog::Streak* FaultLog::lookUp(const Target& actor) {
  const auto found = streaks_.find(actor.key().bytes());
  return found != streaks_.end() ? &found->second : nullptr;
}

void FaultLog::add(const Target& actor, const Error& error) {
  Streak& streak =
      streaks_.try_emplace(std::string(actor.key().bytes()), *this, actor).first->second;
  streak.cancelTimer();
  ++streak.faults;
  streak.number = ++lastNumber_;
  streak.reason = error.message;
  streak.culprit.reset();
  streak.nextStart.reset();
  streak.isDown = true;
}

void FaultLog::startsAfter(const Target& actor, Duration pause) {
  if (Streak* streak = find(actor)) {
    streak->nextStart =
        scheduler_.platform().wallClock() + std::chrono::ceil<Timestamp::duration>(pause);
  }
}

void FaultLog::gaveUp(const Target& actor, const Error& error) {
  if (find(actor) == nullptr) add(actor, error);
  Streak& streak = *find(actor);
  streak.reason = error.message;
  streak.hasFailed = true;
}

void FaultLog::started(const Target& actor, Duration probation) {
  Streak* streak = find(actor);
  if (streak == nullptr) return;
  streak->isDown = streak->hasFailed = false;
  streak->nextStart.reset();
  scheduler_.startTimer(*streak, probation);
}

void FaultLog::unloaded(const Target& actor) {
  Streak* streak = find(actor);
  if (streak == nullptr) return;
  if (!streak->hasFailed) return streak->expired();
  streak->nextStart.reset();
  scheduler_.startTimer(*streak, failureKeptFor);
}

void FaultLog::dropped(const Target& actor, const RawId& id) {
  Streak* streak = find(actor);
  if (streak != nullptr && streak->culprit && streak->culprit->id == id) streak->expired();
}

void FaultLog::forget(const Target& actor) {
  if (Streak* streak = find(actor)) streak->expired();
}

}  // namespace perdure::detail
