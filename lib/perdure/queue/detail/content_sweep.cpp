// Reads contents that do not leave in the order in which they were stored.
//
// With scattered priorities or delays, a message's neighbours in the journal leave much later. To
// read and cache them along would evict what is needed, and cost a whole read for each message. So
// a *sweep* looks at the queue instead: it lists the messages that are next to be received, sorts
// them by their events, and passes through the journal once. It reads through short gaps, jumps
// over long ones, and keeps only the listed contents. The events of such messages are small (see
// `Engine::send`), so however deep the backlog is, a message costs one short read at most.
#include <algorithm>
#include <chrono>
#include <limits>
#include <span>

#include "perdure/queue/detail/content_store.hpp"
#include "perdure/queue/detail/self_checks.hpp"
#include "perdure/runtime/clock.hpp"
#include "perdure/runtime/task_group.hpp"

namespace perdure::queue::detail {
namespace {

// Tuning. The benchmark `queue/priorities` runs through all of these.

/// Messages leave with their neighbours if so many of the next ones in the journal are like them.
constexpr std::size_t neighboursLookedAt = 16;
constexpr std::size_t neighboursAlike = 4;
/// A read of its own costs about as much as decoding this many small events in vain.
constexpr std::uint64_t longestGap = 8;
constexpr std::uint64_t longestRange = 64;
constexpr std::size_t readsAtOnce = 4;
/// An event of this size is cached whole, since it would be costly to read for each message.
constexpr std::size_t largeEventBytes = 32 << 10;
/// A receiver waits for a sweep, so their length follows the speed of the store.
constexpr Duration longestSweep = std::chrono::milliseconds(500);
constexpr std::size_t leastSweptAhead = 16;
constexpr std::size_t mostSweptAhead = 32'768;

constexpr std::size_t notInBatch = std::numeric_limits<std::size_t>::max();

}  // namespace

struct ContentStore::Sweep {
  struct Wanted {
    std::uint64_t event = 0;
    std::uint64_t id = 0;
    /// Its place among the batch's contents.
    std::size_t index = notInBatch;
  };

  /// Takes those that the next read should cover.
  std::span<const Wanted> takeRange() {
    const std::size_t first = next++;
    while (next < wanted.size() && wanted[next].event - wanted[next - 1].event <= longestGap &&
           wanted[next].event - wanted[first].event < longestRange) {
      ++next;
    }
    return std::span(wanted).subspan(first, next - first);
  }

  ContentBatch& batch;
  /// By event.
  std::vector<Wanted> wanted{};
  std::size_t next = 0;
  /// For each of the batch's contents, whether the sweep has filled it in.
  std::vector<bool> filled = std::vector<bool>(batch.contents().size());
};

bool ContentStore::leavesWithNeighbours(const QueuedJob& job) const {
  std::size_t seen = 0;
  std::size_t alike = 0;
  context_.backlog().jobs().forEachFrom(job.id + 1, [&](const QueuedJob& next) {
    const bool setAside = next.state == JobState::Delayed || next.state == JobState::Dead;
    if (next.priority == job.priority && (!setAside || next.state == job.state)) ++alike;
    return ++seen < neighboursLookedAt;
  });
  return alike >= std::min(seen, neighboursAlike);
}

// It stops at a message that has been prefetched, so a lone miss does not list them all again.
void ContentStore::listUpcoming(const Queue& queue, Sweep& sweep) const {
  const Backlog& backlog = context_.backlog();
  const std::size_t share = prefetched_.capacity() / backlog.names().size();
  std::size_t count = 0;
  std::size_t bytes = 0;
  queue.ready.forEachFrom({}, [&](IndexEntry entry) {
    if (++count > sweptAhead_ || prefetched_.find(entry.id) != nullptr) return false;
    const QueuedJob& job = *backlog.job(entry.id);
    bytes += job.size + PrefetchedContents::overhead;
    if (bytes <= share && !job.damaged()) sweep.wanted.push_back({job.event, job.id});
    return bytes <= share;
  });
}

Task<Result<void>> ContentStore::sweep(ContentBatch& batch, std::uint64_t id, std::uint64_t& pin) {
  Sweep sweep{batch};
  // One sweep at a time looks ahead, or each receiver would read the same contents.
  const auto lookingAhead = lookingAhead_.expired() ? std::make_shared<bool>() : nullptr;
  if (const auto* job = context_.backlog().job(id); job != nullptr && lookingAhead != nullptr) {
    listUpcoming(context_.backlog().queueOf(*job), sweep);
  }
  const std::size_t ahead = sweep.wanted.size();
  if (ahead != 0) lookingAhead_ = lookingAhead;
  for (const auto& missing : batch.missing_) {
    Content& content = batch.contents_[missing.index];
    if (missing.event == 0) continue;
    if (const Content* cached = find(missing.event, content.id)) {
      content = *cached;
      sweep.filled[missing.index] = true;
    } else {
      sweep.wanted.push_back({missing.event, content.id, missing.index});
    }
  }
  if (!sweep.wanted.empty()) {
    probe<"queue: scattered contents are read in one sweep">();
    std::ranges::sort(sweep.wanted, {}, &Sweep::Wanted::event);
    pin = std::min(pin, sweep.wanted.front().event);
    co_await awaitDurable(sweep.wanted.back().event);
    const auto began = monotonicNow();
    TaskGroup readers;
    for (auto left = std::min(readsAtOnce, sweep.wanted.size()); left > 0; --left)
      readers.spawn(readRanges(sweep));
    PERDURE_CHECK(co_await readers.join());
    if (ahead != 0) fitSweepsTo(sweep.wanted.size(), monotonicNow() - began);
  }
  std::erase_if(batch.missing_, [&](const auto& missing) { return sweep.filled[missing.index]; });
  co_return {};
}

void ContentStore::fitSweepsTo(std::size_t messages, Duration took) {
  const Duration each = took / static_cast<Duration::rep>(messages) + Duration(1);
  sweptAhead_ =
      std::clamp(static_cast<std::size_t>(longestSweep / each), leastSweptAhead, mostSweptAhead);
}

Task<Result<void>> ContentStore::readRanges(Sweep& sweep) {
  while (sweep.next < sweep.wanted.size()) {
    for (auto range = sweep.takeRange(); !range.empty();) {
      auto event = range.front().event;
      auto changes = co_await context_.read(event, range.back().event - event + 1);
      // What is missed stays missing, and `load` tells the damaged from the intact.
      if (!changes && changes.error().code == ErrorCode::Corrupt) break;
      if (!changes) co_return fail(changes.error());
      for (auto& change : *changes) {
        std::size_t count = 0;
        while (count < range.size() && range[count].event == event) ++count;
        const auto first = static_cast<std::size_t>(range.data() - sweep.wanted.data());
        if (count != 0) takeWanted(sweep, first, count, contentsOf(std::move(change)));
        range = range.subspan(count);
        ++event;
      }
    }
  }
  co_return {};
}

void ContentStore::takeWanted(Sweep& sweep, std::size_t first, std::size_t count,
                              std::vector<Content> contents) {
  const auto wanted = std::span(sweep.wanted).subspan(first, count);
  const bool inBatch =
      std::ranges::any_of(wanted, [](const auto& each) { return each.index != notInBatch; });
  const bool keptWhole = inBatch && sizeOf(contents) >= largeEventBytes;
  // The batch's are copied first, since one of them may be among the upcoming ones too.
  for (const auto& each : wanted) {
    const Content* content = contentWithId(contents, each.id);
    if (content == nullptr || each.index == notInBatch) continue;
    sweep.batch.contents_[each.index] = *content;
    sweep.filled[each.index] = true;
  }
  for (const auto& each : wanted) {
    const Content* content = contentWithId(contents, each.id);
    if (content == nullptr || each.index != notInBatch || !context_.backlog().job(each.id))
      continue;
    Content& own = contents[static_cast<std::size_t>(content - contents.data())];
    prefetched_.add(keptWhole ? Content(own) : std::move(own));
  }
  if (keptWhole) keepLive(wanted.front().event, std::move(contents));
  evict();
}

}  // namespace perdure::queue::detail
