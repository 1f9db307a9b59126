#include "perdure/journal/embedded/blocks/indexes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <tuple>

#include "perdure/core/detail/probe.hpp"
#include "perdure/core/detail/text.hpp"
#include "perdure/journal/embedded/blocks/heads.hpp"

namespace perdure::detail::blocks {
namespace {

// Something follows the user's key, so a zero byte in it is escaped, and the end sorts before that.
constexpr std::string_view escapedZero("\0\1", 2);
constexpr std::string_view endOfIndexKey("\0\0", 2);
/// Above the size of every entry's key, and within that of a Key.
constexpr std::size_t longestIndexBound = 510;

std::string indexPrefix(std::string_view index) {
  return std::string{static_cast<char>(Table::IndexEntries), static_cast<char>(index.size())}
      .append(index);
}

std::string indexEntryKey(std::string_view index, std::string_view key, std::string_view actor) {
  std::string bytes = indexPrefix(index);
  for (const char& byte : key) bytes.append(byte == 0 ? escapedZero : std::string_view(&byte, 1));
  return bytes.append(endOfIndexKey).append(actor);
}

struct IndexEntryKey {
  std::string_view index;
  std::string key;
  std::string_view actor;
};

IndexEntryKey parseIndexEntryKey(std::string_view bytes) {
  FieldReader fields(bytes);
  fields.take(1);
  IndexEntryKey parsed{fields.take(fields.fixed<std::uint8_t>()), {}, {}};
  for (;;) {
    const char byte = fields.fixed<char>();
    if (byte == 0 && fields.fixed<char>() == 0) break;
    parsed.key.push_back(byte);
  }
  parsed.actor = fields.rest();
  if (!ActorKey(parsed.actor).valid()) corrupt("an entry of an index names no actor");
  return parsed;
}

Key indexUpdatesPrefix(std::string_view actor) { return Key(Table::IndexUpdates).addSized(actor); }

IndexUpdate indexUpdateIn(std::string_view body) {
  WriteOperation operation;
  if (!takeOperation(body, operation) || !std::holds_alternative<IndexUpdate>(operation)) {
    corrupt("an update of an index is malformed");
  }
  return std::get<IndexUpdate>(std::move(operation));
}

/// Erases the keys that start with `prefix` and that `doomed` picks, without checking any.
template <class F>
void eraseUnchecked(Editor& editor, std::string_view prefix, F doomed) {
  for (std::string key(prefix); const auto entry = editor.view().atOrAfter(key);
       key.push_back('\0')) {
    if (!entry->key.starts_with(prefix) || entry->key < key) return;
    key = entry->key;
    if (doomed(std::string_view(key))) editor.erase(key);
  }
}

void eraseEntriesByScan(Editor& editor, std::string_view prefix, std::string_view actor) {
  probe<"journal: damage made an update of an index scan it">();
  eraseUnchecked(editor, prefix, [&](std::string_view key) {
    return readUnlessDamaged([&] { return parseIndexEntryKey(key).actor; }) == actor;
  });
}

}  // namespace

void updateIndex(Editor& editor, std::string_view actor, const IndexUpdate& update) {
  const Key place = indexUpdatesPrefix(actor).add(update.index);
  std::string body;
  if (!update.keys.empty()) addOperation(body, update);
  std::string before;
  const bool known = unlessDamaged([&] {
    before = find(editor.view(), place).value_or("");
    if (before.empty()) return;
    for (const std::string_view key : indexUpdateIn(before).keys) {
      if (std::ranges::binary_search(update.keys, key)) continue;
      editor.erase(indexEntryKey(update.index, key, actor));
    }
  });
  if (known && before == body) return;
  if (!known) eraseEntriesByScan(editor, indexPrefix(update.index), actor);
  for (const std::string_view key : update.keys) {
    editor.put(indexEntryKey(update.index, key, actor), update.value);
  }
  body.empty() ? editor.erase(place) : editor.put(place, body);
}

void removeFromIndexes(Editor& editor, std::string_view actor) {
  std::vector<std::string> entries;
  const bool known = unlessDamaged([&] {
    forEachIndexOf(editor.view(), actor, [&](const IndexUpdate& update) {
      for (const std::string_view key : update.keys) {
        entries.push_back(indexEntryKey(update.index, key, actor));
      }
    });
  });
  for (const std::string& entry : entries) editor.erase(entry);
  if (!known) eraseEntriesByScan(editor, Key(Table::IndexEntries), actor);
  eraseUnchecked(editor, indexUpdatesPrefix(actor), [](std::string_view) { return true; });
}

std::vector<IndexRow> readIndex(ReadTransaction& view, const IndexRange& range, std::size_t limit) {
  std::vector<IndexRow> rows;
  if (limit == 0 || !checkIndexName(range.index)) return rows;
  const std::string start = indexEntryKey(range.index, range.afterKey, range.afterActor);
  const Key from(std::string_view(start).substr(0, longestIndexBound));
  scan(view, indexPrefix(range.index), from, [&](const KeyValue& entry) {
    if (entry.key <= start) return true;
    IndexEntryKey parsed = parseIndexEntryKey(entry.key);
    if (!range.end.empty() && parsed.key >= range.end) return false;
    rows.push_back({std::move(parsed.key), std::string(parsed.actor), std::string(bodyOf(entry))});
    return rows.size() < limit;
  });
  return rows;
}

void forEachIndexOf(ReadTransaction& view, std::string_view actor,
                    const std::function<void(const IndexUpdate&)>& visit) {
  scanAll(view, indexUpdatesPrefix(actor),
          [&](const KeyValue& entry) { visit(indexUpdateIn(bodyOf(entry))); });
}

void checkIndexTables(ReadTransaction& view, const KeyValue& entry) {
  const auto disagree = [](std::string_view index, std::string_view actor) {
    corrupt(fmt::format("index \"{}\" does not hold what actor {} last put there", printable(index),
                        nameOf(actor)));
  };
  if (entry.key.front() == static_cast<char>(Table::IndexEntries)) {
    const auto [index, key, actor] = parseIndexEntryKey(entry.key);
    const auto body = find(view, indexUpdatesPrefix(actor).add(index));
    if (!body || !std::ranges::binary_search(indexUpdateIn(*body).keys, std::string_view(key))) {
      disagree(index, actor);
    }
    return;
  }
  const IndexUpdate update = indexUpdateIn(bodyOf(entry));
  FieldReader fields(entry.key);
  fields.take(1);
  const std::size_t high = fields.fixed<std::uint8_t>();
  const std::string_view actor = fields.take(high << 8 | fields.fixed<std::uint8_t>());
  for (const std::string_view key : update.keys) {
    if (find(view, Key(indexEntryKey(update.index, key, actor))) != update.value) {
      disagree(update.index, actor);
    }
  }
}

}  // namespace perdure::detail::blocks
