#include "perdure/persistence/detail/alarm.hpp"

#include <algorithm>
#include <memory>

#include "perdure/actor/detail/shard.hpp"
#include "perdure/persistence/detail/durable_cell.hpp"

namespace perdure::detail {

Duration napUntil(Timestamp due, Timestamp now) {
  constexpr Timestamp::duration longest = std::chrono::seconds(10);
  return std::clamp(due, now, now + longest) - now;
}

struct Alarm::Pause final : Timer, Link<> {
  Pause(Alarm& owner, const Appointment& appointment)
      : alarm(owner), key(appointment.key), id(appointment.id) {}

  void expired() override {
    const std::unique_ptr<Pause> self(this);
    if (Appointment* appointment = alarm.find(key, id)) alarm.agenda_.putBack(*appointment);
    alarm.set();
  }

  Alarm& alarm;
  std::string key;
  RawId id;
};

void Alarm::halt() {
  cancelTimer();
  while (const Pause* pause = pauses_.popFront()) delete pause;
}

Timestamp Alarm::now() const { return cell_.shard().scheduler().platform().wallClock(); }

void Alarm::set() {
  const Timestamp next = agenda_.nextToTake();
  if (next == never) return cancelTimer();
  if (pending() && setFor_ <= next) return;
  setFor_ = next;
  cell_.shard().scheduler().startTimer(*this, napUntil(next, now()));
}

void Alarm::expired() {
  const Timestamp time = now();
  while (const Appointment* due = agenda_.take(time)) {
    auto* note = new LedgerNote(Envelope::Type::Appointment, cell_.target(), due->id);
    note->subject.place = due->key;
    cell_.remind(*note);
  }
  set();
}

Appointment* Alarm::find(std::string_view key, const RawId& id) const {
  Appointment* appointment = agenda_.find(key);
  return appointment != nullptr && appointment->id == id ? appointment : nullptr;
}

Appointment* Alarm::stillDue(const LedgerNote& note) {
  Appointment* appointment = find(note.subject);
  if (appointment == nullptr || appointment->due <= now()) return appointment;
  agenda_.putBack(*appointment);
  set();
  return nullptr;
}

void Alarm::retry(const LedgerNote& note, const PersistenceOptions& options) {
  Appointment* appointment = find(note.subject);
  if (appointment == nullptr) return;
  Duration after = options.redeliverAfter;
  for (auto left = appointment->failures++; left > 0 && after < options.maxRedeliverAfter; --left) {
    after = std::min(2 * after, options.maxRedeliverAfter);
  }
  auto* pause = new Pause(*this, *appointment);
  pauses_.pushBack(*pause);
  cell_.shard().scheduler().startTimer(*pause, after);
}

}  // namespace perdure::detail
