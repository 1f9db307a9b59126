#include "perdure/queue/detail/backlog.hpp"

#include <xxhash.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "perdure/queue/detail/self_checks.hpp"

namespace perdure::queue::detail {
namespace {

// Rough sizes in the journal, beyond bodies and keys.
constexpr std::uint64_t bytesPerEvent = 48;
constexpr std::uint64_t bytesPerContent = 24;
constexpr std::uint64_t bytesPerId = 4;

void removeFrom(Index& index, IndexEntry entry) {
  const bool found = index.erase(entry);
  invariant(found, "a message is in the indexes of its state, under the rank that it entered with");
}

void countDown(std::uint64_t& count) {
  invariant(count != 0, "a queue's counts include each message that leaves them");
  --count;
}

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
    auto& job = jobs_.insert(QueuedJob{.id = nextId_++,
                                       .event = history_.lastEvent + 1,
                                       .keyHash = hashKey(event.queue, message.key),
                                       .size = size,
                                       .state = JobState::Ready,
                                       .queue = slot,
                                       .priority = message.priority,
                                       .timeToRun = event.timeToRun});
    add(job);
    enqueue(job, at, message.delay);
    live += footprint(job);
  }
  if (event.producer != 0) rememberSend(event);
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
    enter(job, JobState::Leased);
  }
  accountFor(event.ids);
}

void Backlog::apply(const Extended& event) {
  latest_ = std::max(latest_, event.at);
  for (const auto id : event.ids) {
    auto& job = existing(id);
    leave(job);
    jobHistoryOf(job).mark = markOf(event.until);
    enter(job, JobState::Leased);
  }
  accountFor(event.ids);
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
    if (job.state == JobState::Dead) {
      jobHistory.attempts = 0;
      joinKey(job);
    }
    job.priority = event.priority.value_or(job.priority);
    enqueue(job, event.at, event.delay);
  }
  accountFor(event.ids);
}

void Backlog::apply(const Died& event) {
  for (const auto id : event.ids) {
    auto& job = existing(id);
    leave(job);
    count(jobHistoryOf(job), event.cause);
    job.priority = event.priority.value_or(job.priority);
    makeDead(job);
  }
  accountFor(event.ids);
}

void Backlog::apply(const Damaged& event) {
  for (const auto id : event.ids) {
    auto& job = existing(id);
    releaseContent(job.event, footprint(job));
    queues_[job.queue].bytes -= job.size;
    job.size = 0;
    job.event = 0;
    if (job.state == JobState::Dead) continue;
    leave(job);
    makeDead(job);
  }
  accountFor(event.ids);
}

void Backlog::apply(const Deleted& event) {
  // Neighbours mostly share the event that holds them, which is then looked up once (`queue`).
  std::uint64_t holder = 0;
  std::uint64_t freed = 0;
  for (const auto id : event.ids) {
    const QueuedJob job = existing(id);
    leave(job);
    leaveKey(job);
    if (job.event != holder)
      releaseContent(std::exchange(holder, job.event), std::exchange(freed, 0));
    freed += footprint(job);
    jobs_.erase(id);
    jobHistories_.erase(id);
    auto& queue = queues_[job.queue];
    queue.bytes -= job.size;
    if (--queue.size > 0) continue;
    names_.erase(queue.name);
    queue.name.clear();
    freeSlots_.push_back(job.queue);
  }
  releaseContent(holder, freed);
  accountFor(event.ids);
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
  rememberProducer(event.producer, {.accepted = {.firstId = nextId_}});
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
  return found && found->state == JobState::Leased &&
         jobHistory(receipt.id).leases == receipt.lease;
}

const Queue* Backlog::queue(std::string_view name) const {
  const auto found = names_.find(name);
  return found == names_.end() ? nullptr : &queues_[found->second];
}

const ProducerState* Backlog::producerState(std::uint64_t producer) const {
  const auto found = producers_.find(producer);
  return found == producers_.end() ? nullptr : &found->second;
}

QueuedJob& Backlog::existing(std::uint64_t id) {
  auto* job = jobs_.find(id);
  if (!job) throw std::logic_error("a queue's event names unknown message " + std::to_string(id));
  return *job;
}

JobHistory& Backlog::jobHistoryOf(const QueuedJob& job) {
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

// One Send may be stored as several events.
void Backlog::rememberSend(const Sent& event) {
  Accepted accepted{event.firstId, static_cast<std::uint32_t>(event.messages.size())};
  const auto* latest = producerState(event.producer);
  if (latest != nullptr && latest->sequence == event.sequence &&
      latest->accepted.firstId + latest->accepted.count == event.firstId) {
    accepted = {latest->accepted.firstId, latest->accepted.count + accepted.count};
  }
  rememberProducer(event.producer, {event.sequence, accepted});
}

// The producers that have been silent for longest are forgotten. That is done for many at a time,
// so that finding them costs little for each.
void Backlog::rememberProducer(std::uint64_t producer, ProducerState producerState) {
  producers_[producer] = producerState;
  if (producers_.size() < rememberedProducers + rememberedProducers / 4) return;
  std::vector<IndexEntry> ages;
  ages.reserve(producers_.size());
  for (const auto& entry : producers_) ages.push_back({entry.second.accepted.firstId, entry.first});
  const auto oldestKept = ages.end() - rememberedProducers;
  std::nth_element(ages.begin(), oldestKept, ages.end());
  for (auto age = ages.begin(); age != oldestKept; ++age) producers_.erase(age->id);
}

std::uint64_t Backlog::footprint(const QueuedJob& job) { return job.size + bytesPerContent; }

void Backlog::releaseContent(std::uint64_t event, std::uint64_t bytes) {
  if (event == 0) return;
  history_.release(event, bytes);
  liveBytes_ -= bytes;
}

void Backlog::makeDead(QueuedJob& job) {
  auto& jobHistory = jobHistoryOf(job);
  ++jobHistory.burials;
  jobHistory.mark = ++deaths_;
  enter(job, JobState::Dead);
  leaveKey(job);
}

void Backlog::accountFor(const Ids& ids) {
  history_.append(0, bytesPerEvent + bytesPerId * ids.size());
}

void Backlog::count(JobHistory& jobHistory, Cause cause) {
  if (cause == Cause::Released) ++jobHistory.releases;
  if (cause == Cause::Expired) ++jobHistory.timeouts;
  if (cause == Cause::Requeued) ++jobHistory.requeues;
}

void Backlog::add(const QueuedJob& job) {
  auto& queue = queues_[job.queue];
  ++queue.size;
  queue.bytes += job.size;
  if (job.keyHash != 0 && job.state != JobState::Dead) keyed_.insert({job.keyHash, job.id});
}

void Backlog::leave(const QueuedJob& job) {
  auto& queue = queues_[job.queue];
  switch (job.state) {
    case JobState::Ready:
      removeFrom(queue.ready, {job.priority, job.id});
      if (job.urgent()) countDown(queue.urgent);
      break;
    case JobState::Blocked:
      countDown(queue.blocked);
      break;
    case JobState::Delayed:
      removeFrom(queue.delayed, {jobHistoryOf(job).mark, job.id});
      removeFrom(timetable_, {jobHistoryOf(job).mark, job.id});
      break;
    case JobState::Leased:
      countDown(queue.leased);
      removeFrom(timetable_, {jobHistoryOf(job).mark, job.id});
      if (job.keyHash != 0) leasedKeys_.erase({job.keyHash});
      break;
    case JobState::Dead:
      removeFrom(queue.dead, {jobHistoryOf(job).mark, job.id});
      break;
  }
}

void Backlog::enter(QueuedJob& job, JobState state) {
  auto& queue = queues_[job.queue];
  job.state = state;
  switch (state) {
    case JobState::Ready:
      queue.ready.insert({job.priority, job.id});
      if (job.urgent()) ++queue.urgent;
      break;
    case JobState::Blocked:
      ++queue.blocked;
      break;
    case JobState::Delayed:
      queue.delayed.insert({jobHistoryOf(job).mark, job.id});
      timetable_.insert({jobHistoryOf(job).mark, job.id});
      break;
    case JobState::Leased:
      ++queue.leased;
      timetable_.insert({jobHistoryOf(job).mark, job.id});
      if (job.keyHash != 0 && !isLeased(job.keyHash)) leasedKeys_.insert({job.keyHash});
      break;
    case JobState::Dead:
      queue.dead.insert({jobHistoryOf(job).mark, job.id});
      break;
  }
}

void Backlog::enqueue(QueuedJob& job, Timestamp at, Duration delay) {
  using namespace std::chrono;
  if (delay > Duration::zero()) {
    auto& jobHistory = jobHistoryOf(job);
    jobHistory.mark = markOf(at + ceil<microseconds>(delay));
    jobHistory.delaySeconds = static_cast<std::uint32_t>(floor<seconds>(delay).count());
    enter(job, JobState::Delayed);
  } else {
    enter(job, job.keyHash == 0 ? JobState::Ready : JobState::Blocked);
  }
  advanceKey(job.keyHash);
}

// A message that returns from the dead is older than its successors, and so goes ahead of them.
void Backlog::joinKey(const QueuedJob& job) {
  if (job.keyHash == 0) return;
  auto* oldest = oldestWithKey(job.keyHash);
  if (oldest && oldest->state == JobState::Ready) {
    leave(*oldest);
    enter(*oldest, JobState::Blocked);
  }
  keyed_.insert({job.keyHash, job.id});
}

void Backlog::leaveKey(const QueuedJob& job) {
  if (job.keyHash == 0) return;
  keyed_.erase({job.keyHash, job.id});
  advanceKey(job.keyHash);
}

QueuedJob* Backlog::oldestWithKey(std::uint64_t keyHash) {
  const auto* entry = keyed_.lowerBound({keyHash, 0});
  return entry && entry->rank == keyHash ? &existing(entry->id) : nullptr;
}

void Backlog::advanceKey(std::uint64_t keyHash) {
  if (keyHash == 0 || isLeased(keyHash)) return;
  auto* oldest = oldestWithKey(keyHash);
  if (!oldest || oldest->state != JobState::Blocked) return;
  leave(*oldest);
  enter(*oldest, JobState::Ready);
}

}  // namespace perdure::queue::detail
