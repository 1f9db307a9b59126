#include "perdure/journal/embedded/blocks/tags.hpp"

#include "perdure/core/detail/invariant.hpp"
#include "perdure/journal/embedded/blocks/purges.hpp"

namespace perdure::detail::blocks {
namespace {

/// With its key and one more entry, a page still fits within a leaf of LMDB's tree.
constexpr std::size_t tagPageSize = 1300;

}  // namespace

Key tagPagePrefix(std::string_view tag) { return Key(Table::TagPages).addSized(tag); }

void addTagEntry(std::string& page, const TagEntry& entry) {
  addNumber(page, entry.position);
  addText(page, entry.key);
  addNumber(page, entry.number);
  addNumber(page, entry.run);
}

TagEntry takeTagEntry(FieldReader& page) {
  return {page.number(), page.text(), page.number(), page.number()};
}

EventFate fateOf(ReadTransaction& view, const TagEntry& entry, const TrimPointOf& trimmed) {
  if (entry.isTombstone()) return EventFate::Purged;
  const std::uint64_t upTo = trimmed(entry.key);
  if (entry.number > upTo) return EventFate::Live;
  return entry.number > purgePoint(view, entry.key, upTo) ? EventFate::Deleted : EventFate::Purged;
}

std::string pruneTagPage(ReadTransaction& view, std::string_view body, const TrimPointOf& trimmed) {
  std::string pruned;
  // The tombstone that `pruned` ends with, if `purged` is not empty.
  PositionRange purged;
  std::size_t start = 0;
  for (FieldReader entries(body); !entries.atEnd();) {
    const TagEntry entry = takeTagEntry(entries);
    const EventFate fate = fateOf(view, entry, trimmed);
    if (fate == EventFate::Live) addTagEntry(pruned, entry);
    if (fate != EventFate::Purged) continue;
    if (purged.last == 0 || purged.last + 1 != entry.positions().first) {
      purged = entry.positions();
      start = pruned.size();
    }
    purged.last = entry.position;
    pruned.resize(start);
    addTagEntry(pruned, TagEntry::tombstone(purged));
  }
  return pruned;
}

bool absorbTombstonePage(Editor& editor, std::string_view key, std::string& body) {
  if (body.empty()) return false;
  FieldReader own(body);
  const TagEntry first = takeTagEntry(own);
  if (!first.isTombstone()) return false;
  const auto page = editor.view().before(key);
  if (!page || !page->key.starts_with(key.substr(0, key.size() - sizeof(std::uint64_t)))) {
    return false;
  }
  std::optional<PositionRange> earlier;
  unlessDamaged([&] {
    checkKeyOf(*page);
    FieldReader entries(bodyOf(*page));
    const TagEntry only = takeTagEntry(entries);
    if (only.isTombstone() && entries.atEnd()) earlier = only.positions();
  });
  if (!earlier || earlier->last + 1 != first.positions().first) return false;
  std::string joined;
  addTagEntry(joined, TagEntry::tombstone({earlier->first, first.position}));
  body = joined.append(own.rest());
  editor.erase(Key(page->key));
  return true;
}

std::uint64_t tagEnd(ReadTransaction& view, std::string_view tag) {
  const auto body = find(view, Key(Table::TagEnds).add(tag));
  return body ? FieldReader(*body).number() : 0;
}

void putTagEnd(Editor& editor, std::string_view tag, std::uint64_t end) {
  std::string body;
  addNumber(body, end);
  editor.put(Key(Table::TagEnds).add(tag), body);
}

void scanTag(ReadTransaction& view, std::string_view tag, std::uint64_t after,
             const std::function<bool(const TagEntry&)>& visit) {
  scan(view, tagPagePrefix(tag), tagPagePrefix(tag).addNumber(after + 1),
       [&](const KeyValue& page) {
         for (FieldReader entries(bodyOf(page)); !entries.atEnd();) {
           const TagEntry entry = takeTagEntry(entries);
           if (entry.position > after && !visit(entry)) return false;
         }
         return true;
       });
}

void TagPageWriter::add(Editor& editor, std::string_view tag, const TagEntry& entry) {
  addTagEntry(page_, entry);
  last_ = entry.position;
  if (page_.size() >= tagPageSize) flush(editor, tag);
}

void TagPageWriter::flush(Editor& editor, std::string_view tag) {
  if (page_.empty()) return;
  editor.put(tagPagePrefix(tag).addNumber(last_), page_);
  page_.clear();
}

void TagWriter::prepare(std::string_view frames) {
  for (RecordView record; takeRecord(frames, record);) {
    record.forEachTag([&](std::string_view tag) {
      if (!open_.contains(tag)) open_.emplace(tag, Open{tagEnd(editor_.view(), tag), false, {}});
    });
  }
}

void TagWriter::add(const Run& run) {
  std::string_view frames = run.frames;
  std::uint64_t number = run.first;
  for (RecordView record; takeRecord(frames, record); ++number) {
    record.forEachTag([&](std::string_view tag) {
      const auto found = open_.find(tag);
      invariant(found != open_.end(), "a tag's last position is read before the next is given out");
      Open& open = found->second;
      open.grew = true;
      open.pages.add(editor_, tag, {++open.end, run.key, number, run.position});
    });
  }
}

void TagWriter::addUnlessDamaged(std::string_view tag, TagEntry entry) {
  auto found = open_.find(tag);
  if (found == open_.end()) {
    const auto end = readUnlessDamaged([&] { return tagEnd(editor_.view(), tag); });
    if (!end) return;
    found = open_.emplace(tag, Open{*end, false, {}}).first;
  }
  Open& open = found->second;
  open.grew = true;
  entry.position = ++open.end;
  open.pages.add(editor_, tag, entry);
}

void TagWriter::flush() {
  for (auto& [tag, open] : open_) {
    open.pages.flush(editor_, tag);
    if (open.grew) putTagEnd(editor_, tag, open.end);
  }
}

RecordView TaggedReader::record(const TagEntry& entry) {
  if (entry.run != run_.position || entry.key != run_.key || entry.number < run_.first ||
      entry.number - run_.first >= run_.count) {
    run_ = chains_.runAt(entry.run, entry.key, Stream::Events, entry.number);
  }
  dropFirstRecords(run_, entry.number - run_.first);
  std::string_view frames = run_.frames;
  RecordView record;
  if (!takeRecord(frames, record)) corrupt("a run has fewer records than it should");
  return record;
}

}  // namespace perdure::detail::blocks
