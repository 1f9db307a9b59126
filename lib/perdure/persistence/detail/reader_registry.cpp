#include "perdure/persistence/detail/reader_registry.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "perdure/core/detail/propagate.hpp"
#include "perdure/core/detail/text.hpp"
#include "perdure/core/record.hpp"

namespace perdure::detail {
namespace {

constexpr char readerSort = 'r';
constexpr std::size_t registrationsPerRead = 1000;
/// The sort, the sequence and the size of the name.
constexpr std::size_t topicHeaderSize = 4;

struct StoredRegistration {
  std::uint64_t position = 0;
  Offset offset;
  Timestamp saved;
  PERDURE_RECORD("perdure.reader", position, offset, saved);
};

struct UnreadEvent {
  std::uint64_t position = 0;
  /// Unknown if the event is damaged.
  std::optional<Timestamp> time;
};

Task<Result<std::vector<Registration>>> registrationsWith(Journal& journal, std::string prefix) {
  std::vector<Registration> all;
  for (std::string after;;) {
    PERDURE_TRY(const auto page, co_await journal.bookmarks(prefix, after, registrationsPerRead));
    for (const Bookmark& bookmark : page) {
      PERDURE_TRY(auto registration, registrationIn(bookmark.key, bookmark.value));
      if (registration) all.push_back(std::move(*registration));
    }
    if (page.size() < registrationsPerRead) co_return all;
    after = page.back().key;
  }
}

Task<Result<void>> changeBookmark(Journal& journal, BookmarkChange change) {
  return journal.changeBookmarks({std::move(change)});
}

/// The first event after `position` that is still stored.
Task<Result<std::optional<UnreadEvent>>> firstUnread(Journal& journal, const Topic& topic,
                                                     std::uint64_t position) {
  std::optional<UnreadEvent> unread;
  if (topic.sequence == Sequence::Tag) {
    const auto events = co_await journal.readTag(topic.name, position, 1, true);
    if (!events && events.error().code != ErrorCode::Corrupt) co_return fail(events.error());
    if (!events) unread = {position + 1, std::nullopt};
    if (events && !events->empty()) unread = {events->front().position, events->front().time};
    co_return unread;
  }
  PERDURE_TRY(const Head head, co_await journal.head(topic.name));
  position = std::max(position, head.trimmed.events);
  if (position >= head.last.events) co_return unread;
  unread = {position + 1, std::nullopt};
  const auto chunk =
      co_await journal.read(topic.name, Stream::Events, position + 1, position + 1, 1);
  if (chunk && !chunk->stamps.empty()) unread->time = chunk->stamps.front().time;
  co_return unread;
}

}  // namespace

RegisteredReader ReaderHandle::make(const Result<std::shared_ptr<Journal>>& journal,
                                    const std::shared_ptr<Router>& router, std::string_view name,
                                    Result<Topic> topic) {
  auto handle = std::make_shared<ReaderHandle>();
  if (!journal) {
    handle->defect = journal.error();
  } else if (!topic) {
    handle->defect = topic.error();
  } else if (name.empty() || name.size() > maxReaderNameSize) {
    handle->defect = Error(ErrorCode::Invalid,
                           fmt::format("a reader's name has 1 to {} bytes", maxReaderNameSize));
  } else if (topic->sequence == Sequence::Tag &&
             (topic->name.empty() || topic->name.size() > maxTagSize)) {
    handle->defect = Error(ErrorCode::Invalid, fmt::format("a tag has 1 to {} bytes", maxTagSize));
  } else {
    *handle = {*journal, router, std::string(name), std::move(*topic), std::nullopt};
  }
  return RegisteredReader(std::move(handle));
}

std::string bookmarkPrefix(char sort, const Topic& topic) {
  const std::size_t size = topic.name.size();
  return std::string{sort, static_cast<char>(topic.sequence), static_cast<char>(size >> 8),
                     static_cast<char>(size)}
      .append(topic.name);
}

Result<Topic> takeTopic(std::string_view& key) {
  const auto byte = [&](std::size_t index) -> std::size_t {
    return index < key.size() ? static_cast<unsigned char>(key[index]) : 0;
  };
  const std::size_t size = byte(2) << 8 | byte(3);
  if (size != 0 && topicHeaderSize + size < key.size()) {
    const std::string_view name = key.substr(topicHeaderSize, size);
    const bool ofTag = byte(1) == static_cast<std::size_t>(Sequence::Tag);
    if (ofTag ? size <= maxTagSize : ActorKey(name).valid()) {
      key.remove_prefix(topicHeaderSize + size);
      return Topic{ofTag ? Sequence::Tag : Sequence::Actor, std::string(name)};
    }
  }
  return fail(ErrorCode::Corrupt, fmt::format("the bookmark \"{}\" is malformed", printable(key)));
}

Result<std::optional<Registration>> registrationIn(std::string_view key, std::string_view value) {
  if (!key.starts_with(readerSort)) return std::nullopt;
  PERDURE_GET(Topic topic, takeTopic(key));
  PERDURE_GET(StoredRegistration stored, decode<StoredRegistration>(value));
  return Registration{std::move(topic), std::string(key), stored.position, std::move(stored.offset),
                      stored.saved};
}

Task<Result<void>> storeRegistration(Journal& journal, const Registration& registration) {
  const StoredRegistration stored{registration.position, registration.offset, registration.saved};
  return changeBookmark(
      journal,
      {bookmarkPrefix(readerSort, registration.topic) + registration.name, encode(stored)});
}

Task<Result<void>> eraseRegistration(Journal& journal, const Topic& topic,
                                     const std::string& name) {
  return changeBookmark(journal, {bookmarkPrefix(readerSort, topic) + name});
}

Task<Result<std::optional<Registration>>> findRegistration(Journal& journal, const Topic& topic,
                                                           const std::string& name) {
  const std::string key = bookmarkPrefix(readerSort, topic) + name;
  const std::string start;
  PERDURE_TRY(const auto found, co_await journal.bookmarks(key, start, 1));
  if (found.empty() || found.front().key != key) co_return std::nullopt;
  co_return registrationIn(key, found.front().value);
}

Task<Result<bool>> hasRegistrations(Journal& journal) {
  auto reading = journal.bookmarks({readerSort}, {}, 1);
  PERDURE_TRY(const auto found, co_await reading);
  co_return !found.empty();
}

Task<Result<std::size_t>> dropRegistrations(Journal& journal, std::string name) {
  auto reading = registrationsWith(journal, {readerSort});
  PERDURE_TRY(const auto all, co_await reading);
  std::vector<BookmarkChange> changes;
  for (const Registration& each : all) {
    if (each.name == name) changes.push_back({bookmarkPrefix(readerSort, each.topic) + name});
  }
  const std::size_t count = changes.size();
  if (count == 0) {
    co_return fail(ErrorCode::NotFound,
                   fmt::format("no reader is registered as \"{}\"", printable(name)));
  }
  PERDURE_CHECK(co_await journal.changeBookmarks(std::move(changes)));
  co_return count;
}

Task<Result<std::uint64_t>> lastPositionOf(Journal& journal, const Topic& topic) {
  if (topic.sequence == Sequence::Tag) co_return co_await journal.lastPosition(topic.name);
  PERDURE_TRY(const Head head, co_await journal.head(topic.name));
  co_return head.last.events;
}

Task<Result<TagSet>> tagsWithReaders(Journal& journal) {
  auto reading = registrationsWith(journal, {readerSort, static_cast<char>(Sequence::Tag)});
  PERDURE_TRY(const auto all, co_await reading);
  TagSet tags;
  for (const Registration& each : all) tags.insert(each.topic.name);
  co_return tags;
}

Task<Result<std::uint64_t>> passedByAllReaders(Journal& journal, const Topic& topic) {
  constexpr std::uint64_t everything = std::numeric_limits<std::uint64_t>::max();
  auto reading = registrationsWith(journal, bookmarkPrefix(readerSort, topic));
  PERDURE_TRY(const auto all, co_await reading);
  if (all.empty()) co_return everything;
  const std::uint64_t slowest =
      std::ranges::min_element(all, {}, &Registration::position)->position;
  PERDURE_TRY(const auto unread, co_await firstUnread(journal, topic, slowest));
  co_return unread ? unread->position - 1 : everything;
}

Task<Result<std::vector<ReaderStatus>>> statusOfReaders(Journal& journal) {
  auto reading = registrationsWith(journal, {readerSort});
  PERDURE_TRY(const auto all, co_await reading);
  std::vector<ReaderStatus> statuses;
  for (const Registration& each : all) {
    ReaderStatus& status = statuses.emplace_back();
    status.name = each.name;
    status.saved = each.saved;
    if (each.topic.sequence == Sequence::Tag) {
      status.tag = each.topic.name;
    } else {
      status.kind = ActorKey(each.topic.name).kind();
      status.id = ActorKey(each.topic.name).name();
    }
    PERDURE_TRY(const auto unread, co_await firstUnread(journal, each.topic, each.position));
    if (!unread) continue;
    PERDURE_TRY(const std::uint64_t last, co_await lastPositionOf(journal, each.topic));
    status.behind = last + 1 - std::min(unread->position, last + 1);
    status.oldestUnread = unread->time;
  }
  co_return statuses;
}

}  // namespace perdure::detail
