#include "perdure/persistence/detail/timer_driver.hpp"

#include <algorithm>
#include <memory>

#include "perdure/actor/detail/shard.hpp"
#include "perdure/core/detail/probe.hpp"
#include "perdure/persistence/detail/durable_cell.hpp"
#include "perdure/persistence/detail/durable_shard.hpp"

namespace perdure::detail {
namespace {

constexpr int mostTimersAtOnce = 4096;

}  // namespace

Duration napUntil(Timestamp due, Platform& platform) {
  const Timestamp now = platform.wallClock();
  const Timestamp::duration longest =
      platform.wallClockMayJump() ? std::chrono::seconds(10) : std::chrono::years(1);
  return std::clamp(due, now, now + longest) - now;
}

struct TimerDriver::Pause final : Timer, ListHook<> {
  Pause(TimerDriver& owner, const DurableTimer& durableTimer)
      : timerDriver(owner), key(durableTimer.key), id(durableTimer.id) {}

  void expired() override {
    const std::unique_ptr<Pause> self(this);
    if (DurableTimer* durableTimer = timerDriver.find(key, id)) {
      durableTimer->lastFailure->pause = nullptr;
      timerDriver.timers_.putBack(*durableTimer);
    }
    timerDriver.wakeForNext();
  }

  TimerDriver& timerDriver;
  std::string key;
  RawId id;
};

void TimerDriver::halt() {
  watched_.unlink();
  cancelTimer();
  while (const Pause* pause = pauses_.popFront()) delete pause;
}

Timestamp TimerDriver::now() const { return cell_.shard().scheduler().platform().wallClock(); }

void TimerDriver::set() {
  if (watched_.linked() && !timers_.anyUnderWay()) watched_.unlink();
  wakeForNext();
}

void TimerDriver::watch() {
  if (!watched_.linked()) cell_.durableShard().watchedTimers().pushBack(watched_);
}

void TimerDriver::wakeForNext() {
  const Timestamp next = timers_.nextToTake();
  if (next == never) return cancelTimer();
  if (pending() && setFor_ <= next) return;
  setFor_ = next;
  cell_.shard().scheduler().startTimer(*this, napUntil(next, cell_.shard().scheduler().platform()));
}

void TimerDriver::expired() {
  const Timestamp time = now();
  // `set` comes back for the rest in the next tick.
  for (int count = 0; count < mostTimersAtOnce; ++count) {
    const DurableTimer* due = timers_.take(time);
    if (due == nullptr) break;
    watch();
    auto* note = new LedgerNote(Envelope::Type::DurableTimer, cell_.target(), due->id);
    note->subject.place = due->key;
    cell_.addNote(*note);
  }
  set();
}

DurableTimer* TimerDriver::find(std::string_view key, const RawId& id) const {
  DurableTimer* durableTimer = timers_.find(key);
  return durableTimer != nullptr && durableTimer->id == id ? durableTimer : nullptr;
}

DurableTimer* TimerDriver::stillDue(const LedgerNote& note) {
  DurableTimer* durableTimer = find(note.subject);
  if (durableTimer == nullptr || durableTimer->due <= now()) return durableTimer;
  probe<"timers: the clock goes back while one is in the mailbox">();
  timers_.putBack(*durableTimer);
  set();
  return nullptr;
}

void TimerDriver::park(const LedgerNote& note) {
  DurableTimer* durableTimer = find(note.subject);
  if (durableTimer == nullptr || durableTimer->lastFailure != nullptr) return;
  timers_.setParked(*durableTimer, true);
  if (!timers_.anyUnderWay()) watched_.unlink();
}

void TimerDriver::retry(const LedgerNote& note, const PersistenceOptions& options) {
  DurableTimer* durableTimer = find(note.subject);
  if (durableTimer == nullptr) return;
  timers_.setParked(*durableTimer, false);
  watch();
  Duration after = options.redeliverAfter;
  for (auto left = durableTimer->failures++; left > 0 && after < options.maxRedeliverAfter;
       --left) {
    after = std::min(2 * after, options.maxRedeliverAfter);
  }
  auto* pause = new Pause(*this, *durableTimer);
  pauses_.pushBack(*pause);
  cell_.shard().scheduler().startTimer(*pause, after);
  durableTimer->lastFailure = std::make_unique<TimerFailure>(TimerFailure{
      note.answer.error->message, now() + std::chrono::ceil<Timestamp::duration>(after), pause});
}

void TimerDriver::retryNow(const DurableTimer& durableTimer) {
  invariant(cell_.isStoring(), "a timer's pause lasts only until its driver halts");
  const TimerFailure* failure = durableTimer.lastFailure.get();
  if (failure == nullptr || failure->pause == nullptr) return;
  cell_.shard().scheduler().startTimer(*failure->pause, Duration());
}

}  // namespace perdure::detail
