// Works out again, from the table of messages alone, all that a Backlog keeps up to date as it
// goes.
#include <algorithm>
#include <unordered_set>

#include "perdure/queue/detail/backlog.hpp"
#include "perdure/queue/detail/self_checks.hpp"

namespace perdure::queue::detail {

void Backlog::auditAll() const {
  audit([&] { return indexesAgree(); },
        "each message is in the indexes of its state, and no others");
  audit([&] { return keysTakeTurns(); },
        "the oldest message of a key is ready, unless it is delayed or one of that key is leased");
  audit([&] { return liveBytesAgree(); },
        "each segment of the history counts as live just the contents that are needed from it");
}

bool Backlog::indexesAgree() const {
  struct Counts {
    std::uint64_t size = 0, bytes = 0, urgent = 0;
    std::uint64_t ready = 0, blocked = 0, delayed = 0, leased = 0, dead = 0;
    bool operator==(const Counts&) const = default;
  };
  std::vector<Counts> counts(queues_.size());
  std::size_t timed = 0;
  bool indexed = true;
  jobs_.forEachFrom(0, [&](const QueuedJob& job) {
    const Queue& queue = queues_[job.queue];
    Counts& count = counts[job.queue];
    ++count.size;
    count.bytes += job.size;
    const IndexEntry byMark{jobHistory(job.id).mark, job.id};
    switch (job.state) {
      case JobState::Ready:
        ++count.ready;
        if (job.urgent()) ++count.urgent;
        indexed = queue.ready.find({job.priority, job.id}) != nullptr;
        break;
      case JobState::Blocked:
        ++count.blocked;
        break;
      case JobState::Delayed:
        ++count.delayed;
        ++timed;
        indexed = queue.delayed.find(byMark) != nullptr && timetable_.find(byMark) != nullptr;
        break;
      case JobState::Leased:
        ++count.leased;
        ++timed;
        indexed = timetable_.find(byMark) != nullptr;
        break;
      case JobState::Dead:
        ++count.dead;
        indexed = queue.dead.find(byMark) != nullptr;
        break;
    }
    return indexed;
  });
  const auto agrees = [](const Queue& q, const Counts& count) {
    return count == Counts{q.size,    q.bytes,          q.urgent, q.ready.size(),
                           q.blocked, q.delayed.size(), q.leased, q.dead.size()};
  };
  return indexed && timed == timetable_.size() && std::ranges::equal(queues_, counts, agrees);
}

bool Backlog::keysTakeTurns() const {
  std::unordered_set<std::uint64_t> seen;
  std::size_t keyed = 0;
  std::size_t leased = 0;
  bool inTurn = true;
  jobs_.forEachFrom(0, [&](const QueuedJob& job) {
    if (job.keyHash == 0) return inTurn = job.state != JobState::Blocked;
    if (job.state == JobState::Dead) return true;
    ++keyed;
    const bool keyIsLeased = isLeased(job.keyHash);
    const bool itsTurn = seen.insert(job.keyHash).second && !keyIsLeased;
    if (job.state == JobState::Leased) {
      ++leased;
      inTurn = keyIsLeased;
    } else if (job.state != JobState::Delayed) {
      inTurn = itsTurn == (job.state == JobState::Ready);
    }
    return inTurn;
  });
  return inTurn && keyed == keyed_.size() && leased == leasedKeys_.size();
}

bool Backlog::liveBytesAgree() const {
  const auto& segments = history_.eras;
  std::vector<std::uint64_t> live(segments.size());
  std::uint64_t total = 0;
  bool stored = true;
  jobs_.forEachFrom(0, [&](const QueuedJob& job) {
    if (job.damaged()) return true;
    const auto segment =
        std::ranges::lower_bound(segments, job.event, {}, &HistorySegment::lastEvent);
    stored = job.event > history_.trimmed && segment != segments.end();
    if (stored) live[static_cast<std::size_t>(segment - segments.begin())] += footprint(job);
    total += footprint(job);
    return stored;
  });
  return stored && total == liveBytes_ &&
         std::ranges::equal(segments, live, {}, &HistorySegment::live);
}

}  // namespace perdure::queue::detail
