#include "perdure/queue/detail/beanstalk/reservations.hpp"

namespace perdure::queue::detail::beanstalk {

void Reservations::note(std::uint64_t id) {
  erase(id);
  // Expired ones come first, and are forgotten faster than new ones are added.
  for (int i = 0; i < 2 && !empty() && !holds(byDeadline_.front().id); ++i)
    erase(byDeadline_.front().id);
  const auto jobHistory = backlog_.jobHistory(id);
  byId_.insert({id, jobHistory.mark, jobHistory.leases});
  byDeadline_.insert({jobHistory.mark, id});
}

void Reservations::erase(std::uint64_t id) {
  const auto* reservation = byId_.find(id);
  if (reservation == nullptr) return;
  byDeadline_.erase({reservation->mark, id});
  byId_.erase(id);
}

bool Reservations::holds(std::uint64_t id) const {
  const auto* reservation = byId_.find(id);
  return reservation != nullptr && backlog_.current({id, reservation->lease});
}

// Leases expire in the order of the timetable, so those that rank below its front have all ended.
std::optional<Timestamp> Reservations::firstDeadline() {
  while (!backlog_.timetable().empty()) {
    const auto* first = byDeadline_.lowerBound(backlog_.timetable().front());
    if (first == nullptr) break;
    const auto id = first->id;
    if (holds(id)) return backlog_.jobHistory(id).until();
    erase(id);
  }
  return std::nullopt;
}

Ids Reservations::takeSome() {
  Ids ids;
  for (std::size_t count = 0; count < maxBatch && !empty(); ++count) {
    const auto id = byId_.front().id;
    if (holds(id)) ids.push_back(id);
    erase(id);
  }
  return ids;
}

}  // namespace perdure::queue::detail::beanstalk
