// The indexes that actors keep, purges, and bookmarks.
#include <array>

#include "conformance/suite/cases.hpp"

namespace perdure::detail::conformance {
namespace {

using IndexRows = std::vector<IndexRow>;
using Positions = std::vector<std::uint64_t>;

TestWrite operating(const std::string& key, std::vector<WriteOperation> operations) {
  return {.key = key, .ledger = {"-"}, .operations = std::move(operations)};
}

IndexRows rowsOf(BlockingJournal& journal, IndexRange range, std::size_t limit = 100) {
  return journal.get(journal->readIndex(std::move(range), limit));
}

void purgeNow(BlockingJournal& journal, const std::string& key) {
  journal.write(operating(key, {Purge{journal.head(key).last.events}}));
}

Positions livePositions(BlockingJournal& journal, const std::string& tag, std::uint64_t after = 0) {
  Positions positions;
  for (const TaggedEvent& each : journal.tagged(tag, after)) positions.push_back(each.position);
  return positions;
}

void replacesOnlyTheActorsOwnEntries(BlockingJournal& journal) {
  journal.write(operating(bob, {IndexUpdate{"state", {"unpaid"}, "b"}}));
  journal.write(operating(
      ada, {IndexUpdate{"state", {"unpaid"}, "a"}, IndexUpdate{"item", {"ink", "pen"}, ""}}));
  PERDURE_EXPECT(rowsOf(journal, {"state"}) ==
                 IndexRows{{"unpaid", ada, "a"}, {"unpaid", bob, "b"}});

  journal.write(
      operating(ada, {IndexUpdate{"state", {"due"}, ""}, IndexUpdate{"state", {"paid"}, "c"},
                      IndexUpdate{"item", {"cap", "pen"}, "d"}}));
  journal.reopen();
  PERDURE_EXPECT(rowsOf(journal, {"state"}) == IndexRows{{"paid", ada, "c"}, {"unpaid", bob, "b"}});
  PERDURE_EXPECT(rowsOf(journal, {"item"}) == IndexRows{{"cap", ada, "d"}, {"pen", ada, "d"}});

  journal.write(operating(ada, {IndexUpdate{"state"}, IndexUpdate{"unknown"}}));
  PERDURE_EXPECT(rowsOf(journal, {"state"}) == IndexRows{{"unpaid", bob, "b"}});
  PERDURE_EXPECT(rowsOf(journal, {"item"}).size() == 2 && rowsOf(journal, {"stat"}).empty());
}

void readsAnIndexInOrder(BlockingJournal& journal) {
  using namespace std::string_view_literals;
  const std::vector keys{""sv,      "\0"sv,  "a"sv, "a\0"sv, "a\0\0"sv,
                         "a\0\1"sv, "a\1"sv, "b"sv, "\xff"sv};
  IndexRows all;
  for (const std::string_view key : keys) {
    for (const std::string& actor : {ada, bob}) all.push_back({std::string(key), actor, "v"});
  }
  for (const std::string& actor : {bob, ada}) {
    journal.write(operating(actor, {IndexUpdate{"i", keys, "v"}, IndexUpdate{"j", {""}, ""}}));
  }
  IndexRows paged;
  for (IndexRange range{"i"};;) {
    const IndexRows page = rowsOf(journal, range, 3);
    if (page.empty()) break;
    PERDURE_EXPECT(page.size() == 3);
    paged.insert(paged.end(), page.begin(), page.end());
    range = {"i", page.back().key, page.back().actor};
  }
  PERDURE_EXPECT(paged == all);
  PERDURE_EXPECT(rowsOf(journal, {"i", "a", "", "b"}) ==
                 IndexRows(all.begin() + 4, all.begin() + 14));
  PERDURE_EXPECT(rowsOf(journal, {"i", "a" + std::string(2000, '\0')}, 1) == IndexRows{all[10]});
  PERDURE_EXPECT(rowsOf(journal, {"i"}, 0).empty());
}

void refusesOperationsWithTheirWrite(BlockingJournal& journal) {
  const std::string longest = ActorKey::make(std::string(maxKindSize, 'k'), std::string(255, 'n'));
  const std::string fits(maxIndexEntrySize - longest.size(), 'x');
  const std::string value(maxIndexValueSize, 'v');
  journal.write(operating(longest, {IndexUpdate{"i", {fits}, value}}));
  const std::string tooLong = fits + "x";
  PERDURE_EXPECT(failed(journal.tryWrite(operating(longest, {IndexUpdate{"i", {tooLong}}})),
                        ErrorCode::TooLarge));
  PERDURE_EXPECT(
      failed(journal.tryWrite(operating(ada, {IndexUpdate{"i", {"b", "a"}}})), ErrorCode::Invalid));
  PERDURE_EXPECT(failed(journal.tryWrite(operating(ada, {IndexUpdate{"i", {"a"}}, Purge{1}})),
                        ErrorCode::Invalid));
  TestWrite stale = operating(longest, {Purge{}});
  stale.expected = Numbers{};
  PERDURE_EXPECT(failed(journal.tryWrite(stale), ErrorCode::Fenced));
  PERDURE_EXPECT(rowsOf(journal, {"i"}) == IndexRows{{fits, longest, value}});
  PERDURE_EXPECT(journal.head(ada).last == Numbers{} &&
                 journal.head(longest).last == Numbers{0, 1});
}

void purgesOneActor(BlockingJournal& journal) {
  for (const std::string& key : {ada, bob}) {
    journal.write({.key = key,
                   .events = events(1, 5),
                   .operations = {IndexUpdate{"i", {"k"}}, IndexUpdate{"j", {"k"}}}});
    for (const std::uint64_t number : {4, 5}) {
      journal.get(journal->saveSnapshot(key, journal.head(key).epoch,
                                        {number, &opaqueType(), noise(50'000, number)}));
    }
  }
  journal.write({.key = ada,
                 .events = events(6, 8),
                 .ledger = {"old", "kept"},
                 .trimLedger = 1,
                 .operations = {IndexUpdate{"j", {"gone"}}, Purge{6}, IndexUpdate{"i", {"new"}}}});
  journal.reopen();
  const Head head = journal.head(ada);
  PERDURE_EXPECT(head.purged == 6 && head.trimmed == Numbers{6, 1} && head.last == Numbers{8, 2});
  PERDURE_EXPECT(head.snapshots == std::array<std::uint64_t, 2>{});
  PERDURE_EXPECT(failed(journal.run(journal->loadSnapshot(ada, 5)), ErrorCode::NotFound));
  PERDURE_EXPECT(
      failed(journal.run(journal->read(ada, Stream::Events, 6, 8, 1)), ErrorCode::NotFound));
  PERDURE_EXPECT(journal.payloads(ada, Stream::Events, 7) == numbered(7, 8));
  PERDURE_EXPECT(journal.payloads(ada, Stream::Ledger, 2) == Strings{"kept"});
  PERDURE_EXPECT(rowsOf(journal, {"i"}) == IndexRows{{"k", bob, ""}, {"new", ada, ""}});
  PERDURE_EXPECT(rowsOf(journal, {"j"}) == IndexRows{{"k", bob, ""}});
  PERDURE_EXPECT(journal.head(bob).purged == 0 && journal.head(bob).snapshots[0] == 5);
  PERDURE_EXPECT(journal.payloads(bob) == numbered(1, 5));

  journal.get(journal->deleteEvents(ada, head.epoch, 7));
  PERDURE_EXPECT(journal.head(ada).purged == 6 && journal.head(ada).trimmed.events == 7);
}

void dropsASnapshotThatAPurgeOvertakes(BlockingJournal& journal) {
  journal.write({ada, events(1, 3)});
  const std::uint64_t epoch = journal.head(ada).epoch;
  const auto saving =
      journal.start(journal->saveSnapshot(ada, epoch, {3, &opaqueType(), noise(2 << 20, 1)}));
  purgeNow(journal, ada);
  BlockingJournal::valueOf(journal.await(saving));
  PERDURE_EXPECT(journal.head(ada).snapshots[0] == 0);
  journal.get(journal->saveSnapshot(ada, epoch, {3, &opaqueType(), "late"}));
  PERDURE_EXPECT(journal.head(ada).snapshots[0] == 0);
  journal.write({ada, events(4, 4)});
  journal.get(journal->saveSnapshot(ada, epoch, {4, &opaqueType(), "new"}));
  PERDURE_EXPECT(journal.head(ada).snapshots[0] == 4);
}

void passesOverPurgedPositions(BlockingJournal& journal) {
  const std::string eve = ActorKey::make("account", "eve");
  // Large enough that a store which sweeps does so before the test ends.
  const auto write = [&](const std::string& key) {
    journal.write({key, {{noise(3000, 1), {"t"}}}});
  };
  for (const std::string& key : {ada, ada, bob, ada, eve, bob, ada}) write(key);
  const auto churn = [&] {
    const std::string other = ActorKey::make("churn", "churn");
    for (int round = 0; round < 10; ++round) {
      journal.write({other, {{noise(20'000, 2)}}});
      journal.get(journal->deleteEvents(other, journal.head(other).epoch, unbounded));
    }
  };
  purgeNow(journal, ada);
  for (int pass = 0; pass < 2; ++pass, churn()) {
    PERDURE_EXPECT(livePositions(journal, "t") == Positions{3, 5, 6});
    PERDURE_EXPECT(livePositions(journal, "t", 1) == Positions{3, 5, 6});
    PERDURE_EXPECT(journal.get(journal->readTag("t", 0, 1, false)).at(0).position == 3);
  }

  journal.get(journal->deleteEvents(eve, journal.head(eve).epoch, 1));
  journal.write({.key = bob, .events = events(3, 4, {"t"}), .operations = {Purge{3}}});
  for (int pass = 0; pass < 2; ++pass, churn()) {
    PERDURE_EXPECT(failed(journal.run(journal->readTag("t", 1, 9, false)), ErrorCode::NotFound));
    PERDURE_EXPECT(livePositions(journal, "t", 5) == Positions{9});
    PERDURE_EXPECT(journal.tagged("t", 0, true).size() == 1);
  }
  PERDURE_EXPECT(journal.get(journal->lastPosition("t")) == 9);
  PERDURE_EXPECT(journal.get(journal->lastPosition("unused")) == 0);
}

void keepsBookmarks(BlockingJournal& journal) {
  using Found = std::vector<Bookmark>;
  const auto read = [&](const char* prefix, const char* after, std::size_t limit = 9) {
    return journal.get(journal->bookmarks(prefix, after, limit));
  };
  const std::string longest(maxBookmarkKeySize, '\xff');
  journal.get(
      journal->changeBookmarks({{"a", "1"}, {"b", ""}, {"b1", "2"}, {"b2", "x"}, {longest, "3"}}));
  journal.get(journal->changeBookmarks({{"a"}, {"absent"}, {"b2"}, {"b2", "4"}}));
  PERDURE_EXPECT(failed(journal.run(journal->changeBookmarks({{"b"}, {longest + "x", ""}})),
                        ErrorCode::Invalid));
  journal.reopen();
  PERDURE_EXPECT(read("", "") == Found{{"b", ""}, {"b1", "2"}, {"b2", "4"}, {longest, "3"}});
  PERDURE_EXPECT(read("b", "a", 2) == Found{{"b", ""}, {"b1", "2"}});
  PERDURE_EXPECT(read("b", "b") == Found{{"b1", "2"}, {"b2", "4"}});
  PERDURE_EXPECT(read("a", "").empty() && read("b", "c").empty() && read("b", "", 0).empty());
}

}  // namespace

std::vector<ConformanceCase> operationCases() {
  return {
      {"an update of an index replaces the entries of its own actor",
       replacesOnlyTheActorsOwnEntries},
      {"an index is read in the order of its bytes, in ranges and pages", readsAnIndexInOrder},
      {"a write's operations are refused with it, and it with them",
       refusesOperationsWithTheirWrite},
      {"a purge takes one actor's events, snapshots and entries, and it numbers on",
       purgesOneActor},
      {"a snapshot that a purge overtakes is dropped", dropsASnapshotThatAPurgeOvertakes},
      {"a tag's reader passes over purged events, and stops at deleted ones",
       passesOverPurgedPositions},
      {"bookmarks change atomically, and are read by prefix", keepsBookmarks},
  };
}

}  // namespace perdure::detail::conformance
