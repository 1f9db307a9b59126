#include "perdure/persistence/detail/event_cursor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <limits>

#include "perdure/actor/detail/router.hpp"
#include "perdure/journal/detail/journal.hpp"

namespace perdure::detail {
namespace {

constexpr std::size_t bytesPerEventGuess = 1024;
constexpr std::size_t maxPageBytes = std::size_t{4} << 20;
constexpr std::size_t maxPageEvents = 65'536;

std::vector<TaggedEvent> eventsOf(const Chunk& chunk, const std::string& key) {
  std::vector<TaggedEvent> events;
  std::string_view frames = chunk.frames;
  RecordView record;
  for (const Chunk::Stamp& stamp : chunk.stamps) {
    for (std::uint32_t count = 0; count < stamp.count && takeRecord(frames, record); ++count) {
      const std::uint64_t number = chunk.first + events.size();
      events.push_back({number, key, number, stamp.time, record.type, std::string(record.payload)});
    }
  }
  return events;
}

}  // namespace

Task<Result<std::vector<ReadEvent>>> readEvents(std::shared_ptr<EventCursor> cursor,
                                                std::span<const ValueType* const> types,
                                                std::size_t limit, bool wait) {
  if (cursor == nullptr) co_return fail(ErrorCode::Invalid, "this EventStream is empty");
  co_return co_await cursor->read(types, limit, wait);
}

void skipDeleted(EventCursor* cursor) {
  if (cursor != nullptr) cursor->skipDeleted();
}

std::shared_ptr<EventCursor> EventCursor::open(const Result<std::shared_ptr<Journal>>& journal) {
  auto cursor = std::make_shared<EventCursor>();
  if (journal) {
    cursor->journal_ = *journal;
  } else {
    cursor->defect_ = journal.error();
  }
  return cursor;
}

std::shared_ptr<EventCursor> EventCursor::byTag(const Result<std::shared_ptr<Journal>>& journal,
                                                std::string_view tag, const Offset& after) {
  auto cursor = open(journal);
  cursor->tag_ = tag;
  if (!journal) return cursor;
  if (auto found = cursor->seek(**journal, after); !found) cursor->defect_ = found.error();
  return cursor;
}

std::shared_ptr<EventCursor> EventCursor::byId(const Result<std::shared_ptr<Journal>>& journal,
                                               const TargetPtr& actor, std::uint64_t after) {
  auto cursor = open(journal);
  if (const Error* defect = defectOf(actor)) cursor->defect_ = *defect;
  cursor->key_ = actor->key().bytes();
  cursor->position_ = after;
  return cursor;
}

// An offset is a u64 position, the store's id after its size in one byte, and the tag.
Offset EventCursor::offsetAt(const Journal& journal, std::uint64_t position) const {
  std::string bytes(reinterpret_cast<const char*>(&position), sizeof position);
  bytes.append(1, static_cast<char>(journal.storeId().size()))
      .append(journal.storeId())
      .append(tag_);
  return *Codec<Offset>::fromStored(std::move(bytes));
}

Result<void> EventCursor::seek(const Journal& journal, const Offset& after) {
  if (tag_.empty() || tag_.size() > maxTagSize) {
    return fail(ErrorCode::Invalid, fmt::format("a tag has 1 to {} bytes", maxTagSize));
  }
  if (after == Offset()) return {};
  const std::string& bytes = Codec<Offset>::toStored(after);
  std::memcpy(&position_, bytes.data(), std::min(bytes.size(), sizeof position_));
  if (offsetAt(journal, position_) == after) return {};
  return fail(ErrorCode::Invalid,
              fmt::format("this offset is not of the tag \"{}\" in this store", tag_));
}

Task<Result<std::vector<TaggedEvent>>> EventCursor::fetch(Journal& journal, std::size_t limit) {
  if (!tag_.empty()) co_return co_await journal.readTag(tag_, position_, limit, skipsDeleted_);
  const std::size_t bytes =
      std::min(maxPageBytes, (limit + 1) * bytesPerEventGuess + maxPageBytes / 16);
  while (position_ <= std::numeric_limits<std::uint64_t>::max() - limit) {
    auto chunk =
        co_await journal.read(key_, Stream::Events, position_ + 1, position_ + limit, bytes);
    if (chunk) co_return eventsOf(*chunk, key_);
    if (!skipsDeleted_ || chunk.error().code != ErrorCode::NotFound) co_return fail(chunk.error());
    PERDURE_TRY(const Head head, co_await journal.head(key_));
    if (head.trimmed.events <= position_) co_return fail(chunk.error());
    position_ = head.trimmed.events;
  }
  co_return std::vector<TaggedEvent>();
}

// A position that the tag has reached, at least halfway from here to its end.
Task<std::uint64_t> EventCursor::probeAhead(Journal& journal) const {
  for (std::uint64_t step = 1;; step *= 2) {
    const auto probe = co_await journal.readTag(tag_, position_ + step - 1, 1, false);
    const bool reached = probe ? !probe->empty() : probe.error().code == ErrorCode::NotFound;
    if (!reached) co_return position_ + step / 2;
  }
}

Task<Result<std::vector<TaggedEvent>>> EventCursor::nextPage(Journal& journal, std::size_t limit,
                                                             bool wait) {
  PERDURE_TRY(auto page, co_await fetch(journal, limit));
  while (page.empty() && wait) {
    // Deleted events would end every wait at once, so the position has to pass them.
    std::uint64_t reached = position_;
    if (skipsDeleted_ && !tag_.empty()) reached = co_await probeAhead(journal);
    auto arrival =
        tag_.empty() ? journal.waitForEvents(key_, position_) : journal.waitForTag(tag_, position_);
    PERDURE_CHECK(co_await arrival);
    PERDURE_TRY(page, co_await fetch(journal, limit));
    if (page.empty()) position_ = std::max(position_, reached);
  }
  co_return page;
}

Task<Result<std::vector<ReadEvent>>> EventCursor::read(std::span<const ValueType* const> types,
                                                       std::size_t limit, bool wait) {
  if (defect_) co_return fail(*defect_);
  if (limit == 0) co_return fail(ErrorCode::Invalid, "a query's limit is at least 1");
  if (reading_) co_return fail(ErrorCode::Invalid, "this stream is already being read");
  const std::shared_ptr<Journal> journal = journal_.lock();
  if (journal == nullptr) co_return fail(systemStopped());
  struct Reading {
    explicit Reading(bool& flag) : reading(flag) { reading = true; }
    ~Reading() { reading = false; }
    bool& reading;
  };
  const Reading busy(reading_);

  limit = std::min(limit, maxPageEvents);
  // An upgrade may drop a whole page, or make several events of one.
  for (std::vector<ReadEvent> events;;) {
    PERDURE_TRY(const auto page, co_await nextPage(*journal, limit, wait));
    std::uint64_t reached = position_;
    for (const TaggedEvent& stored : page) {
      auto parts = co_await decoder_.decode(*journal, types, stored);
      if (!parts && events.empty()) co_return fail(std::move(parts).error());
      if (!parts) break;
      for (ReadEvent& part : *parts) {
        part.offset = offsetAt(*journal, stored.position);
        events.push_back(std::move(part));
      }
      reached = stored.position;
    }
    // Whoever cancelled the task may not look at its result.
    if (current.fiber->cancelled()) co_return fail(ErrorCode::Cancelled, "the query was cancelled");
    position_ = reached;
    if (!events.empty() || page.empty()) co_return events;
  }
}

}  // namespace perdure::detail
