#include "perdure/persistence/detail/event_cursor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "perdure/actor/detail/router.hpp"
#include "perdure/journal/detail/journal.hpp"
#include "perdure/persistence/detail/reader_registry.hpp"
#include "perdure/runtime/detail/catch_up.hpp"

namespace perdure::detail {
namespace {

/// A read is bounded in bytes, and a caller asks for a number of events. A wrong guess costs only a
/// shorter page, or bytes that are read again.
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

tl::unexpected<Error> emptyStream() {
  return fail(ErrorCode::Invalid, "this EventStream is empty");
}

struct Busy {
  explicit Busy(bool& flag) : reading(flag) { reading = true; }
  ~Busy() { reading = false; }
  bool& reading;
};

}  // namespace

Task<Result<std::vector<ReadEvent>>> readEvents(std::shared_ptr<EventCursor> cursor,
                                                std::span<const ValueType* const> types,
                                                std::size_t limit, bool wait) {
  if (cursor == nullptr) co_return emptyStream();
  if (isAhead()) co_await catchUp();
  co_return co_await cursor->read(types, limit, wait);
}

Task<Result<std::uint64_t>> lastPositionIn(std::shared_ptr<EventCursor> cursor) {
  if (cursor == nullptr) co_return emptyStream();
  if (isAhead()) co_await catchUp();
  co_return co_await cursor->lastPosition();
}

Task<Result<Offset>> skipEvent(std::shared_ptr<EventCursor> cursor) {
  if (cursor == nullptr) co_return emptyStream();
  if (isAhead()) co_await catchUp();
  co_return co_await cursor->skip();
}

void skipDeleted(EventCursor* cursor) {
  if (cursor != nullptr) cursor->skipDeleted();
}

void addUpgrades(EventCursor* cursor, UpgradeTable upgrades) {
  if (cursor != nullptr) cursor->decoder().addUpgrades(upgrades);
}

std::shared_ptr<EventCursor> withUpgradesIn(const std::shared_ptr<Router>& router,
                                            std::shared_ptr<EventCursor> cursor) {
  cursor->decoder().findUpgradesIn(router);
  return cursor;
}

void acceptDamaged(EventCursor* cursor) {
  if (cursor != nullptr) cursor->acceptDamaged();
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
  cursor->topic_ = {Sequence::Tag, std::string(tag)};
  if (!journal) return cursor;
  if (tag.empty() || tag.size() > maxTagSize) {
    cursor->defect_ = Error(ErrorCode::Invalid, fmt::format("a tag has 1 to {} bytes", maxTagSize));
  } else {
    cursor->seek(**journal, after);
  }
  return cursor;
}

std::shared_ptr<EventCursor> EventCursor::byId(const Result<std::shared_ptr<Journal>>& journal,
                                               const TargetPtr& actor, const Offset& after) {
  auto cursor = ofOwnEvents(journal, actor, 0);
  if (!cursor->defect_) cursor->seek(**journal, after);
  return cursor;
}

std::shared_ptr<EventCursor> EventCursor::byId(const Result<std::shared_ptr<Journal>>& journal,
                                               const TargetPtr& actor, std::uint64_t after) {
  auto cursor = ofOwnEvents(journal, actor, after);
  cursor->resumed_ = ResumePoint::ofNumber(after);
  return cursor;
}

std::shared_ptr<EventCursor> EventCursor::ofOwnEvents(
    const Result<std::shared_ptr<Journal>>& journal, const TargetPtr& actor, std::uint64_t after) {
  auto cursor = open(journal);
  if (const Error* defect = defectOf(actor)) cursor->defect_ = *defect;
  cursor->topic_ = {Sequence::Actor, std::string(actor->key().bytes())};
  cursor->position_ = after;
  return cursor;
}

void EventCursor::seek(const Journal& journal, const Offset& after) {
  const Result<ResumePoint> point = resumePointOf(after, journal.storeId(), topic_);
  if (!point) {
    defect_ = point.error();
    return;
  }
  resumed_ = *point;
  position_ = point->position - (point->partsSeen == 0 ? 0 : 1);
}

Task<Result<std::vector<TaggedEvent>>> EventCursor::fetchResumed(Journal& journal) const {
  const std::uint64_t position = resumed_.position;
  if (followsTag()) {
    PERDURE_TRY(const std::uint64_t last, co_await journal.lastPosition(topic_.name));
    if (position > last) co_return std::vector<TaggedEvent>();
    PERDURE_TRY(auto events, co_await journal.readTag(topic_.name, position - 1, 1, false));
    if (!events.empty() && events.front().position == position) co_return events;
    co_return fail(ErrorCode::NotFound, "the event was purged");
  }
  PERDURE_TRY(const Chunk chunk,
              co_await journal.read(topic_.name, Stream::Events, position, position, 1));
  co_return eventsOf(chunk, topic_.name);
}

Task<Result<void>> EventCursor::start(Journal& journal) {
  if (journal.generation() != Generation()) {
    PERDURE_TRY(provenance_, co_await journal.provenance(topic_.sequence, topic_.name));
  }
  if (resumed_.position != 0) {
    const auto events = co_await fetchResumed(journal);
    EventAtPoint found;
    if (events) {
      found = {events->empty(), events->empty() ? nullptr : &events->front()};
    } else if (events.error().code != ErrorCode::NotFound &&
               events.error().code != ErrorCode::Corrupt) {
      co_return fail(events.error());
    }
    // A refusal is final: a later read might find that other events have filled the gap.
    if (const auto resumable = checkResumable(resumed_, topic_, provenance_, found); !resumable) {
      defect_ = resumable.error();
      co_return resumable;
    }
  }
  started_ = true;
  co_return {};
}

Task<Result<std::vector<TaggedEvent>>> EventCursor::fetch(Journal& journal, std::size_t limit,
                                                          bool skipsDeleted) {
  if (followsTag()) co_return co_await journal.readTag(topic_.name, position_, limit, skipsDeleted);
  const std::size_t bytes =
      std::min(maxPageBytes, (limit + 1) * bytesPerEventGuess + maxPageBytes / 16);
  while (position_ <= std::numeric_limits<std::uint64_t>::max() - limit) {
    auto chunk =
        co_await journal.read(topic_.name, Stream::Events, position_ + 1, position_ + limit, bytes);
    if (!chunk && acceptsDamaged_ && chunk.error().code == ErrorCode::Corrupt) {
      chunk = co_await journal.readUnchecked(topic_.name, position_ + 1);
    }
    if (chunk) co_return eventsOf(*chunk, topic_.name);
    if (chunk.error().code != ErrorCode::NotFound) co_return fail(chunk.error());
    PERDURE_TRY(const Head head, co_await journal.head(topic_.name));
    const std::uint64_t skipped = skipsDeleted ? head.trimmed.events : head.purged;
    if (skipped <= position_) co_return fail(chunk.error());
    position_ = skipped;
  }
  co_return std::vector<TaggedEvent>();
}

Task<Result<std::vector<TaggedEvent>>> EventCursor::nextPage(Journal& journal, std::size_t limit,
                                                             bool wait) {
  PERDURE_TRY(auto page, co_await fetch(journal, limit, skipsDeleted_));
  for (bool wokeInVain = false; page.empty() && wait; wokeInVain = true) {
    // Events that are passed over would end every wait at once, so the position has to pass them.
    std::uint64_t reached = position_;
    if (wokeInVain && followsTag()) {
      PERDURE_TRY(reached, co_await journal.lastPosition(topic_.name));
    }
    auto arrival = followsTag() ? journal.waitForTag(topic_.name, position_)
                                : journal.waitForEvents(topic_.name, position_);
    PERDURE_CHECK(co_await arrival);
    PERDURE_TRY(page, co_await fetch(journal, limit, skipsDeleted_));
    if (page.empty()) position_ = std::max(position_, reached);
  }
  co_return page;
}

Result<std::shared_ptr<Journal>> EventCursor::checkReadable() const {
  if (defect_) return fail(*defect_);
  if (reading_) return fail(ErrorCode::Invalid, "this stream is already being read");
  if (std::shared_ptr<Journal> journal = journal_.lock()) return journal;
  return fail(systemStopped());
}

Task<Result<std::uint64_t>> EventCursor::lastPosition() const {
  if (defect_) co_return fail(*defect_);
  const std::shared_ptr<Journal> journal = journal_.lock();
  if (journal == nullptr) co_return fail(systemStopped());
  co_return co_await lastPositionOf(*journal, topic_);
}

Task<Result<Offset>> EventCursor::skip() {
  PERDURE_TRY(const std::shared_ptr<Journal> journal, checkReadable());
  const Busy busy(reading_);
  if (!started_) PERDURE_CHECK(co_await start(*journal));
  // An event that cannot be fetched needs no checksum, since a query that resumes cannot either.
  TaggedEvent passed{.position = position_ + 1, .key = {}, .time = {}, .payload = {}};
  auto page = co_await fetch(*journal, 1, false);
  if (page) {
    if (page->empty()) co_return fail(ErrorCode::NotFound, "there is no event to skip");
    passed = std::move(page->front());
  } else if (page.error().code == ErrorCode::NotFound) {
    PERDURE_TRY(const std::uint64_t last, co_await lastPositionOf(*journal, topic_));
    PERDURE_TRY(const auto kept, co_await fetch(*journal, 1, true));
    passed.position = kept.empty() ? last : kept.front().position - 1;
  } else if (page.error().code != ErrorCode::Corrupt) {
    co_return fail(page.error());
  }
  position_ = passed.position;
  co_return offsetOf(passed, provenance_.writerOf(position_), journal->storeId(), topic_, 0);
}

Task<Result<std::vector<ReadEvent>>> EventCursor::read(std::span<const ValueType* const> types,
                                                       std::size_t limit, bool wait) {
  PERDURE_TRY(const std::shared_ptr<Journal> journal, checkReadable());
  if (limit == 0) co_return fail(ErrorCode::Invalid, "a query's limit is at least 1");
  const Busy busy(reading_);

  if (!started_) PERDURE_CHECK(co_await start(*journal));
  limit = std::min(limit, maxPageEvents);
  // An upgrade may drop a whole page, or make several events of one.
  for (std::vector<ReadEvent> events;;) {
    PERDURE_TRY(const auto page, co_await nextPage(*journal, limit, wait));
    std::uint64_t reached = position_;
    for (const TaggedEvent& stored : page) {
      auto parts = co_await decoder_.decode(*journal, types, stored);
      if (!parts && events.empty()) co_return fail(std::move(parts).error());
      if (!parts) break;
      const std::uint64_t seen = stored.position == resumed_.position ? resumed_.partsSeen : 0;
      for (std::size_t index = seen; index < parts->size(); ++index) {
        events.push_back(std::move((*parts)[index]));
        events.back().offset = offsetOf(stored, provenance_.writerOf(stored.position),
                                        journal->storeId(), topic_, (index + 1) % parts->size());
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
