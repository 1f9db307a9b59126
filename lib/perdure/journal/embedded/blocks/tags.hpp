// The index of tagged events: for each tag, its last position and pages of references.
//
// A reader stops at a position whose event was deleted, and passes over one that was purged. So
// whatever reclaims the entries of dead events goes through `pruneTagPage`, which leaves a
// *tombstone* for each range of purged positions.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/journal/embedded/blocks/chains.hpp"

namespace perdure::detail::blocks {

/// With no key it is a tombstone, for the `number` positions that end with `position`.
struct TagEntry {
  static TagEntry tombstone(PositionRange range) {
    return {range.last, {}, range.last - range.first + 1, 0};
  }
  bool isTombstone() const { return key.empty(); }
  PositionRange positions() const {
    return {isTombstone() ? position - number + 1 : position, position};
  }

  std::uint64_t position = 0;
  std::string_view key;
  std::uint64_t number = 0;
  RunPosition run = 0;
};

/// A page's key ends with the last position that it ever held.
Key tagPagePrefix(std::string_view tag);
void addTagEntry(std::string& page, const TagEntry& entry);
TagEntry takeTagEntry(FieldReader& page);

enum class EventFate : std::uint8_t { Live, Deleted, Purged };
/// Gives the trim point of an actor's events.
using TrimPointOf = std::function<std::uint64_t(std::string_view key)>;

EventFate fateOf(ReadTransaction& view, const TagEntry& entry, const TrimPointOf& trimmed);
/// The body of a page without the entries of dead events, and with tombstones for the purged ones.
std::string pruneTagPage(ReadTransaction& view, std::string_view body, const TrimPointOf& trimmed);
/// If the page before that of `key` is one tombstone, and `body` begins with one that follows it,
/// erases that page and extends the tombstone in `body`. True if it did: then put `body`.
bool absorbTombstonePage(Editor& editor, std::string_view key, std::string& body);

/// The last position given out; 0 if the tag was never used.
std::uint64_t tagEnd(ReadTransaction& view, std::string_view tag);
void putTagEnd(Editor& editor, std::string_view tag, std::uint64_t end);

/// Calls `visit` with the entries of `tag` after `after`, while it returns true. Those of deleted
/// events are among them until they are reclaimed, and so are tombstones.
void scanTag(ReadTransaction& view, std::string_view tag, std::uint64_t after,
             const std::function<bool(const TagEntry&)>& visit);

/// Fills the pages of one tag.
class TagPageWriter {
 public:
  void add(Editor& editor, std::string_view tag, const TagEntry& entry);
  void flush(Editor& editor, std::string_view tag);

 private:
  std::string page_;
  std::uint64_t last_ = 0;
};

/// Gives positions to the tagged events of one commit.
class TagWriter {
 public:
  struct Open {
    std::uint64_t end = 0;
    bool grew = false;
    TagPageWriter pages;
  };

  explicit TagWriter(Editor& editor) : editor_(editor) {}

  void begin() { open_.clear(); }
  /// Reads what `add` will need for these events, so that damage fails a write before it begins.
  void prepare(std::string_view frames);
  void add(const Run& run);
  /// Gives one event the next position of `tag`, with no `prepare`. If the tag's last position is
  /// damaged the event gets none, and queries of that tag go on failing.
  void addUnlessDamaged(std::string_view tag, TagEntry entry);
  void flush();
  const std::map<std::string, Open, std::less<>>& tags() const { return open_; }

 private:
  Editor& editor_;
  std::map<std::string, Open, std::less<>> open_;
};

/// Fetches the events that entries refer to.
class TaggedReader {
 public:
  explicit TaggedReader(ReadTransaction& view) : chains_(view) {}

  /// The event of `entry`, which is not deleted. `time` is then its time.
  RecordView record(const TagEntry& entry);
  Timestamp time() const { return run_.time; }

 private:
  ChainReader chains_;
  /// What is left of the last run, so that reading on through it is linear.
  Run run_;
};

}  // namespace perdure::detail::blocks
