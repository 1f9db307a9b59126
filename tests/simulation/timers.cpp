// A durable timer fires once, never early, and never after it was replaced or removed.
#include "simulation/workload.hpp"

namespace perdure::simulated::timers {

using namespace std::chrono_literals;

struct Alarm {
  std::uint32_t key = 0;
  std::uint64_t token = 0;
  Timestamp due{};
  PERDURE_RECORD("timers.alarm", key, token, due);
};
struct Cleared {
  std::uint32_t key = 0;
  PERDURE_RECORD("timers.cleared", key);
};

struct Alarms {
  using Events = perdure::Events<Alarm, Cleared>;
  std::map<std::uint32_t, std::uint64_t> pending;
  std::vector<std::uint64_t> everSet;

  void apply(const Alarm& event) {
    pending[event.key] = event.token;
    if (event.token != 0) everSet.push_back(event.token);
  }
  void apply(const Cleared& event) { pending.erase(event.key); }
  PERDURE_RECORD("timers.alarms", pending, everSet);
};

struct Set {
  Alarm alarm;
  PERDURE_RECORD("timers.set", alarm);
};
struct Clear {
  std::uint32_t key = 0;
  PERDURE_RECORD("timers.clear", key);
};
struct ShowAlarms {
  using Reply = Alarms;
  PERDURE_RECORD("timers.showAlarms");
};

class Timers final : public Workload {
 public:
  using Workload::Workload;
  void host(System& system) override;
  Task<void> act(System& system) override;
  Task<Result<void>> check(System& system) override;

  Timestamp soon() {
    return trial.trueTime() - 1ms +
           std::chrono::microseconds(trial.below(trial.oneIn(10) ? 3'000'000 : 30'000));
  }

 private:
  std::uint32_t clocks_ = 1 + trial.below(6);
  std::uint32_t keys_ = 1 + trial.below(8);
  Requests requests_;
};

class AlarmClock : public Subject<Timers, Alarms, Messages<Set, Clear, Alarm, ShowAlarms>> {
 public:
  using Subject::Subject;

  Task<void> handle(Set request) {
    co_await trial_.misbehave();
    co_await set(request.alarm);
  }

  Task<void> handle(Clear request) {
    co_await trial_.misbehave();
    persistAsync(event<Cleared>(request.key), unschedule(std::to_string(request.key)));
  }

  Task<Result<void>> handle(Alarm alarm) {
    trial_.expectUnprompted();
    trial_.expect(now() >= alarm.due, "no timer fires early");
    const auto found = state().pending.find(alarm.key);
    trial_.expect(found != state().pending.end() && found->second == alarm.token,
                  "a timer that fired, was replaced or was removed does not fire");
    co_await trial_.misbehave();
    if (trial_.stormy && trial_.oneIn(20)) co_return fail(ErrorCode::Unavailable, "busy");
    if (alarm.token != 0 && trial_.oneIn(4)) {
      const Alarm snooze{alarm.key, 0, workload_.soon()};
      co_await set(snooze);
    } else {
      co_await persistAsync<Cleared>(alarm.key);
    }
    co_return {};
  }

  Task<Alarms> handle(ShowAlarms) { co_return state(); }

 private:
  Task<void> set(Alarm alarm) {
    Record timer = schedule(std::to_string(alarm.key), alarm.due, alarm);
    if (trial_.oneIn(2)) {
      co_await persist(alarm, std::move(timer));
    } else {
      persistAsync(alarm, std::move(timer));
    }
  }
};

void Timers::host(System& system) { trial.host<AlarmClock>(system, "alarm", this); }

Task<void> Timers::act(System& system) {
  const auto clock = trial.entity<AlarmClock>(system, "alarm", trial.below(clocks_));
  const auto key = static_cast<std::uint32_t>(trial.below(keys_));
  if (trial.oneIn(4)) {
    [[maybe_unused]] const Result<void> mayFail = co_await clock.ask<Clear>(key);
    co_return;
  }
  const Alarm alarm{key, requests_.begin(), soon()};
  const Result<void> answer = co_await clock.ask<Set>(alarm);
  requests_.answered(alarm.token, answer);
}

Task<Result<void>> Timers::check(System& system) {
  std::vector<std::uint64_t> stored;
  for (std::uint32_t number = 0; number < clocks_; ++number) {
    const auto clock = trial.entity<AlarmClock>(system, "alarm", number);
    PERDURE_TRY(const Alarms alarms, co_await clock.ask<ShowAlarms>());
    trial.expect(alarms.pending.empty(), "every timer fires in the end");
    stored.insert(stored.end(), alarms.everSet.begin(), alarms.everSet.end());
  }
  requests_.check(trial, stored);
  co_return {};
}

const Registered<Timers> registered("timers");
const RegisteredShared<Timers> registeredShared("timers");

}  // namespace perdure::simulated::timers
