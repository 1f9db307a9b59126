#include "perdure/persistence/detail/deferred_deletion.hpp"

#include <endian.h>
#include <xxhash.h>

#include <algorithm>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "perdure/core/detail/probe.hpp"
#include "perdure/core/record.hpp"
#include "perdure/persistence/detail/reader_registry.hpp"
#include "perdure/runtime/when.hpp"

namespace perdure::detail {
namespace {

constexpr char deletionSort = 'w';
/// So many are carried out at once, and share commits.
constexpr std::size_t deletionsPerPage = 64;
constexpr std::size_t bytesSearchedPerRead = std::size_t{256} << 10;

struct DeferredDeletion {
  std::string actor;
  std::uint64_t upTo = 0;
  /// By tag.
  std::map<std::string, std::uint64_t> marks;
  /// The position that the readers of the topic under which it is filed have to pass.
  std::uint64_t awaited = 0;
  PERDURE_RECORD("perdure.deferredDeletion", actor, upTo, marks, awaited);
};

/// After the topic come the awaited position, and two numbers that only make the key unique.
std::string keyOfDeletion(const Topic& topic, const DeferredDeletion& deletion) {
  std::string key = bookmarkPrefix(deletionSort, topic);
  const std::uint64_t hash = XXH3_64bits(deletion.actor.data(), deletion.actor.size());
  for (const std::uint64_t number : {deletion.awaited, hash, deletion.upTo}) {
    const std::uint64_t ordered = htobe64(number);
    key.append(reinterpret_cast<const char*>(&ordered), sizeof ordered);
  }
  return key;
}

/// One attempt at a deletion.
class DeletionAttempt {
 public:
  DeletionAttempt(Journal& journal, DeferredDeletion deletion)
      : journal_(journal), deletion_(std::move(deletion)), limit_(deletion_.upTo) {}

  /// `filedAs` is the key of its bookmark, if it has one.
  Task<Result<DeletionOutcome>> run(std::uint64_t epoch, std::string filedAs) {
    const Topic own{Sequence::Actor, deletion_.actor};
    PERDURE_TRY(const std::uint64_t passed, co_await passedByAllReaders(journal_, own));
    if (passed < limit_) holdBack(own, deletion_.upTo, passed);
    PERDURE_CHECK(co_await heedTags());
    if (limit_ != 0) PERDURE_CHECK(co_await journal_.deleteEvents(deletion_.actor, epoch, limit_));

    std::vector<BookmarkChange> changes;
    if (!filedAs.empty()) changes.push_back({std::move(filedAs)});
    if (awaited_) changes.push_back({keyOfDeletion(*awaited_, deletion_), encode(deletion_)});
    if (!changes.empty()) PERDURE_CHECK(co_await journal_.changeBookmarks(std::move(changes)));
    co_return awaited_ ? DeletionOutcome::Deferred : DeletionOutcome::Done;
  }

 private:
  void holdBack(const Topic& topic, std::uint64_t position, std::uint64_t limit) {
    probe<"readers: a deletion waits for one">();
    awaited_ = topic;
    deletion_.awaited = position;
    limit_ = limit;
  }

  /// Lowers the limit to before the first event that has a tag whose readers are short of its mark.
  Task<Result<void>> heedTags() {
    PERDURE_TRY(unchecked_, co_await tagsWithReaders(journal_));
    for (std::uint64_t number = 1; number <= limit_ && !unchecked_.empty();) {
      const auto chunk = co_await journal_.read(deletion_.actor, Stream::Events, number, limit_,
                                                bytesSearchedPerRead);
      if (!chunk && chunk.error().code == ErrorCode::NotFound) {
        PERDURE_TRY(const Head head, co_await journal_.head(deletion_.actor));
        number = std::max(number, head.trimmed.events) + 1;
        continue;
      }
      if (!chunk) co_return fail(chunk.error());
      if (chunk->count == 0) break;
      std::string_view frames = chunk->frames;
      for (RecordView event; number <= limit_ && takeRecord(frames, event); ++number) {
        const std::vector<Topic> tags = takeUnchecked(event);
        for (const Topic& tag : tags) PERDURE_CHECK(co_await heedTag(tag, number));
      }
    }
    co_return {};
  }

  std::vector<Topic> takeUnchecked(const RecordView& event) {
    std::vector<Topic> tags;
    event.forEachTag([&](std::string_view tag) {
      const auto found = unchecked_.find(tag);
      if (found == unchecked_.end()) return;
      tags.push_back({Sequence::Tag, *found});
      unchecked_.erase(found);
    });
    return tags;
  }

  /// `number` is the first of the events with that tag.
  Task<Result<void>> heedTag(const Topic& tag, std::uint64_t number) {
    std::uint64_t& mark = deletion_.marks[tag.name];
    if (mark == 0) {
      PERDURE_TRY(mark, co_await journal_.lastPosition(tag.name));
    }
    PERDURE_TRY(const std::uint64_t passed, co_await passedByAllReaders(journal_, tag));
    if (passed < mark) holdBack(tag, mark, number - 1);
    co_return {};
  }

  Journal& journal_;
  DeferredDeletion deletion_;
  /// The last event that may go now.
  std::uint64_t limit_;
  std::optional<Topic> awaited_;
  /// The tags that have readers, and that no event so far has had.
  TagSet unchecked_;
};

Task<Result<void>> resumeDeletion(Journal& journal, std::string key, DeferredDeletion deletion) {
  PERDURE_TRY(const Head head, co_await journal.head(deletion.actor));
  if (head.epoch == 0) co_return {};  // another node has the actor
  probe<"readers: a deletion catches up">();
  // The snapshots that allowed it may be gone, if the store was salvaged since.
  deletion.upTo = std::min(deletion.upTo, head.snapshots[head.snapshots[1] != 0 ? 1 : 0]);
  DeletionAttempt attempt(journal, std::move(deletion));
  PERDURE_CHECK(co_await attempt.run(head.epoch, std::move(key)));
  co_return {};
}

}  // namespace

Task<Result<DeletionOutcome>> deleteEventsOnceRead(Journal& journal, std::string key,
                                                   std::uint64_t epoch, std::uint64_t upTo) {
  PERDURE_TRY(const bool anyReader, co_await hasRegistrations(journal));
  if (!anyReader) {
    PERDURE_CHECK(co_await journal.deleteEvents(key, epoch, upTo));
    co_return DeletionOutcome::Done;
  }
  DeletionAttempt attempt(journal, {std::move(key), upTo, {}, 0});
  auto running = attempt.run(epoch, {});
  co_return co_await running;
}

Task<Result<bool>> catchUpDeletions(Journal& journal) {
  const std::string all{deletionSort};
  Result<bool> outcome = false;
  std::string after;
  // The topic of the last bookmark, and how far its readers have come.
  std::string prefix;
  std::uint64_t passed = 0;
  for (bool more = true; more;) {
    PERDURE_TRY(const auto page, co_await journal.bookmarks(all, after, deletionsPerPage));
    more = page.size() == deletionsPerPage;
    if (outcome && !page.empty()) outcome = true;
    std::vector<Task<Result<void>>> due;
    for (const Bookmark& bookmark : page) {
      std::string_view rest = bookmark.key;
      PERDURE_TRY(const Topic topic, takeTopic(rest));
      PERDURE_TRY(DeferredDeletion deletion, decode<DeferredDeletion>(bookmark.value));
      if (prefix.empty() || !bookmark.key.starts_with(prefix)) {
        prefix = bookmarkPrefix(deletionSort, topic);
        const Result<std::uint64_t> read = co_await passedByAllReaders(journal, topic);
        if (!read) outcome = fail(read.error());
        passed = read.value_or(0);
      }
      const bool isDue = deletion.awaited <= passed;
      // Those that follow one which is not due, under the same topic, are not due either.
      after = isDue ? bookmark.key : prefix + std::string(rest.size(), '\xff');
      if (isDue) due.push_back(resumeDeletion(journal, bookmark.key, std::move(deletion)));
    }
    const std::vector<Result<void>> results = co_await whenAll(std::move(due));
    for (const Result<void>& result : results) {
      if (!result) outcome = fail(result.error());
    }
  }
  co_return outcome;
}

}  // namespace perdure::detail
