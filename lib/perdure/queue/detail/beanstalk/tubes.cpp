#include "perdure/queue/detail/beanstalk/tubes.hpp"

namespace perdure::queue::detail::beanstalk {

// The other protocol fills and empties queues too, so every look-up checks with the backlog.
Tube* Tubes::find(std::string_view name) {
  const auto found = byName_.find(name);
  if (found == byName_.end()) return backlog_.queue(name) ? &create(name) : nullptr;
  if (needed(found->second)) return &found->second;
  review(found->second);
  return nullptr;
}

Tube* Tubes::open(std::string_view name) {
  if (auto* tube = find(name)) return tube;
  const auto limit = maxEmptyTubes + backlog_.names().size();
  if (order_.size() >= limit && all().size() >= limit) return nullptr;
  return &create(name);
}

void Tubes::review(Tube& tube) {
  if (needed(tube)) return;
  order_[tube.position] = order_.back();
  order_.back()->position = tube.position;
  order_.pop_back();
  paused_.erase({tube.pausedUntil, tube.name});
  byName_.erase(byName_.find(tube.name));
}

const std::vector<Tube*>& Tubes::all() {
  for (auto i = order_.size(); i > 0; --i) review(*order_[i - 1]);
  for (const auto& entry : backlog_.names()) find(entry.first);
  return order_;
}

void Tubes::pause(Tube& tube, Timestamp now, std::uint32_t seconds) {
  paused_.erase({tube.pausedUntil, tube.name});
  tube.pauseSeconds = seconds;
  tube.pausedUntil = now + std::chrono::seconds(seconds);
  if (seconds > 0) paused_.emplace(tube.pausedUntil, tube.name);
}

Timestamp Tubes::nextResumption() const {
  return paused_.empty() ? Timestamp::max() : paused_.begin()->first;
}

std::string Tubes::resumeNext() {
  auto name = std::move(paused_.extract(paused_.begin()).value().second);
  byName_.at(name).pauseSeconds = 0;
  return name;
}

bool Tubes::needed(const Tube& tube) const {
  return tube.users > 0 || tube.watchers > 0 || tube.name == defaultTube ||
         backlog_.queue(tube.name);
}

Tube& Tubes::create(std::string_view name) {
  auto& tube = byName_[std::string(name)];
  tube.name = name;
  tube.position = order_.size();
  order_.push_back(&tube);
  return tube;
}

}  // namespace perdure::queue::detail::beanstalk
