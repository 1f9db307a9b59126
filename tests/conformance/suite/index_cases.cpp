// Names, the wake index, tags and waiting.
#include "conformance/suite/cases.hpp"

namespace perdure::detail::conformance {
namespace {

/// "position actor#number=payload" for each.
Strings summarise(const std::vector<TaggedEvent>& tagged) {
  Strings lines;
  for (const TaggedEvent& event : tagged) {
    lines.push_back(std::to_string(event.position) + " " + std::string(ActorKey(event.key).name()) +
                    "#" + std::to_string(event.number) + "=" + event.payload);
  }
  return lines;
}

Timestamp second(int count) { return Timestamp(std::chrono::seconds(count)); }

void setWake(BlockingJournal& journal, std::string_view kind, std::string_view name,
             Timestamp wake) {
  journal.write({.key = ActorKey::make(kind, name), .ledger = {"l"}, .wake = wake});
}

/// One entry at a time, to check the paging.
Strings waking(BlockingJournal& journal, const std::string& kind) {
  Strings names;
  for (std::optional<WakeEntry> after;;) {
    const std::vector<WakeEntry> page = journal.get(journal->wakeEntries(kind, after, 1));
    if (page.empty()) return names;
    PERDURE_EXPECT(page.size() == 1);
    PERDURE_EXPECT(page[0].due == journal.head(ActorKey::make(kind, page[0].name)).wake);
    names.push_back(page[0].name);
    after = page[0];
  }
}

void listsNames(BlockingJournal& journal) {
  const Strings names{std::string(1, '\0'), "A", "a", "ab", "b", std::string(maxNameSize, '\xff')};
  for (const std::size_t index : {3, 0, 5})
    journal.write({ActorKey::make("k", names[index]), {{"e"}}});
  journal.reopen();
  for (const std::size_t index : {4, 1, 2}) setWake(journal, "k", names[index], never);
  for (const char* kind : {"", "j", "l", "ka"}) journal.write({ActorKey::make(kind, "x"), {{"e"}}});
  const std::string emptied = ActorKey::make("k", "ab");
  journal.get(journal->deleteEvents(emptied, journal.head(emptied).epoch, unbounded));

  PERDURE_EXPECT(journal.get(journal->names("k", "", 100)) == names);
  PERDURE_EXPECT(journal.get(journal->names("k", "A", 2)) == Strings{"a", "ab"});
  PERDURE_EXPECT(journal.get(journal->names("k", "aa", 1)) == Strings{"ab"});
  PERDURE_EXPECT(journal.get(journal->names("k", names.back(), 100)).empty());
  PERDURE_EXPECT(journal.get(journal->names("", "", 100)) == Strings{"x"});
  PERDURE_EXPECT(journal.get(journal->names("none", "", 100)).empty());
}

void listsKinds(BlockingJournal& journal) {
  PERDURE_EXPECT(journal.get(journal->kinds()).empty());
  const Strings kinds{"", "a", "aa", "b", "\xff", std::string(maxKindSize, '\xff')};
  const auto fill = [&](const std::string& kind) {
    for (const std::string& name : {std::string(1, '\0'), std::string(maxNameSize, '\xff')}) {
      journal.write({ActorKey::make(kind, name), {{"e"}}});
    }
  };
  for (const std::size_t index : {5, 2, 0, 1}) fill(kinds[index]);
  journal.reopen();
  for (const std::size_t index : {4, 2}) fill(kinds[index]);
  setWake(journal, kinds[3], "x", never);
  journal.head(ActorKey::make("unwritten", "x"));
  PERDURE_EXPECT(journal.get(journal->kinds()) == kinds);
}

void sortsTheWakeIndex(BlockingJournal& journal) {
  setWake(journal, "k", "late", second(300));
  setWake(journal, "k", "b", second(2));
  setWake(journal, "k", "a", second(2));
  setWake(journal, "k", "now", atOnce);
  setWake(journal, "k", "idle", never);
  setWake(journal, "ka", "other", second(1));
  PERDURE_EXPECT(waking(journal, "k") == Strings{"now", "a", "b", "late"});
  PERDURE_EXPECT(journal.get(journal->wakeEntries("k", {}, 100)).size() == 4);
  PERDURE_EXPECT(waking(journal, "ka") == Strings{"other"} && waking(journal, "").empty());
}

void changesWakeEntries(BlockingJournal& journal) {
  for (const char* name : {"kept", "moved", "removed"}) setWake(journal, "k", name, second(5));
  journal.reopen();
  journal.write({ActorKey::make("k", "kept"), {{"e"}}});
  setWake(journal, "k", "moved", second(1));
  setWake(journal, "k", "removed", never);
  const std::string brief = ActorKey::make("k", "brief");
  const auto both = journal.submit({{brief, {}, {"l"}, Numbers{0, 0}, {}, 0, atOnce},
                                    {brief, {}, {"l"}, Numbers{0, 1}, {}, 0, never}});
  PERDURE_EXPECT(journal.await(both).empty());
  PERDURE_EXPECT(waking(journal, "k") == Strings{"moved", "kept"});
  journal.reopen();
  PERDURE_EXPECT(waking(journal, "k") == Strings{"moved", "kept"});
}

void numbersEachTag(BlockingJournal& journal) {
  const std::string odd = noise(maxTagSize, 5);
  journal.write({ada, {{"x", {"red"}}, {"plain"}, {"y", {"red", odd}}}});
  journal.reopen();
  const auto batch = journal.submit({{bob, {{"z", {odd, "red"}}}}, {ada, {{"w", {"red", "re"}}}}});
  PERDURE_EXPECT(journal.await(batch).empty());

  const Strings red{"1 ada#1=x", "2 ada#3=y", "3 bob#1=z", "4 ada#4=w"};
  PERDURE_EXPECT(summarise(journal.tagged("red")) == red);
  PERDURE_EXPECT(summarise(journal.tagged(odd)) == Strings{"1 ada#3=y", "2 bob#1=z"});
  PERDURE_EXPECT(summarise(journal.tagged("re")) == Strings{"1 ada#4=w"});
  const auto page = journal.get(journal->readTag("red", 1, 2, false));
  PERDURE_EXPECT(summarise(page) == Strings{red[1], red[2]});
  PERDURE_EXPECT(page[0].time == journal.time && page[0].type == opaqueType().fingerprint());
  PERDURE_EXPECT(journal.tagged("red", 4).empty() && journal.tagged("unused").empty());
  PERDURE_EXPECT(failed(journal.run(journal->readTag("red", 5, 9, false)), ErrorCode::Invalid));
  PERDURE_EXPECT(failed(journal.run(journal->readTag("unused", 1, 9, true)), ErrorCode::Invalid));
}

void reportsDeletedTaggedEvents(BlockingJournal& journal) {
  journal.write({bob, events(1, 1, {"t"})});
  journal.write({ada, events(1, 300, {"t"})});
  journal.write({bob, events(2, 2, {"t"})});
  journal.write({ada, events(301, 301, {"t"})});
  journal.get(journal->deleteEvents(ada, journal.head(ada).epoch, unbounded));

  PERDURE_EXPECT(summarise(journal.get(journal->readTag("t", 0, 500, false))) ==
                 Strings{"1 bob#1=1"});
  for (const std::uint64_t after : {1, 302}) {
    PERDURE_EXPECT(
        failed(journal.run(journal->readTag("t", after, 9, false)), ErrorCode::NotFound));
  }
  journal.reopen();
  journal.write({bob, events(3, 3, {"t"})});
  PERDURE_EXPECT(summarise(journal.tagged("t", 0, true)) ==
                 Strings{"1 bob#1=1", "302 bob#2=2", "304 bob#3=3"});
}

void followsATagWithoutSkipping(BlockingJournal& journal) {
  constexpr std::uint64_t actors = 16;
  constexpr std::uint64_t rounds = 20;
  std::vector<TestWrite> writes;
  for (const std::string& name : numbered(1, actors)) {
    const std::string key = ActorKey::make("k", name);
    writes.push_back({.key = key, .epoch = journal.head(key).epoch});
  }
  std::vector<TaggedEvent> seen;
  const auto catchUp = [&] {
    for (TaggedEvent& event : journal.tagged("t", seen.size())) seen.push_back(std::move(event));
  };
  for (std::uint64_t round = 1; round <= rounds; ++round) {
    for (TestWrite& write : writes) {
      write.events = events(round, round, {"t"});
      write.expected = Numbers{round - 1, 0};
      journal.submit({write});
    }
    catchUp();
  }
  for (; seen.size() < actors * rounds; catchUp()) {
    journal.get(journal->waitForTag("t", seen.size()));
  }
  for (std::uint64_t index = 0; index < seen.size(); ++index) {
    PERDURE_EXPECT(seen[index].position == index + 1 && seen[index].number == index / actors + 1);
    PERDURE_EXPECT(seen[index].key == writes[index % actors].key);
  }
}

/// A wait may end early, but one that always did would be polling. Returns one that has not.
auto parkedWait(BlockingJournal& journal, const std::function<Task<Result<void>>()>& wait) {
  for (int attempt = 0;; ++attempt) {
    PERDURE_EXPECT(attempt < 5);
    auto outcome = journal.start(wait());
    for (int trip = 0; trip < 20; ++trip) journal.head(bob);
    if (!outcome->has_value()) return outcome;
  }
}

void wakesWaiters(BlockingJournal& journal) {
  journal.write({ada, events(1, 1, {"t"})});
  journal.get(journal->waitForEvents(ada, 0));
  journal.get(journal->waitForTag("t", 0));

  const auto forEvents = parkedWait(journal, [&] { return journal->waitForEvents(ada, 1); });
  const auto forTag = parkedWait(journal, [&] { return journal->waitForTag("t", 1); });
  journal.write({ada, events(2, 2, {"t"})});
  PERDURE_EXPECT(journal.await(forEvents).has_value() && journal.await(forTag).has_value());
}

void cancelsWaits(BlockingJournal& journal) {
  for (int attempt = 0;; ++attempt) {
    PERDURE_EXPECT(attempt < 5);
    const auto forEvents = parkedWait(journal, [&] { return journal->waitForEvents(ada, 0); });
    const auto forTag = parkedWait(journal, [&] { return journal->waitForTag("t", 0); });
    journal.scheduler().cancelSpawned();
    const bool first = failed(journal.await(forEvents), ErrorCode::Cancelled);
    if (failed(journal.await(forTag), ErrorCode::Cancelled) && first) return;
  }
}

}  // namespace

std::vector<ConformanceCase> indexCases() {
  return {
      {"each kind that has written is listed once, sorted as bytes", listsKinds},
      {"the names of a kind come sorted as bytes, in pages", listsNames},
      {"the wake index of a kind is sorted by time and name", sortsTheWakeIndex},
      {"a write keeps, moves or removes its actor's wake entry", changesWakeEntries},
      {"each tag numbers its events in commit order without a gap", numbersEachTag},
      {"a deleted event keeps its position, and is reported or skipped",
       reportsDeletedTaggedEvents},
      {"a reader that follows a tag during writes misses nothing", followsATagWithoutSkipping},
      {"a wait ends once there is a later event", wakesWaiters},
      {"a wait can be cancelled", cancelsWaits},
  };
}

}  // namespace perdure::detail::conformance
