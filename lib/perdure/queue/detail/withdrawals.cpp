#include "perdure/queue/detail/withdrawals.hpp"

#include <algorithm>
#include <utility>

#include "perdure/queue/client.hpp"

namespace perdure::queue::detail {

void Withdrawals::recordAnswer(std::uint64_t id, const std::vector<Received>& messages,
                               const Backlog& backlog) {
  if (id == 0 || messages.empty()) return;
  // Each new answer pays for a look at a few others, in turn, so none has to sweep them all.
  auto next = answers_.upper_bound(sweptUpTo_);
  for (auto left = std::min(sweptPerAnswer, answers_.size()); left > 0; --left) {
    if (next == answers_.end()) next = answers_.begin();
    sweptUpTo_ = next->first;
    // The leases of an answer that never arrived end together, so the first speaks for all.
    next = backlog.current(next->second.front()) ? std::next(next) : answers_.erase(next);
  }
  answers_[id] = receiptsOf(messages);
}

std::vector<Receipt> Withdrawals::withdraw(std::uint64_t id) {
  if (id == 0) return {};
  if (auto answer = answers_.extract(id)) return std::move(answer.mapped());
  if (withdrawn_.insert(id).second) withdrawnInOrder_.push_back(id);
  if (withdrawnInOrder_.size() > rememberedIds) {
    withdrawn_.erase(withdrawnInOrder_.front());
    withdrawnInOrder_.pop_front();
  }
  if (const auto waiter = waiting_.find(id); waiter != waiting_.end()) waiter->second->notify();
  return {};
}

}  // namespace perdure::queue::detail
