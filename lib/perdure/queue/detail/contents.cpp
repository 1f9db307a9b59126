#include "perdure/queue/detail/contents.hpp"

#include <algorithm>

namespace perdure::queue::detail {
namespace {

constexpr std::size_t readAheadEvents = 512;
constexpr std::size_t readAheadBytes = 256 << 10;
constexpr std::size_t pageOverhead = 192;

const Content* contentWithId(const std::vector<Content>& contents, std::uint64_t id) {
  if (contents.empty()) return nullptr;
  // The ids of a Sent are consecutive; those of a Rewritten need not be.
  const auto guess = id - contents.front().id;
  if (guess < contents.size() && contents[guess].id == id) return &contents[guess];
  const auto found = std::partition_point(contents.begin(), contents.end(),
                                          [&](const Content& c) { return c.id < id; });
  return found != contents.end() && found->id == id ? &*found : nullptr;
}

}  // namespace

void Contents::keep(std::uint64_t event, std::vector<Content> contents, std::size_t live) {
  if (live == 0 || pages_.contains(event)) return;
  std::size_t bytes = pageOverhead;
  for (const auto& content : contents) {
    bytes += sizeof(Content) + content.body.capacity() + content.key.size();
  }
  pages_.emplace(event, Page{std::move(contents), live, bytes, ++ages_});
  byAge_.emplace_hint(byAge_.end(), ages_, event);
  bytes_ += bytes;
  while (bytes_ > cacheBytes_) drop(pages_.find(byAge_.begin()->second));
}

void Contents::forget(std::uint64_t event) {
  const auto page = pages_.find(event);
  if (page != pages_.end() && --page->second.live == 0) drop(page);
}

void Contents::drop(Pages::iterator page) {
  bytes_ -= page->second.bytes;
  byAge_.erase(page->second.age);
  pages_.erase(page);
}

ContentBatch Contents::collect(const Ids& ids) {
  ContentBatch contentBatch;
  contentBatch.contents_.reserve(ids.size());
  for (const auto id : ids) {
    const auto event = eventLog_.backlog().job(id)->event;
    const auto page = pages_.find(event);
    const auto* cached = page == pages_.end() ? nullptr : contentWithId(page->second.contents, id);
    if (!cached) contentBatch.missing_.push_back({event, contentBatch.contents_.size()});
    contentBatch.contents_.push_back(cached ? *cached : Content{.id = id});
  }
  if (contentBatch.complete()) return contentBatch;
  std::sort(contentBatch.missing_.begin(), contentBatch.missing_.end(),
            [](const auto& a, const auto& b) {
              return std::tie(a.event, a.index) > std::tie(b.event, b.index);
            });
  contentBatch.pin_ = std::make_shared<std::uint64_t>(contentBatch.missing_.back().event);
  if (pins_.size() == pins_.capacity()) {
    std::erase_if(pins_, [](const auto& pin) { return pin.expired(); });
    pins_.reserve(2 * pins_.size());
  }
  pins_.push_back(contentBatch.pin_);
  return contentBatch;
}

bool Contents::pinned(std::uint64_t event) {
  return std::any_of(pins_.begin(), pins_.end(), [&](const auto& pin) {
    const auto first = pin.lock();
    return first && *first <= event;
  });
}

Task<Result<void>> Contents::complete(ContentBatch& contentBatch) {
  const auto pin = std::move(contentBatch.pin_);
  while (!contentBatch.complete()) {
    const auto page = pages_.find(contentBatch.missing_.back().event);
    if (page != pages_.end() && fill(contentBatch, page->first, page->second.contents)) continue;
    PERDURE_CHECK(co_await load(contentBatch));
  }
  co_return {};
}

Task<Result<void>> Contents::load(ContentBatch& contentBatch) {
  const auto first = contentBatch.missing_.back().event;
  const auto id = contentBatch.contents_[contentBatch.missing_.back().index].id;
  if (first == 0) {
    lose(contentBatch, first, {});
    co_return {};
  }
  if (first > knownDurable_) {
    const auto last = eventLog_.backlog().history().lastEvent;
    co_await eventLog_.durable();
    knownDurable_ = std::max(knownDurable_, last);
  }
  PERDURE_TRY(auto events, co_await read(first, eventsWorthReading(first, id)));
  auto event = first;
  for (auto& contents : events) {
    if (!fill(contentBatch, event, contents)) lose(contentBatch, event, contents);
    const auto live = std::count_if(contents.begin(), contents.end(), [&](const Content& content) {
      const auto* job = eventLog_.backlog().job(content.id);
      return job && job->event == event;
    });
    keep(event++, std::move(contents), static_cast<std::size_t>(live));
  }
  co_return {};
}

// One damaged event fails a whole read, so the read shrinks until it is sound or only that is left.
Task<Result<Contents::ByEvent>> Contents::read(std::uint64_t first, std::size_t limit) {
  ByEvent events;
  for (; limit > 0; limit /= 2) {
    auto changes = co_await eventLog_.read(first, limit);
    if (!changes && changes.error().code == ErrorCode::Corrupt) continue;
    if (!changes) co_return fail(changes.error());
    events.reserve(changes->size());
    for (auto& change : *changes) events.push_back(contentsOf(std::move(change)));
    co_return events;
  }
  PERDURE_TRY(auto damaged, co_await eventLog_.readDamaged(first));
  events.emplace_back();
  if (const auto page = pages_.find(first); page != pages_.end()) {
    events.back() = page->second.contents;
  } else if (damaged) {
    events.back() = intactContentsOf(std::move(*damaged));
  }
  co_return events;
}

// Fills in what `contents` has of the content batch's messages in `event`, and gives up the others.
void Contents::lose(ContentBatch& contentBatch, std::uint64_t event,
                    const std::vector<Content>& contents) {
  Ids ids;
  while (!fill(contentBatch, event, contents)) {
    const auto id = contentBatch.contents_[contentBatch.missing_.back().index].id;
    contentBatch.missing_.pop_back();
    contentBatch.lost_.insert(id);
    const auto* job = eventLog_.backlog().job(id);
    if (job && (job->event == event || job->damaged())) ids.push_back(id);
  }
  onLost_(std::move(ids));
}

void Contents::loseAllUpTo(std::uint64_t last) {
  Ids ids;
  eventLog_.backlog().jobs().forEachFrom(0, [&](const Job& job) {
    if (!job.damaged() && job.event <= last) ids.push_back(job.id);
    return true;
  });
  onLost_(std::move(ids));
}

// Messages mostly leave in the order in which they came, so the next ones are read along.
std::size_t Contents::eventsWorthReading(std::uint64_t event, std::uint64_t id) const {
  auto last = event;
  std::size_t bytes = 0;
  eventLog_.backlog().jobs().forEachFrom(id, [&](const Job& job) {
    bytes += job.size + sizeof(Content);
    if (job.event < last || job.event >= event + readAheadEvents || bytes > readAheadBytes) {
      return false;
    }
    last = job.event;
    return true;
  });
  return last - event + 1;
}

bool Contents::fill(ContentBatch& contentBatch, std::uint64_t event,
                    const std::vector<Content>& contents) {
  while (!contentBatch.complete() && contentBatch.missing_.back().event == event) {
    auto& slot = contentBatch.contents_[contentBatch.missing_.back().index];
    const auto* content = contentWithId(contents, slot.id);
    if (!content) return false;
    slot = *content;
    contentBatch.missing_.pop_back();
  }
  return true;
}

}  // namespace perdure::queue::detail
