// The embedded store's tables of indexes and tombstones, below the journal.
#include "perdure/journal/embedded/blocks/indexes.hpp"
#include "perdure/journal/embedded/blocks/purges.hpp"
#include "perdure/journal/embedded/blocks/tags.hpp"
#include "perdure/testkit/detail/sim_store.hpp"
#include "support/catch.hpp"

namespace perdure::detail::blocks {
namespace {

struct Tables {
  Tables() { editor.begin(); }

  std::vector<std::string> keysOf(const Key& prefix) {
    std::vector<std::string> keys;
    scanAll(editor.view(), prefix, [&](const KeyValue& entry) { keys.emplace_back(entry.key); });
    return keys;
  }
  bool indexesAgree() {
    return unlessDamaged([&] {
      for (const Table table : {Table::IndexEntries, Table::IndexUpdates}) {
        scanAll(editor.view(), Key(table),
                [&](const KeyValue& entry) { checkIndexTables(editor.view(), entry); });
      }
    });
  }

  const std::string ada = ActorKey::make("order", "ada");
  const std::string bob = ActorKey::make("order", "bob");
  SimStore disk;
  std::shared_ptr<KeyValueStore> store = disk.connect();
  Editor editor{*store};
};

TEST_CASE_METHOD(Tables, "damage to what an actor last put in an index leaves no old entry") {
  updateIndex(editor, ada, {"state", {"new", "unpaid"}});
  updateIndex(editor, bob, {"state", {"unpaid"}});
  const std::string last = keysOf(Key(Table::IndexUpdates)).front();
  std::string value(editor.view().get(last).value());
  value[GENERATE(0U, 12U)] ^= 1;  // in the checksum of its key, or in its body
  editor.putWhole(last, value, false);
  CHECK_FALSE(indexesAgree());

  std::vector<IndexRow> expected{{"unpaid", bob, ""}};
  if (GENERATE(false, true)) {
    removeFromIndexes(editor, ada);
  } else {
    updateIndex(editor, ada, {"state", {"paid"}});
    expected.insert(expected.begin(), {"paid", ada, ""});
  }
  CHECK(readIndex(editor.view(), {"state"}, 9) == expected);
  CHECK(indexesAgree());
}

TEST_CASE_METHOD(Tables, "an entry that is missing from either table of an index is reported") {
  updateIndex(editor, ada, {"state", {"unpaid"}});
  CHECK(indexesAgree());
  editor.erase(keysOf(Key(GENERATE(Table::IndexEntries, Table::IndexUpdates))).front());
  CHECK_FALSE(indexesAgree());
}

TEST_CASE_METHOD(Tables, "the pages of purged events shrink to one tombstone") {
  TagPageWriter pages;
  for (std::uint64_t number = 1; number <= 12; ++number) {
    pages.add(editor, "t", {number, ada, number, 1});
    if (number % 3 == 0) pages.flush(editor, "t");
  }
  putPurgePoint(editor, ada, 10);
  for (const std::string& key : keysOf(tagPagePrefix("t"))) {
    std::string body = pruneTagPage(editor.view(), find(editor.view(), key).value(),
                                    [](std::string_view) { return 11; });
    absorbTombstonePage(editor, key, body);
    editor.put(key, body);
  }
  std::vector<std::uint64_t> ends;
  scanTag(editor.view(), "t", 0, [&](const TagEntry& entry) {
    ends.insert(ends.end(), {entry.positions().first, entry.positions().last});
    return true;
  });
  CHECK(ends == std::vector<std::uint64_t>{1, 10, 12, 12});
  CHECK(keysOf(tagPagePrefix("t")).size() == 1);
}

}  // namespace
}  // namespace perdure::detail::blocks
