#include "perdure/queue/detail/compactor.hpp"

#include <algorithm>

#include "perdure/runtime/sleep.hpp"

namespace perdure::queue::detail {
namespace {

using namespace std::chrono_literals;

/// A snapshot's cost grows with the backlog, and so must the traffic that pays for it.
constexpr std::uint64_t trafficPerMessage = 64;
/// Copies and originals exist side by side for a while, on a full store too.
constexpr std::uint64_t rewriteAtOnce = 256 << 10;
/// An event larger than a block needs a long row of free pages, which a busy store seldom has.
constexpr std::size_t bytesPerRewrite = 8 << 10;
constexpr std::size_t contentsPerRewrite = 512;
constexpr std::uint64_t eventsPerRead = 1024;
constexpr std::uint64_t looksPerThreshold = 8;
constexpr std::uint64_t thresholdWhenFull = 16 << 10;

}  // namespace

std::uint64_t Compactor::threshold() const {
  return std::max(stepBytes_, trafficPerMessage * eventLog_.backlog().jobs().size());
}

void Compactor::notice() {
  const auto& history = eventLog_.backlog().history();
  const auto traffic = history.written + history.freed;
  // With no sender, no refusal would show that receivers are using up the store's reserve.
  if (traffic - measured_ >= thresholdWhenFull) {
    measured_ = traffic;
    atLimit_ = eventLog_.storeAtLimit();
  }
  const auto interval = storeFull() ? thresholdWhenFull : threshold() / looksPerThreshold;
  if (traffic - noticed_ < interval) return;
  noticed_ = traffic;
  bell_.ring();
}

void Compactor::setRefused(bool refused) {
  if (refused && !refused_) bell_.ring();
  refused_ = refused;
}

Task<Result<void>> Compactor::run() {
  for (;;) {
    const auto compacted = co_await compact();
    lastError_ = compacted ? std::string() : toString(compacted.error());
    if (compacted) {
      PERDURE_CHECK(co_await bell_.wait());
    } else {
      co_await sleep(1s);
    }
  }
}

// What an old snapshot covers is deleted first: a full store may need that room for a new one.
Task<Result<void>> Compactor::compact() {
  const auto& history = eventLog_.backlog().history();
  const auto prefix = history.bestPrefix();
  const bool worthwhile = prefix.gain >= (storeFull() ? thresholdWhenFull : threshold());
  while (worthwhile && history.trimmed < prefix.lastEvent) {
    if (history.eras.front().lastEvent > snapshot_.event) PERDURE_CHECK(co_await takeSnapshot());
    PERDURE_CHECK(co_await deleteSome(std::min(prefix.lastEvent, snapshot_.event)));
  }
  if (history.written - snapshot_.written > threshold()) PERDURE_CHECK(co_await takeSnapshot());
  co_return {};
}

Task<Result<void>> Compactor::takeSnapshot() {
  const auto end = eventLog_.backlog().history().end();
  PERDURE_CHECK(co_await eventLog_.snapshot());
  snapshot_ = end;
  co_return {};
}

// A replay reads no content, so the snapshot may be older than the copies.
Task<Result<void>> Compactor::deleteSome(std::uint64_t upTo) {
  const auto& history = eventLog_.backlog().history();
  auto last = history.trimmed;
  std::uint64_t rewritten = 0;
  for (std::size_t i = 0; i < history.eras.size() && rewritten < rewriteAtOnce; ++i) {
    const auto era = history.eras[i];
    if (era.lastEvent > upTo) break;
    if (era.live > 0) PERDURE_CHECK(co_await rewrite(last + 1, era.lastEvent));
    if (history.eras[i].live > 0) contents_.loseAllUpTo(era.lastEvent);
    rewritten += era.live;
    last = era.lastEvent;
  }
  co_await eventLog_.durable();
  while (contents_.pinned(last)) co_await sleep(5ms);
  PERDURE_CHECK(co_await eventLog_.erase(last));
  eventLog_.record(Trimmed{last});
  co_return {};
}

Task<Result<void>> Compactor::rewrite(std::uint64_t first, std::uint64_t last) {
  Rewritten copies;
  const auto lives = [&](const Content& content, std::uint64_t event) {
    const auto* job = eventLog_.backlog().job(content.id);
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
  std::erase_if(copies.contents, [&](const Content& c) {
    const auto* job = eventLog_.backlog().job(c.id);
    return !job || job->damaged();
  });
  std::sort(copies.contents.begin(), copies.contents.end(),
            [](const Content& a, const Content& b) { return a.id < b.id; });
  for (const auto& content : copies.contents)
    contents_.forget(eventLog_.backlog().job(content.id)->event);
  Rewritten part;
  const auto recordPart = [&] {
    part.digest = digestOf(part.contents);
    eventLog_.record(std::exchange(part, {}));
  };
  std::size_t bytes = 0;
  for (auto& content : copies.contents) {
    bytes += eventLog_.backlog().job(content.id)->size;
    part.contents.push_back(std::move(content));
    if (bytes < bytesPerRewrite && part.contents.size() < contentsPerRewrite) continue;
    recordPart();
    bytes = 0;
  }
  if (!part.contents.empty()) recordPart();
  co_return {};
}

}  // namespace perdure::queue::detail
