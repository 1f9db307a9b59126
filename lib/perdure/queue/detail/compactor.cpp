#include "perdure/queue/detail/compactor.hpp"

#include <algorithm>

#include "perdure/actor/memory_account.hpp"
#include "perdure/queue/detail/self_checks.hpp"
#include "perdure/runtime/sleep.hpp"

namespace perdure::queue::detail {
namespace {

using namespace std::chrono_literals;

// Tuning. The benchmark `queue` compacts a history that is nearly all dead, and `queue-depth` runs
// with a large backlog. No benchmark fills the store.

/// Bytes of events between snapshots, for each message. A snapshot's cost grows with the backlog,
/// and so must the traffic that pays for it. More means fewer snapshots and a longer recovery.
constexpr std::uint64_t trafficPerMessage = 64;
/// A snapshot of twice this many messages takes a few milliseconds.
constexpr std::size_t quickSnapshotJobs = 128 << 10;
/// Bytes copied before their originals are deleted. Both must fit meanwhile, on a full store too.
constexpr std::uint64_t rewriteAtOnce = 256 << 10;
/// The size of a Rewritten event. One that is larger than a block needs a long row of free pages,
/// which a busy store seldom has.
constexpr std::size_t bytesPerRewrite = 8 << 10;
constexpr std::size_t contentsPerRewrite = 512;
/// More means fewer reads of the journal, and more memory for each.
constexpr std::uint64_t eventsPerRead = 1024;
/// How often the best prefix is sought, which walks all segments, in one threshold of traffic.
constexpr std::uint64_t looksPerThreshold = 8;
/// Stands for the threshold while the store is full, when room matters more than speed.
constexpr std::uint64_t thresholdWhenFull = 16 << 10;

constexpr Duration pauseAfterFailure = 1s;
constexpr Duration pauseWhilePinned = 5ms;

/// Copies on their way to the journal count in the memory budget, and must leave room for requests.
bool memoryIsPlentiful() {
  MemoryAccount account;
  account.set(rewriteAtOnce);
  return account.hasRoom();
}

}  // namespace

std::uint64_t Compactor::threshold() const {
  return std::max(stepBytes_, trafficPerMessage * context_.backlog().jobs().size());
}

// Short messages bring too little traffic to call for a snapshot. But the library goes by the last
// snapshot's size when it decides whether to encode the next on a worker thread.
bool Compactor::hasDoubled() const {
  return context_.backlog().jobs().size() > 2 * std::max(jobsAtSnapshot_, quickSnapshotJobs);
}

void Compactor::onChange() {
  const auto& history = context_.backlog().history();
  const auto traffic = history.written + history.freed;
  // With no sender, no refusal would show that receivers are using up the store's reserve.
  if (traffic - trafficAtMeasure_ >= thresholdWhenFull) {
    trafficAtMeasure_ = traffic;
    atLimit_ = context_.storeAtLimit();
  }
  const auto interval = storeFull() ? thresholdWhenFull : threshold() / looksPerThreshold;
  if (traffic - trafficAtWake_ < interval) return;
  trafficAtWake_ = traffic;
  notifier_.notify();
}

void Compactor::setRefused(bool refused) {
  if (refused && !refused_) notifier_.notify();
  refused_ = refused;
}

Task<Result<void>> Compactor::run() {
  for (;;) {
    const auto compacted = co_await compact();
    lastError_ = compacted ? std::string() : toString(compacted.error());
    if (compacted) {
      PERDURE_CHECK(co_await notifier_.wait());
    } else {
      probe<"queue: a compaction fails">();
      co_await sleep(pauseAfterFailure);
    }
  }
}

// What an old snapshot covers is deleted first: a full store may need that room for a new one.
Task<Result<void>> Compactor::compact() {
  const auto& history = context_.backlog().history();
  const auto prefix = history.bestPrefix();
  const bool worthwhile = prefix.gain >= (storeFull() ? thresholdWhenFull : threshold());
  while (worthwhile && history.trimmed < prefix.lastEvent) {
    if (history.eras.front().lastEvent > snapshot_.event) PERDURE_CHECK(co_await takeSnapshot());
    PERDURE_CHECK(co_await deleteSome(std::min(prefix.lastEvent, snapshot_.event)));
  }
  if (history.written - snapshot_.written > threshold() || hasDoubled())
    PERDURE_CHECK(co_await takeSnapshot());
  co_return {};
}

Task<Result<void>> Compactor::takeSnapshot() {
  const auto end = context_.backlog().history().end();
  jobsAtSnapshot_ = context_.backlog().jobs().size();
  PERDURE_CHECK(co_await context_.snapshot());
  snapshot_ = end;
  co_return {};
}

// Deletes the first few segments up to event `upTo`. No new snapshot is needed after the copying:
// a replay reads no content, and learns from the Rewritten events where the copies are.
Task<Result<void>> Compactor::deleteSome(std::uint64_t upTo) {
  const auto& history = context_.backlog().history();
  auto last = history.trimmed;
  std::uint64_t rewritten = 0;
  for (std::size_t i = 0; i < history.eras.size() && rewritten < rewriteAtOnce; ++i) {
    const auto segment = history.eras[i];
    if (segment.lastEvent > upTo) break;
    if (segment.live > 0) PERDURE_CHECK(co_await rewrite(last + 1, segment.lastEvent));
    // What is still live after the copying could not be read.
    if (history.eras[i].live > 0) co_await contents_.loseAllUpTo(segment.lastEvent);
    rewritten += segment.live;
    last = segment.lastEvent;
  }
  co_await context_.durable();
  while (contents_.pinned(last)) {
    probe<"queue: compaction waits for a reader">();
    co_await sleep(pauseWhilePinned);
  }
  invariant(last <= snapshot_.event, "the queue deletes only events that a snapshot covers");
  audit([&] { return !history.hasLiveUpTo(last); },
        "the queue deletes no event that holds the only copy of a message");
  probe<"queue: a prefix of the history is deleted">();
  PERDURE_CHECK(co_await context_.erase(last));
  context_.record(Trimmed{last});
  co_return {};
}

Task<Result<void>> Compactor::rewrite(std::uint64_t first, std::uint64_t last) {
  Rewritten copies;
  const auto lives = [&](const Content& content, std::uint64_t event) {
    const auto* job = context_.backlog().job(content.id);
    return job && job->event == event;
  };
  for (auto event = first; event <= last;) {
    const auto limit = std::min(last - event + 1, eventsPerRead);
    PERDURE_TRY(auto events, co_await contents_.read(event, limit));
    for (auto& contents : events) {
      for (auto& content : contents) {
        if (lives(content, event)) copies.contents.push_back(std::move(content));
      }
      ++event;
    }
  }
  std::sort(copies.contents.begin(), copies.contents.end(),
            [](const Content& a, const Content& b) { return a.id < b.id; });
  for (auto next = copies.contents.begin(); next != copies.contents.end();) {
    if (!memoryIsPlentiful()) co_await context_.durable();
    Rewritten part;
    for (std::size_t bytes = 0; next != copies.contents.end() && bytes < bytesPerRewrite &&
                                part.contents.size() < contentsPerRewrite;
         ++next) {
      // It may have been deleted, or found damaged, since it was read.
      const auto* job = context_.backlog().job(next->id);
      if (!job || job->damaged()) continue;
      contents_.forget(job->event);
      bytes += job->size;
      part.contents.push_back(std::move(*next));
    }
    if (part.contents.empty()) break;
    probe<"queue: live contents are copied">();
    part.digest = digestOf(part.contents);
    context_.record(std::move(part));
  }
  co_return {};
}

}  // namespace perdure::queue::detail
