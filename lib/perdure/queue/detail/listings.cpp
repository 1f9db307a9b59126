#include "perdure/queue/detail/listings.hpp"

#include <algorithm>
#include <limits>

namespace perdure::queue::detail {
namespace {

/// The most bytes of contents in one reply, unless its first message alone has more.
constexpr std::size_t replyBytes = std::size_t{1} << 20;

}  // namespace

Ids firstToFit(const Backlog& backlog, const Index& index, std::size_t limit, IndexEntry from) {
  Ids ids;
  std::size_t bytes = 0;
  index.forEachFrom(from, [&](IndexEntry entry) {
    bytes += backlog.job(entry.id)->size;
    if (ids.size() >= limit || (bytes > replyBytes && !ids.empty())) return false;
    ids.push_back(entry.id);
    return true;
  });
  return ids;
}

std::vector<DeadLetter> deadLettersOf(const Backlog& backlog, const ListDead& page) {
  std::vector<DeadLetter> letters;
  const Queue* queue = backlog.queue(page.queue);
  if (queue == nullptr) return letters;
  const IndexEntry after{page.after, std::numeric_limits<std::uint64_t>::max()};
  const auto limit = std::min<std::size_t>(page.limit, maxBatch);
  for (const std::uint64_t id : firstToFit(backlog, queue->dead, limit, after)) {
    const JobHistory jobHistory = backlog.jobHistory(id);
    letters.push_back({.id = id, .position = jobHistory.mark, .attempts = jobHistory.attempts});
  }
  return letters;
}

Stats statsOf(const Backlog& backlog, const std::map<std::string, std::uint64_t>& waiting) {
  std::map<std::string, QueueStats> byName;
  for (const auto& entry : backlog.names()) {
    const Queue& queue = *backlog.queue(entry.first);
    byName[entry.first] = {.ready = queue.ready.size(),
                           .blocked = queue.blocked,
                           .delayed = queue.delayed.size(),
                           .inFlight = queue.leased,
                           .dead = queue.dead.size(),
                           .bytes = queue.bytes};
  }
  for (const auto& [name, receivers] : waiting) byName[name].waitingReceivers = receivers;
  Stats stats{.historyBytes = backlog.history().bytes()};
  for (auto& entry : byName) {
    entry.second.name = entry.first;
    stats.queues.push_back(std::move(entry.second));
  }
  return stats;
}

}  // namespace perdure::queue::detail
