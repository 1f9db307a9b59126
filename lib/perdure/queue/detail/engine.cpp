#include "perdure/queue/detail/engine.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "perdure/queue/detail/listings.hpp"
#include "perdure/queue/detail/self_checks.hpp"

namespace perdure::queue::detail {
namespace {

using namespace std::chrono_literals;

/// Tuning: a new message is not cached behind more ready ones than this, as it would be evicted
/// before its turn. The benchmark `queue` stays below it, and `queue-depth` is beyond it.
constexpr std::size_t cachedDepth = 32'768;
/// Tuning: the size of an event whose messages leave at different times. Less costs more events,
/// and more is read in vain with each message (`queue/priorities`).
constexpr std::size_t scatteredEventBytes = 4 << 10;
/// While a lease or a delay runs, a setting of the wall clock is noticed and stored this soon.
constexpr auto longestSleep = 1s;
/// History is deleted only where more than half of it is dead. With the backlog below this share of
/// the store, that holds before the store is full, whatever receivers do.
constexpr std::uint64_t backlogPercent = 40;
/// What a message counts for beyond its own bytes: its event, and its rows in two snapshots.
constexpr std::uint64_t storeBytesPerMessage = 100;

std::uint64_t leftOf(std::uint64_t limit, std::uint64_t used) {
  return limit - std::min(limit, used);
}

Timestamp timeOf(IndexEntry entry) { return Timestamp(std::chrono::microseconds(entry.rank)); }

Timestamp later(Timestamp now, Duration duration) {
  return now + std::chrono::ceil<Timestamp::duration>(duration);
}

/// Whether `ids` are distinct, and each names a message that `fits`.
template <class Fits>
bool eachOnce(const Backlog& backlog, Ids ids, Fits fits) {
  std::ranges::sort(ids);
  return std::ranges::adjacent_find(ids) == ids.end() &&
         std::ranges::all_of(ids, [&](std::uint64_t id) {
           const auto* job = backlog.job(id);
           return job != nullptr && fits(*job);
         });
}

bool isLeased(const QueuedJob& job) { return job.state == JobState::Leased; }

/// Beanstalk's reserve-job also takes a delayed or a dead message, if it has no key.
bool canBeLeased(const QueuedJob& job) {
  return job.state == JobState::Ready || (job.keyHash == 0 && !isLeased(job));
}

bool canReturn(const QueuedJob& job, Cause cause) {
  if (cause == Cause::Due) return job.state == JobState::Delayed;
  if (cause == Cause::Requeued)
    return job.state == JobState::Delayed || job.state == JobState::Dead;
  return isLeased(job);
}

bool leaveTogether(const std::vector<Message>& messages) {
  return std::ranges::all_of(messages, [&](const Message& each) {
    return each.priority == messages.front().priority && each.delay == messages.front().delay;
  });
}

std::vector<Sent> inSmallParts(Sent event) {
  auto messages = std::exchange(event.messages, {});
  std::vector<Sent> parts;
  std::size_t bytes = scatteredEventBytes;
  for (auto& message : messages) {
    if (bytes >= scatteredEventBytes) {
      parts.push_back(event);
      bytes = 0;
    }
    bytes += sizeof(Message) + message.body.size() + message.key.size();
    parts.back().messages.push_back(std::move(message));
    ++event.firstId;
  }
  for (auto& part : parts) part.digest = digestOf(part);
  return parts;
}

}  // namespace

Engine::Engine(BrokerContext& context, BrokerOptions options)
    : context_(context),
      options_(std::move(options)),
      clock_(context),
      contents_(context, options_.cacheBytes, [this](Ids ids) { markDamaged(std::move(ids)); }),
      compactor_(context, contents_, options_.compactionBytes),
      mostBytes_(context.storeLimit() != 0 ? context.storeLimit() / 100 * backlogPercent
                                           : UINT64_MAX) {}

const QueueOptions& Engine::optionsOf(const std::string& queue) const {
  const auto found = options_.queues.find(queue);
  return found == options_.queues.end() ? options_.defaults : found->second;
}

std::uint64_t Engine::roomInBroker() const {
  const std::uint64_t count = backlog().jobs().size();
  return std::min(leftOf(options_.capacity, count),
                  leftOf(mostBytes_, backlog().liveBytes() + storeBytesPerMessage * count) /
                      storeBytesPerMessage);
}

std::uint64_t Engine::roomIn(std::string_view name) const {
  const auto* queue = backlog().queue(name);
  if (!queue && !hasRoomForQueue()) return 0;
  return std::min(roomInBroker(),
                  leftOf(optionsOf(std::string(name)).capacity, queue ? queue->size : 0));
}

Result<Accepted> Engine::send(Sent event) {
  if (draining_)
    return fail(ErrorCode::Unavailable, "the broker is draining and takes no messages");
  const auto room = roomIn(event.queue);
  if (room == 0) {
    probe<"queue: a full queue refuses a send">();
    return fail(
        ErrorCode::Full,
        fmt::format("queue {} is full (limits: {} messages in it, {} in the broker, {} "
                    "queues, {}% of the journal's limit): delete messages or raise the limit",
                    event.queue, optionsOf(event.queue).capacity, options_.capacity,
                    options_.maxQueues, backlogPercent));
  }
  if (event.messages.size() > room) {
    probe<"queue: a send is accepted in part">();
    event.messages.resize(room);
  }
  event.firstId = backlog().nextId();
  event.at = context_.wallClock();
  event.brokerTime = now();
  const Accepted accepted{event.firstId, static_cast<std::uint32_t>(event.messages.size())};
  const auto admitted = store(std::move(event));
  compactor_.setRefused(!admitted && admitted.error().code == ErrorCode::Full);
  if (!admitted) {
    probe<"queue: the journal refuses a send">();
    return fail(admitted.error());
  }
  changed();
  serveWaiters(backlog().queueOf(*backlog().job(accepted.firstId)).name);
  return accepted;
}

// An event is read whole, so messages that will leave far apart are stored in small ones.
Result<void> Engine::store(Sent event) {
  const auto* queue = backlog().queue(event.queue);
  const bool cached = !queue || queue->ready.size() + event.messages.size() <= cachedDepth;
  auto number = backlog().history().lastEvent;
  const auto keep = [&](Sent& stored) {
    const std::size_t count = stored.messages.size();
    contents_.keep(++number, contentsOf(std::move(stored)), count);
  };
  if (leaveTogether(event.messages)) {
    event.digest = digestOf(event);
    auto admitted = context_.admit(event);
    if (admitted && cached) keep(event);
    return admitted;
  }
  auto parts = inSmallParts(std::move(event));
  auto copies = cached ? parts : std::vector<Sent>();
  auto admitted = context_.admit(std::move(parts));
  if (admitted) std::ranges::for_each(copies, keep);
  return admitted;
}

Ids Engine::firstOf(const Index& index, std::size_t limit, IndexEntry from) const {
  return firstToFit(backlog(), index, limit, from);
}

// A message that kills its receiver takes the rest of its batch down with it, and the broker cannot
// tell which one it was. So each that has timed out goes alone from then on. A last attempt does
// too, which leaves no way to become a dead letter for another message's fault.
Ids Engine::nextBatch(const Queue& queue, std::size_t limit) const {
  const auto maxAttempts = optionsOf(queue.name).maxAttempts;
  const auto goesAlone = [&](std::uint64_t id) {
    const auto jobHistory = backlog().jobHistory(id);
    return (jobHistory.attempts > 0 && jobHistory.timeouts > 0) ||
           (maxAttempts != 0 && jobHistory.attempts + 1 >= maxAttempts);
  };
  if (goesAlone(queue.ready.front().id)) return {queue.ready.front().id};
  auto ids = firstOf(queue.ready, limit);
  ids.erase(std::find_if(ids.begin(), ids.end(), goesAlone), ids.end());
  return ids;
}

ContentBatch Engine::lease(Ids ids, Duration duration, bool tied) {
  audit([&] { return eachOnce(backlog(), ids, canBeLeased); },
        "a message is leased to one receiver at a time, and in the order of its key");
  auto batch = contents_.collect(ids);
  const auto at = now();
  record(Leased{std::move(ids), later(at, duration), tied, at});
  return batch;
}

void Engine::extend(Ids ids, Duration duration) {
  invariant(eachOnce(backlog(), ids, isLeased),
            "only a running lease is extended, or its old receipt would be current again");
  const auto at = now();
  if (!ids.empty()) record(Extended{std::move(ids), later(at, duration), at});
}

void Engine::giveBack(Ids ids, Cause cause, std::optional<std::uint32_t> priority, Duration delay) {
  const auto fits = [cause](const QueuedJob& job) { return canReturn(job, cause); };
  audit([&] { return eachOnce(backlog(), ids, fits); },
        "a message returns to its queue from the state that the cause speaks of");
  Ids spent;
  std::erase_if(ids, [&](std::uint64_t id) {
    if (cause == Cause::PutBack || !outOfAttempts(id)) return false;
    spent.push_back(id);
    return true;
  });
  if (!ids.empty()) {
    const auto queues = awaitedQueuesOf(ids, receivers_);
    record(Returned{std::move(ids), cause, priority, delay, now()}, queues);
  }
  bury(std::move(spent), cause, priority);
}

void Engine::bury(Ids ids, Cause cause, std::optional<std::uint32_t> priority) {
  if (ids.empty()) return;
  invariant(eachOnce(backlog(), ids, isLeased), "only a leased message is buried");
  const auto queues = awaitedQueuesOf(ids, receivers_);
  record(Died{std::move(ids), cause, priority}, queues);
}

void Engine::markDamaged(Ids ids) {
  std::erase_if(ids, [&](std::uint64_t id) {
    const auto& job = *backlog().job(id);
    return job.damaged() && job.state == JobState::Dead;
  });
  if (ids.empty()) return;
  const auto& first = *backlog().job(ids.front());
  context_.log(LogLevel::Error,
               fmt::format("message {} of queue {} and {} more are damaged in the journal, and are "
                           "now dead letters without a body",
                           first.id, backlog().queueOf(first).name, ids.size() - 1));
  const auto queues = awaitedQueuesOf(ids, receivers_);
  record(Damaged{std::move(ids)}, queues);
}

void Engine::remove(Ids ids) {
  if (ids.empty()) return;
  audit([&] { return eachOnce(backlog(), ids, [](const QueuedJob&) { return true; }); },
        "a message is deleted once");
  for (const auto id : ids) contents_.forget(*backlog().job(id));
  const auto queues = awaitedQueuesOf(ids, receivers_);
  auto crowded = awaitedQueuesOf(ids, senders_);
  const bool wasFull = roomInBroker() == 0;
  const bool hadRoomForQueue = hasRoomForQueue();
  record(Deleted{std::move(ids)}, queues);

  // Room of the broker's own is of use to any queue.
  if ((wasFull && roomInBroker() > 0) || (!hadRoomForQueue && hasRoomForQueue())) {
    crowded.clear();
    for (const auto& line : senders_.lines()) crowded.push_back(line.first);
  }
  for (const auto& queue : crowded) senders_.offer(queue, [&] { return hasRoom(queue); });
}

void Engine::serveWaiters(std::string_view name) {
  const auto* queue = backlog().queue(name);
  if (queue) receivers_.offer(name, [queue] { return !queue->ready.empty(); });
}

// A tied lease never uses up the attempts: beanstalk clients count them and bury jobs themselves.
bool Engine::outOfAttempts(std::uint64_t id) const {
  const auto& job = *backlog().job(id);
  if (job.state != JobState::Leased) return false;
  const auto limit = optionsOf(backlog().queueOf(job).name).maxAttempts;
  const auto jobHistory = backlog().jobHistory(id);
  return !jobHistory.tied && limit != 0 && jobHistory.attempts >= limit;
}

std::vector<std::string> Engine::awaitedQueuesOf(const Ids& ids, const Waiters& waiters) const {
  std::vector<std::string> names;
  if (waiters.size() == 0) return names;
  const Queue* previous = nullptr;
  for (const auto id : ids) {
    const auto* queue = &backlog().queueOf(*backlog().job(id));
    if (queue != previous && waiters.lines().contains(queue->name)) names.push_back(queue->name);
    previous = queue;
  }
  return names;
}

void Engine::record(Change change, const std::vector<std::string>& queues) {
  context_.record(std::move(change));
  changed();
  for (const auto& queue : queues) serveWaiters(queue);
}

void Engine::changed() {
  compactor_.onChange();
  const auto& timetable = backlog().timetable();
  if (!timetable.empty() && timeOf(timetable.front()) < alarm_) timetableChanged_.notify();
}

Task<Result<void>> Engine::keepTime() {
  for (;;) {
    if (const auto setting = clock_.unrecordedSetting()) {
      probe<"queue: a jump of the wall clock is recorded">();
      record(*setting);
    }
    const auto now = clock_.now();
    const auto& timetable = backlog().timetable();
    if (timetable.empty()) {
      alarm_ = Timestamp::max();
      PERDURE_CHECK(co_await timetableChanged_.wait());
    } else if (timeOf(timetable.front()) > now) {
      alarm_ = std::min<Timestamp>(timeOf(timetable.front()), now + longestSleep);
      PERDURE_CHECK(co_await timetableChanged_.wait(alarm_ - now));
    } else {
      endDue(now);
      co_await context_.durable();
    }
  }
}

void Engine::endDue(Timestamp now) {
  Ids expired;
  Ids due;
  backlog().timetable().forEachFrom({}, [&](IndexEntry entry) {
    if (timeOf(entry) > now || expired.size() + due.size() == maxBatch) return false;
    (backlog().job(entry.id)->state == JobState::Leased ? expired : due).push_back(entry.id);
    return true;
  });
  if (!expired.empty()) probe<"queue: a lease expires">();
  expiredLeases_ += expired.size();
  giveBack(std::move(expired), Cause::Expired);
  giveBack(std::move(due), Cause::Due);
}

}  // namespace perdure::queue::detail
