#include "perdure/queue/detail/waiters.hpp"

namespace perdure::queue::detail {

void Waiters::offer(std::string_view queue, const std::function<bool()>& available) {
  const auto line = lines_.find(queue);
  if (line == lines_.end()) return;
  // The line is erased with its last waiter, so its end cannot be asked for afterwards.
  auto next = line->second.begin();
  for (auto left = line->second.size(); left > 0 && available(); --left) {
    auto& waiter = **next++;
    if (!waiter.take_()) continue;
    waiter.leave();
    waiter.notifier_.notify();
  }
}

Waiter::Waiter(Waiters& waiters, const std::vector<std::string>& queues, Notifier& notifier,
               std::function<bool()> take)
    : waiters_(waiters), notifier_(notifier), take_(std::move(take)) {
  for (const auto& queue : queues) {
    const auto line = waiters_.lines_.try_emplace(queue).first;
    places_.emplace_back(line, line->second.insert(line->second.end(), this));
  }
  if (!places_.empty()) ++waiters_.size_;
}

void Waiter::leave() {
  if (!places_.empty()) --waiters_.size_;
  for (const auto& [line, place] : places_) {
    line->second.erase(place);
    if (line->second.empty()) waiters_.lines_.erase(line);
  }
  places_.clear();
}

}  // namespace perdure::queue::detail
