#include "perdure/delivery/detail/timer_table.hpp"

#include "perdure/core/detail/invariant.hpp"

namespace perdure::detail {

void DurableTimer::write(std::string& frames) const {
  LedgerWriter(frames, LedgerTag::Schedule).id(id).time(due).bytes(key).fixed(type).rest(payload);
}

DurableTimer* TimerTable::find(std::string_view key) {
  const auto place = byKey_.find(key);
  return place == byKey_.end() ? nullptr : &place->second;
}

DurableTimer& TimerTable::set(std::string_view key, const RawId& id, Timestamp due,
                              std::uint64_t type, std::string_view payload) {
  remove(key);
  auto& [storedKey, durableTimer] = *byKey_.try_emplace(std::string(key)).first;
  durableTimer.key = storedKey;
  durableTimer.id = id;
  durableTimer.due = due;
  durableTimer.type = type;
  durableTimer.payload = payload;
  byDue_[{due, id.sequence}] = &durableTimer;
  putBack(durableTimer);
  return durableTimer;
}

void TimerTable::remove(std::string_view key) {
  const auto place = byKey_.find(key);
  if (place == byKey_.end()) return;
  DurableTimer& durableTimer = place->second;
  setParked(durableTimer, false);
  byDue_.erase({durableTimer.due, durableTimer.id.sequence});
  waiting_.erase({durableTimer.due, durableTimer.id.sequence});
  byKey_.erase(place);
}

DurableTimer* TimerTable::take(Timestamp now) {
  return nextToTake() <= now ? waiting_.extract(waiting_.begin()).mapped() : nullptr;
}

void TimerTable::putBack(DurableTimer& taken) {
  invariant(find(taken.key) == &taken, "only a timer that is still set waits again");
  waiting_[{taken.due, taken.id.sequence}] = &taken;
}

}  // namespace perdure::detail
