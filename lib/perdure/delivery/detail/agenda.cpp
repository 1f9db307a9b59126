#include "perdure/delivery/detail/agenda.hpp"

namespace perdure::detail {

void Appointment::write(std::string& frames) const {
  LedgerWriter(frames, LedgerTag::Schedule).id(id).time(due).bytes(key).fixed(type).rest(payload);
}

Appointment* Agenda::find(std::string_view key) {
  const auto place = byKey_.find(key);
  return place == byKey_.end() ? nullptr : &place->second;
}

Appointment& Agenda::set(std::string_view key, const RawId& id, Timestamp due, std::uint64_t type,
                         std::string_view payload) {
  remove(key);
  auto& [storedKey, appointment] = *byKey_.try_emplace(std::string(key)).first;
  appointment.key = storedKey;
  appointment.id = id;
  appointment.due = due;
  appointment.type = type;
  appointment.payload = payload;
  byDue_[{due, id.sequence}] = &appointment;
  putBack(appointment);
  return appointment;
}

void Agenda::remove(std::string_view key) {
  const auto place = byKey_.find(key);
  if (place == byKey_.end()) return;
  const Appointment& appointment = place->second;
  byDue_.erase({appointment.due, appointment.id.sequence});
  waiting_.erase({appointment.due, appointment.id.sequence});
  byKey_.erase(place);
}

Appointment* Agenda::take(Timestamp now) {
  return nextToTake() <= now ? waiting_.extract(waiting_.begin()).mapped() : nullptr;
}

void Agenda::putBack(Appointment& taken) { waiting_[{taken.due, taken.id.sequence}] = &taken; }

}  // namespace perdure::detail
