#include "perdure/queue/detail/backlog.hpp"

#include <xxhash.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace perdure::queue::detail {
namespace {

// Rough sizes in the journal, beyond bodies and keys.
constexpr std::uint64_t bytesPerEvent = 48;
constexpr std::uint64_t bytesPerContent = 24;
constexpr std::uint64_t bytesPerId = 4;

constexpr std::uint32_t urgentBelow = 1024;

std::uint64_t footprint(const Job& job) { return job.size + bytesPerContent; }

std::uint64_t markOf(Timestamp time) {
  return static_cast<std::uint64_t>(time.time_since_epoch().count());
}

std::uint64_t hashKey(std::string_view queue, std::string_view key) {
  if (key.empty()) return 0;
  const auto seed = XXH3_64bits(queue.data(), queue.size());
  return std::max<std::uint64_t>(1, XXH3_64bits_withSeed(key.data(), key.size(), seed));
}

}  // namespace

void Backlog::apply(const Sent& event) {
  if (event.firstId != nextId_) throw std::logic_error("a queue's event skips or reuses an id");
  const auto slot = openQueue(event.queue);
  const auto at = event.brokerTime.value_or(event.at);
  latest_ = std::max(latest_, at);
  std::uint64_t live = 0;
  for (const auto& message : event.messages) {
    const auto size = static_cast<std::uint32_t>(message.body.size() + message.key.size());
    auto& job = jobs_.insert(Job{.id = nextId_++,
                                 .event = history_.lastEvent + 1,
                                 .keyHash = hashKey(event.queue, message.key),
                                 .size = size,
                                 .phase = Phase::Ready,
                                 .queue = slot,
                                 .priority = message.priority,
                                 .timeToRun = event.timeToRun});
    add(job);
    enqueue(job, at, message.delay);
    live += footprint(job);
  }
  const Accepted accepted{event.firstId, static_cast<std::uint32_t>(event.messages.size())};
  if (event.producer != 0) remember(event.producer, {event.sequence, accepted});
  liveBytes_ += live;
  history_.append(live, bytesPerEvent + event.queue.size());
}

void Backlog::apply(const Leased& event) {
  latest_ = std::max(latest_, event.at);
  for (const auto id : event.ids) {
    auto& job = existing(id);
    leave(job);
    auto& jobHistory = jobHistoryOf(job);
    jobHistory.mark = markOf(event.until);
    jobHistory.tied = event.tied;
    ++jobHistory.leases;
    ++jobHistory.attempts;
    enter(job, Phase::Leased);
  }
  note(event.ids);
}

void Backlog::apply(const Extended& event) {
  latest_ = std::max(latest_, event.at);
  for (const auto id : event.ids) {
    auto& job = existing(id);
    leave(job);
    jobHistoryOf(job).mark = markOf(event.until);
    enter(job, Phase::Leased);
  }
  note(event.ids);
}

void Backlog::apply(const Returned& event) {
  latest_ = std::max(latest_, event.at);
  for (const auto id : event.ids) {
    auto& job = existing(id);
    leave(job);
    auto& jobHistory = jobHistoryOf(job);
    count(jobHistory, event.cause);
    if (event.cause == Cause::Released) jobHistory.delaySeconds = 0;
    if (event.cause == Cause::PutBack) --jobHistory.attempts;
    if (job.phase == Phase::Dead) {
      jobHistory.attempts = 0;
      joinKey(job);
    }
    job.priority = event.priority.value_or(job.priority);
    enqueue(job, event.at, event.delay);
  }
  note(event.ids);
}

void Backlog::apply(const Died& event) {
  for (const auto id : event.ids) {
    auto& job = existing(id);
    leave(job);
    count(jobHistoryOf(job), event.cause);
    job.priority = event.priority.value_or(job.priority);
    kill(job);
  }
  note(event.ids);
}

void Backlog::apply(const Damaged& event) {
  for (const auto id : event.ids) {
    auto& job = existing(id);
    releaseContent(job);
    queues_[job.queue].bytes -= job.size;
    job.size = 0;
    job.event = 0;
    if (job.phase == Phase::Dead) continue;
    leave(job);
    kill(job);
  }
  note(event.ids);
}

void Backlog::apply(const Deleted& event) {
  for (const auto id : event.ids) {
    const Job job = existing(id);
    leave(job);
    leaveKey(job);
    releaseContent(job);
    jobs_.erase(id);
    jobHistories_.erase(id);
    auto& queue = queues_[job.queue];
    queue.bytes -= job.size;
    if (--queue.size > 0) continue;
    names_.erase(queue.name);
    queue.name.clear();
    freeSlots_.push_back(job.queue);
  }
  note(event.ids);
}

void Backlog::apply(const Rewritten& event) {
  std::uint64_t live = 0;
  for (const auto& content : event.contents) {
    auto& job = existing(content.id);
    history_.release(job.event, footprint(job));
    job.event = history_.lastEvent + 1;
    live += footprint(job);
  }
  history_.append(live, bytesPerEvent);
}

void Backlog::apply(const Trimmed& event) {
  history_.trim(event.upTo);
  history_.append(0, bytesPerEvent);
}

void Backlog::apply(const ProducerOpened& event) {
  remember(event.producer, {.accepted = {.firstId = nextId_}});
  history_.append(0, bytesPerEvent);
}

void Backlog::apply(const ClockSet& event) {
  wallAhead_ = event.wallAhead;
  history_.append(0, bytesPerEvent);
}

JobHistory Backlog::jobHistory(std::uint64_t id) const {
  const auto* jobHistory = jobHistories_.find(id);
  return jobHistory ? *jobHistory : JobHistory{.id = id};
}

bool Backlog::current(Receipt receipt) const {
  const auto* found = job(receipt.id);
  return found && found->phase == Phase::Leased && jobHistory(receipt.id).leases == receipt.lease;
}

const Queue* Backlog::queue(std::string_view name) const {
  const auto found = names_.find(name);
  return found == names_.end() ? nullptr : &queues_[found->second];
}

const Progress* Backlog::progress(std::uint64_t producer) const {
  const auto found = producers_.find(producer);
  return found == producers_.end() ? nullptr : &found->second;
}

Job& Backlog::existing(std::uint64_t id) {
  auto* job = jobs_.find(id);
  if (!job) throw std::logic_error("a queue's event names unknown message " + std::to_string(id));
  return *job;
}

JobHistory& Backlog::jobHistoryOf(const Job& job) {
  auto* jobHistory = jobHistories_.find(job.id);
  return jobHistory ? *jobHistory : jobHistories_.insert({.id = job.id});
}

std::uint32_t Backlog::openQueue(const std::string& name) {
  const auto [entry, fresh] = names_.try_emplace(name, static_cast<std::uint32_t>(queues_.size()));
  if (!fresh) return entry->second;
  if (freeSlots_.empty()) {
    queues_.emplace_back();
  } else {
    entry->second = freeSlots_.back();
    freeSlots_.pop_back();
  }
  queues_[entry->second].name = name;
  return entry->second;
}

// The oldest are forgotten many at a time, so that finding them costs little for each.
void Backlog::remember(std::uint64_t producer, Progress progress) {
  producers_[producer] = progress;
  if (producers_.size() < rememberedProducers + rememberedProducers / 4) return;
  std::vector<Place> ages;
  ages.reserve(producers_.size());
  for (const auto& entry : producers_) ages.push_back({entry.second.accepted.firstId, entry.first});
  const auto oldestKept = ages.end() - rememberedProducers;
  std::nth_element(ages.begin(), oldestKept, ages.end());
  for (auto age = ages.begin(); age != oldestKept; ++age) producers_.erase(age->id);
}

void Backlog::releaseContent(const Job& job) {
  if (job.damaged()) return;
  history_.release(job.event, footprint(job));
  liveBytes_ -= footprint(job);
}

void Backlog::kill(Job& job) {
  auto& jobHistory = jobHistoryOf(job);
  ++jobHistory.burials;
  jobHistory.mark = ++deaths_;
  enter(job, Phase::Dead);
  leaveKey(job);
}

void Backlog::note(const Ids& ids) { history_.append(0, bytesPerEvent + bytesPerId * ids.size()); }

void Backlog::count(JobHistory& jobHistory, Cause cause) {
  if (cause == Cause::Released) ++jobHistory.releases;
  if (cause == Cause::Expired) ++jobHistory.timeouts;
  if (cause == Cause::Requeued) ++jobHistory.requeues;
}

void Backlog::add(const Job& job) {
  auto& queue = queues_[job.queue];
  ++queue.size;
  queue.bytes += job.size;
  if (job.keyHash != 0 && job.phase != Phase::Dead) keyed_.insert({job.keyHash, job.id});
}

void Backlog::leave(const Job& job) {
  auto& queue = queues_[job.queue];
  switch (job.phase) {
    case Phase::Ready:
      queue.ready.erase({job.priority, job.id});
      if (job.priority < urgentBelow) --queue.urgent;
      break;
    case Phase::Blocked:
      --queue.blocked;
      break;
    case Phase::Delayed:
      queue.delayed.erase({jobHistoryOf(job).mark, job.id});
      timetable_.erase({jobHistoryOf(job).mark, job.id});
      break;
    case Phase::Leased:
      --queue.leased;
      timetable_.erase({jobHistoryOf(job).mark, job.id});
      if (job.keyHash != 0) leasedKeys_.erase(job.keyHash);
      break;
    case Phase::Dead:
      queue.dead.erase({jobHistoryOf(job).mark, job.id});
      break;
  }
}

void Backlog::enter(Job& job, Phase phase) {
  auto& queue = queues_[job.queue];
  job.phase = phase;
  switch (phase) {
    case Phase::Ready:
      queue.ready.insert({job.priority, job.id});
      if (job.priority < urgentBelow) ++queue.urgent;
      break;
    case Phase::Blocked:
      ++queue.blocked;
      break;
    case Phase::Delayed:
      queue.delayed.insert({jobHistoryOf(job).mark, job.id});
      timetable_.insert({jobHistoryOf(job).mark, job.id});
      break;
    case Phase::Leased:
      ++queue.leased;
      timetable_.insert({jobHistoryOf(job).mark, job.id});
      if (job.keyHash != 0) leasedKeys_.insert(job.keyHash);
      break;
    case Phase::Dead:
      queue.dead.insert({jobHistoryOf(job).mark, job.id});
      break;
  }
}

void Backlog::enqueue(Job& job, Timestamp at, Duration delay) {
  using namespace std::chrono;
  if (delay > Duration::zero()) {
    auto& jobHistory = jobHistoryOf(job);
    jobHistory.mark = markOf(at + ceil<microseconds>(delay));
    jobHistory.delaySeconds = static_cast<std::uint32_t>(floor<seconds>(delay).count());
    enter(job, Phase::Delayed);
  } else {
    enter(job, job.keyHash == 0 ? Phase::Ready : Phase::Blocked);
  }
  advanceKey(job.keyHash);
}

// A message that returns from the dead is older than its successors, and so goes ahead of them.
void Backlog::joinKey(const Job& job) {
  if (job.keyHash == 0) return;
  auto* oldest = oldestWithKey(job.keyHash);
  if (oldest && oldest->phase == Phase::Ready) {
    leave(*oldest);
    enter(*oldest, Phase::Blocked);
  }
  keyed_.insert({job.keyHash, job.id});
}

void Backlog::leaveKey(const Job& job) {
  if (job.keyHash == 0) return;
  keyed_.erase({job.keyHash, job.id});
  advanceKey(job.keyHash);
}

Job* Backlog::oldestWithKey(std::uint64_t keyHash) {
  const auto* place = keyed_.lowerBound({keyHash, 0});
  return place && place->rank == keyHash ? &existing(place->id) : nullptr;
}

void Backlog::advanceKey(std::uint64_t keyHash) {
  if (keyHash == 0 || leasedKeys_.contains(keyHash)) return;
  auto* oldest = oldestWithKey(keyHash);
  if (!oldest || oldest->phase != Phase::Blocked) return;
  leave(*oldest);
  enter(*oldest, Phase::Ready);
}

}  // namespace perdure::queue::detail
