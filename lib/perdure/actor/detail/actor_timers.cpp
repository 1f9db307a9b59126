#include "perdure/actor/detail/actor_timers.hpp"

#include <utility>

#include "perdure/actor/detail/cell.hpp"
#include "perdure/actor/detail/shard.hpp"
#include "perdure/runtime/detail/timer_wheel.hpp"

namespace perdure::detail {

class ActorTimers::Entry final : public Envelope, public Timer {
 public:
  Entry(Cell& cell, ByKey& all, std::string_view key, BodyPtr message)
      : Envelope(Type::Timer, cell.target(), std::move(message)),
        cell_(cell),
        all_(&all),
        place_(all.emplace(key, this).first) {}
  ~Entry() override { giveUpKey(); }

  void giveUpKey() {
    if (all_ != nullptr) std::exchange(all_, nullptr)->erase(place_);
  }

 private:
  void expired() override { cell_.addNote(*this); }

  Cell& cell_;
  ByKey* all_;
  ByKey::iterator place_;
};

void ActorTimers::start(Cell& cell, std::string_view key, Duration delay, BodyPtr message) {
  const std::string kept(key);  // it may point into the message that is cancelled
  cancel(kept);
  cell.shard().scheduler().startTimer(*new Entry(cell, byKey_, kept, std::move(message)), delay);
}

void ActorTimers::cancel(std::string_view key) {
  const auto place = byKey_.find(key);
  if (place != byKey_.end()) delete place->second;
}

void ActorTimers::cancelAll() {
  while (!byKey_.empty()) delete byKey_.begin()->second;
}

void ActorTimers::taken(Envelope& timer) { static_cast<Entry&>(timer).giveUpKey(); }

}  // namespace perdure::detail
