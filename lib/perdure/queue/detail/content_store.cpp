#include "perdure/queue/detail/content_store.hpp"

#include <algorithm>

#include "perdure/queue/detail/self_checks.hpp"
#include "perdure/runtime/sleep.hpp"

namespace perdure::queue::detail {
namespace {

/// Tuning: the most that one read of the journal fetches for later messages. More means fewer reads
/// of a deep queue, and a longer wait for the first. The benchmark `queue-depth` exercises it.
constexpr std::size_t readAheadEvents = 512;
constexpr std::size_t readAheadBytes = 256 << 10;
/// About what the cache's own maps take for each event.
constexpr std::size_t cachedEventOverhead = 192;

}  // namespace

const Content* ContentStore::contentWithId(const std::vector<Content>& contents, std::uint64_t id) {
  if (contents.empty()) return nullptr;
  // The ids of a Sent are consecutive; those of a Rewritten need not be.
  const auto guess = id - contents.front().id;
  if (guess < contents.size() && contents[guess].id == id) return &contents[guess];
  const auto found = std::partition_point(contents.begin(), contents.end(),
                                          [&](const Content& c) { return c.id < id; });
  return found != contents.end() && found->id == id ? &*found : nullptr;
}

std::size_t ContentStore::sizeOf(const std::vector<Content>& contents) {
  std::size_t bytes = cachedEventOverhead;
  for (const auto& content : contents) {
    bytes += sizeof(Content) + content.body.capacity() + content.key.size();
  }
  return bytes;
}

const Content* ContentStore::find(std::uint64_t event, std::uint64_t id) const {
  if (event == 0) return nullptr;
  if (const Content* content = prefetched_.find(id)) return content;
  const auto entry = cache_.find(event);
  return entry == cache_.end() ? nullptr : contentWithId(entry->second.contents, id);
}

void ContentStore::keep(std::uint64_t event, std::vector<Content> contents, std::size_t live) {
  if (live == 0 || cache_.contains(event)) return;
  const std::size_t bytes = sizeOf(contents);
  cache_.emplace(event, CachedEvent{std::move(contents), live, bytes, ++ages_});
  byAge_.emplace_hint(byAge_.end(), ages_, event);
  bytes_ += bytes;
  evict();
}

void ContentStore::keepLive(std::uint64_t event, std::vector<Content> contents) {
  const auto live = std::count_if(contents.begin(), contents.end(), [&](const Content& content) {
    const auto* job = context_.backlog().job(content.id);
    return job && job->event == event;
  });
  keep(event, std::move(contents), static_cast<std::size_t>(live));
}

void ContentStore::evict() {
  while (bytes_ + prefetched_.bytes() > cacheBytes_) drop(cache_.find(byAge_.begin()->second));
}

void ContentStore::forget(const QueuedJob& job) {
  prefetched_.erase(job.id);
  forget(job.event);
}

void ContentStore::forget(std::uint64_t event) {
  const auto entry = cache_.find(event);
  if (entry != cache_.end() && --entry->second.live == 0) drop(entry);
}

void ContentStore::drop(CachedEvents::iterator entry) {
  bytes_ -= entry->second.bytes;
  byAge_.erase(entry->second.age);
  cache_.erase(entry);
}

ContentBatch ContentStore::collect(const Ids& ids) {
  ContentBatch batch;
  batch.contents_.reserve(ids.size());
  for (const auto id : ids) {
    const auto event = context_.backlog().job(id)->event;
    const auto* cached = find(event, id);
    if (!cached) batch.missing_.push_back({event, batch.contents_.size()});
    batch.contents_.push_back(cached ? *cached : Content{.id = id});
  }
  if (batch.complete()) return batch;
  std::sort(batch.missing_.begin(), batch.missing_.end(), [](const auto& a, const auto& b) {
    return std::tie(a.event, a.index) > std::tie(b.event, b.index);
  });
  batch.pin_ = std::make_shared<std::uint64_t>(batch.missing_.back().event);
  if (pins_.size() == pins_.capacity()) {
    std::erase_if(pins_, [](const auto& pin) { return pin.expired(); });
    pins_.reserve(2 * pins_.size());
  }
  pins_.push_back(batch.pin_);
  return batch;
}

bool ContentStore::pinned(std::uint64_t event) {
  return std::any_of(pins_.begin(), pins_.end(), [&](const auto& pin) {
    const auto first = pin.lock();
    return first && *first <= event;
  });
}

Task<Result<void>> ContentStore::complete(ContentBatch& batch) {
  const auto pin = std::move(batch.pin_);
  for (bool swept = false; !batch.complete();) {
    const auto first = batch.missing_.back();
    Content& content = batch.contents_[first.index];
    if (const Content* cached = find(first.event, content.id)) {
      content = *cached;
      batch.missing_.pop_back();
      continue;
    }
    const auto* job = context_.backlog().job(content.id);
    if (!swept && job != nullptr && !leavesWithNeighbours(*job)) {
      swept = true;
      PERDURE_CHECK(co_await sweep(batch, content.id, *pin));
    } else {
      PERDURE_CHECK(co_await load(batch));
    }
  }
  co_return {};
}

Task<void> ContentStore::awaitDurable(std::uint64_t event) {
  if (event <= knownDurable_) co_return;
  const auto last = context_.backlog().history().lastEvent;
  co_await context_.durable();
  knownDurable_ = std::max(knownDurable_, last);
}

Task<Result<void>> ContentStore::load(ContentBatch& batch) {
  const auto first = batch.missing_.back().event;
  const auto id = batch.contents_[batch.missing_.back().index].id;
  if (first == 0) {  // the message was already known to be damaged
    lose(batch, first, {});
    co_return {};
  }
  audit([&] { return first > context_.backlog().history().trimmed; },
        "an event is not deleted while a batch still has to read it");
  probe<"queue: contents are read back from the journal">();
  co_await awaitDurable(first);
  PERDURE_TRY(auto events, co_await read(first, eventsWorthReading(first, id)));
  auto event = first;
  for (auto& contents : events) {
    if (!fill(batch, event, contents)) lose(batch, event, contents);
    keepLive(event++, std::move(contents));
  }
  co_return {};
}

// One damaged event fails a whole read, so the read shrinks until it succeeds or only that event is
// left.
Task<Result<ContentStore::ByEvent>> ContentStore::read(std::uint64_t first, std::size_t limit) {
  ByEvent events;
  for (; limit > 0; limit /= 2) {
    auto changes = co_await context_.read(first, limit);
    if (!changes && changes.error().code == ErrorCode::Corrupt) continue;
    if (!changes) co_return fail(changes.error());
    events.reserve(changes->size());
    for (auto& change : *changes) events.push_back(contentsOf(std::move(change)));
    co_return events;
  }
  PERDURE_TRY(auto damaged, co_await context_.readDamaged(first));
  events.emplace_back();
  if (const auto entry = cache_.find(first); entry != cache_.end()) {
    events.back() = entry->second.contents;
  } else if (damaged) {
    events.back() = intactContentsOf(std::move(*damaged));
  }
  co_return events;
}

// Fills in what `contents` has of the content batch's messages in `event`, and gives up the others.
void ContentStore::lose(ContentBatch& batch, std::uint64_t event,
                        const std::vector<Content>& contents) {
  Ids ids;
  while (!fill(batch, event, contents)) {
    const auto id = batch.contents_[batch.missing_.back().index].id;
    batch.missing_.pop_back();
    batch.lost_.insert(id);
    const auto* job = context_.backlog().job(id);
    if (job && (job->event == event || job->damaged())) ids.push_back(id);
  }
  onLost_(std::move(ids));
}

Task<void> ContentStore::loseAllUpTo(std::uint64_t last) {
  for (std::uint64_t next = 0; context_.backlog().jobs().lowerBound(next) != nullptr;) {
    Ids ids;
    std::size_t seen = 0;
    context_.backlog().jobs().forEachFrom(next, [&](const QueuedJob& job) {
      if (!job.damaged() && job.event <= last) ids.push_back(job.id);
      next = job.id + 1;
      return ++seen < maxBatch;
    });
    onLost_(std::move(ids));
    co_await yield();
  }
}

// Messages mostly leave in the order in which they came, so the next ones are read along.
std::size_t ContentStore::eventsWorthReading(std::uint64_t event, std::uint64_t id) const {
  auto last = event;
  std::size_t bytes = 0;
  context_.backlog().jobs().forEachFrom(id, [&](const QueuedJob& job) {
    bytes += job.size + sizeof(Content);
    if (job.event < last || job.event >= event + readAheadEvents || bytes > readAheadBytes) {
      return false;
    }
    last = job.event;
    return true;
  });
  return last - event + 1;
}

bool ContentStore::fill(ContentBatch& batch, std::uint64_t event,
                        const std::vector<Content>& contents) {
  while (!batch.complete() && batch.missing_.back().event == event) {
    auto& slot = batch.contents_[batch.missing_.back().index];
    const auto* content = contentWithId(contents, slot.id);
    if (!content) return false;
    slot = *content;
    batch.missing_.pop_back();
  }
  return true;
}

}  // namespace perdure::queue::detail
