#include "perdure/journal/embedded/blocks/branches.hpp"

#include <string>

#include "perdure/journal/embedded/blocks/recent_heads.hpp"
#include "perdure/journal/embedded/blocks/tags.hpp"

namespace perdure::detail::blocks {
namespace {

Key branchPrefix(Sequence sequence, std::string_view name) {
  const auto letter = static_cast<char>(sequence);
  return Key(Table::BranchPoints).add({&letter, 1}).addSized(name);
}

BranchPoint branchPointIn(const KeyValue& entry) {
  FieldReader key(entry.key);
  key.take(1);
  const auto sequence = key.fixed<Sequence>();
  const std::size_t high = key.fixed<std::uint8_t>();
  const std::string_view name = key.take(high << 8 | key.fixed<std::uint8_t>());
  return {sequence, name, numberAt(key.rest(), 0), FieldReader(bodyOf(entry)).number()};
}

/// Calls `visit` with what follows the table in each key that is sound. It may change the store.
template <class F>
void forEachSoundKey(Editor& editor, Table table, F visit) {
  std::string key(1, static_cast<char>(table));
  while (const auto entry = editor.view().atOrAfter(key)) {
    if (entry->key.front() != static_cast<char>(table) || entry->key < key) return;
    key = entry->key;
    if (unlessDamaged([&] { checkKeyOf(*entry); })) visit(std::string_view(key).substr(1));
    key.push_back('\0');
  }
}

}  // namespace

void putBranchPoint(Editor& editor, const BranchPoint& point) {
  std::string body;
  addNumber(body, point.last);
  editor.put(branchPrefix(point.sequence, point.name).addNumber(point.generation), body);
}

// A copy of a damaged store has to open as its original does. A sequence whose end cannot be read
// gets no point, so that offsets into it from this generation are refused.
void putBranchPoints(Editor& editor, std::uint64_t generation) {
  const auto note = [&](Sequence sequence, std::string_view name, const auto& readLast) {
    const std::uint64_t last = readUnlessDamaged(readLast).value_or(0);
    std::uint64_t known = 0;
    if (generation != 0) {
      unlessDamaged([&] {
        scanAll(editor.view(), branchPrefix(sequence, name),
                [&](const KeyValue& entry) { known = branchPointIn(entry).last; });
      });
    }
    if (last <= known) return;
    putBranchPoint(editor, {sequence, name, generation, last});
    if (editor.written() < bulkCommitBytes) return;
    editor.commit();
    editor.begin();
  };

  RecentHeads recent;
  recent.catchUp(editor.view());
  const auto noteActor = [&](std::string_view key) {
    note(Sequence::Actor, key,
         [&] { return recent.current(editor.view(), key).streams.events.last; });
  };
  forEachSoundKey(editor, Table::Heads, [&](std::string_view key) {
    if (recent.find(key) == nullptr) noteActor(key);
  });
  recent.forEach([&](const RecentHead& item) { noteActor(item.key); });
  forEachSoundKey(editor, Table::TagEnds, [&](std::string_view tag) {
    note(Sequence::Tag, tag, [&] { return tagEnd(editor.view(), tag); });
  });
}

void forEachBranchPoint(ReadTransaction& view, const Lineage& lineage,
                        const std::function<void(const BranchPoint&)>& visit) {
  scanAll(view, Key(Table::BranchPoints), [&](const KeyValue& entry) {
    const BranchPoint point = branchPointIn(entry);
    if (point.generation < lineage.current().number) visit(point);
  });
}

Provenance readProvenance(ReadTransaction& view, const Lineage& lineage, Sequence sequence,
                          std::string_view name) {
  Provenance provenance{{}, lineage.current()};
  scanAll(view, branchPrefix(sequence, name), [&](const KeyValue& entry) {
    const BranchPoint point = branchPointIn(entry);
    if (point.generation >= provenance.current.number) return;
    provenance.ended.push_back({lineage.generation(point.generation), point.last});
  });
  return provenance;
}

}  // namespace perdure::detail::blocks
