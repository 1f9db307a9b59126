// Appending, reading, fencing and deleting.
#include <map>

#include "conformance/suite/cases.hpp"
#include "perdure/core/record.hpp"
#include "perdure/runtime/detail/random.hpp"

namespace perdure::detail::conformance {
namespace {

struct SecondType {
  std::int64_t amount = 0;
  PERDURE_RECORD("conformance.second", amount);
};

/// Events 1 to 5 of `ada`, the last two in one write.
void writeFive(BlockingJournal& journal) {
  for (const std::uint64_t number : {1, 2, 3}) journal.write({ada, events(number, number)});
  journal.write({ada, events(4, 5)});
}

Strings range(BlockingJournal& journal, std::uint64_t from, std::uint64_t to) {
  return journal.payloads(ada, Stream::Events, from, to);
}

bool isDeleted(BlockingJournal& journal, Stream stream, std::uint64_t number) {
  return failed(journal.run(journal->read(ada, stream, number, unbounded, 1000)),
                ErrorCode::NotFound);
}

void deleteUpTo(BlockingJournal& journal, std::uint64_t upTo) {
  journal.get(journal->deleteEvents(ada, journal.head(ada).epoch, upTo));
}

void readsEveryRange(BlockingJournal& journal) {
  writeFive(journal);
  PERDURE_EXPECT(range(journal, 1, unbounded) == numbered(1, 5));
  for (std::uint64_t from = 1; from <= 7; ++from) {
    for (std::uint64_t to = 0; to <= 7; ++to) {
      PERDURE_EXPECT(range(journal, from, to) == numbered(from, std::min<std::uint64_t>(to, 5)));
    }
  }
  PERDURE_EXPECT(journal.head(ada).last == Numbers{5, 0});
}

void knowsNothingOfStrangers(BlockingJournal& journal) {
  writeFive(journal);
  const Head head = journal.head(bob);
  PERDURE_EXPECT(head.last == Numbers{} && head.trimmed == Numbers{} && head.wake == never);
  PERDURE_EXPECT(head.snapshots[0] == 0 && head.snapshots[1] == 0);
  PERDURE_EXPECT(journal.payloads(bob).empty());
  PERDURE_EXPECT(journal.payloads(ada, Stream::Ledger).empty());
}

void boundsReads(BlockingJournal& journal) {
  const std::string payload(1000, 'x');
  for (int write = 0; write < 30; ++write) {
    journal.write({ada, std::vector<TestEvent>(20, {payload})});
  }
  PERDURE_EXPECT(journal.get(journal->read(ada, Stream::Events, 7, unbounded, 0)).count >= 1);
  const Chunk chunk = journal.get(journal->read(ada, Stream::Events, 1, unbounded, 50'000));
  PERDURE_EXPECT(chunk.count >= 1 && chunk.frames.size() < 150'000);
  PERDURE_EXPECT(journal.payloads(ada, Stream::Events, 1, unbounded, 5000).size() == 600);
}

void keepsRecordsAsWritten(BlockingJournal& journal) {
  const Schema& second = schemaOf<SecondType>();
  const Timestamp earlier = journal.time;
  const auto first = journal.submit({{ada, {{""}, {noise(300, 1), {"a", "b"}, &second}}}});
  PERDURE_EXPECT(journal.await(first).empty());
  journal.time += std::chrono::microseconds(1);
  journal.write({ada, events(3, 3)});
  journal.reopen();

  PERDURE_EXPECT(journal.get(journal->read(ada, Stream::Events, 1, 2, 1 << 20)).frames ==
                 first->batch.frames.events);
  const Chunk chunk = journal.get(journal->read(ada, Stream::Events, 2, 3, 1 << 20));
  PERDURE_EXPECT(chunk.stamps.size() == 2);
  PERDURE_EXPECT(chunk.stamps[0].count == 1 && chunk.stamps[0].time == earlier);
  PERDURE_EXPECT(chunk.stamps[1].count == 1 && chunk.stamps[1].time == journal.time);
  PERDURE_EXPECT(journal.get(journal->schema(second.fingerprint())) == &second);
  PERDURE_EXPECT(!journal.run(journal->schema(second.fingerprint() + 1)));
}

void storesTheLargestRecord(BlockingJournal& journal) {
  const Strings payloads{"before", noise(maxRecordSize, 2), "after"};
  journal.write({ada, {{payloads[0]}, {payloads[1]}, {payloads[2]}}});
  PERDURE_EXPECT(journal.payloads(ada) == payloads);
}

void readsWithinALongWrite(BlockingJournal& journal) {
  journal.write({ada, events(1, 10'000)});
  PERDURE_EXPECT(range(journal, 1, unbounded) == numbered(1, 10'000));
  PERDURE_EXPECT(range(journal, 4321, 5678) == numbered(4321, 5678));
}

void keepsKeysApart(BlockingJournal& journal) {
  const Strings keys{ActorKey::make("a", "bc"),
                     ActorKey::make("ab", "c"),
                     ActorKey::make("", "abc"),
                     ActorKey::make("a", "b"),
                     ActorKey::make("a", std::string("b\0", 2)),
                     ActorKey::make("a", "'; drop table runs; --\\"),
                     ActorKey::make(std::string(maxKindSize, '\xff'), noise(maxNameSize, 3))};
  for (const std::string& key : keys) journal.write({key, {{key}}});
  for (const std::string& key : keys) PERDURE_EXPECT(journal.payloads(key) == Strings{key});
}

void completesBatchesInOrder(BlockingJournal& journal) {
  const std::uint64_t epoch = journal.head(ada).epoch;
  std::vector<std::shared_ptr<BlockingJournal::Appended>> batches;
  for (std::uint64_t last = 0; last < 200; last += 2) {
    batches.push_back(
        journal.submit({{ada, events(last + 1, last + 1), {}, Numbers{last, 0}, epoch},
                        {ada, events(last + 2, last + 2), {}, Numbers{last + 1, 0}, epoch}}));
  }
  for (std::size_t index = 0; index < batches.size(); ++index) {
    PERDURE_EXPECT(journal.await(batches[index]).empty() && batches[index]->rank == index + 1);
  }
  PERDURE_EXPECT(journal.payloads(ada) == numbered(1, 200));
  PERDURE_EXPECT(journal->stats().records == 200 && journal->stats().commits >= 1);
  PERDURE_EXPECT(journal->checkRoom().has_value());
}

void finishesWritesWhenClosed(BlockingJournal& journal) {
  const std::string id(journal->storeId());
  const auto appended = journal.submit({{ada, events(1, 3), {"l"}}});
  journal.reopen();
  PERDURE_EXPECT(appended->rank == 1 && appended->batch.failures.empty());
  PERDURE_EXPECT(!id.empty() && journal->storeId() == id);
  journal.write({ada, events(4, 4)});
  PERDURE_EXPECT(journal.payloads(ada) == numbered(1, 4));
  PERDURE_EXPECT(journal.head(ada).last == Numbers{4, 1});
}

void storesNothingOfARefusedWrite(BlockingJournal& journal) {
  journal.write({ada, events(1, 2), {"1"}});
  for (const Numbers expected : {Numbers{1, 1}, Numbers{3, 1}, Numbers{2, 0}, Numbers{2, 2}}) {
    const TestWrite write{ada, events(3, 4, {"t"}), {"2"}, expected, {}, 1, atOnce};
    PERDURE_EXPECT(failed(journal.tryWrite(write), ErrorCode::Fenced));
  }
  PERDURE_EXPECT(
      failed(journal.tryWrite({bob, events(2, 2), {}, Numbers{1, 0}}), ErrorCode::Fenced));
  const Head head = journal.head(ada);
  PERDURE_EXPECT(head.last == Numbers{2, 1} && head.trimmed == Numbers{} && head.wake == never);
  PERDURE_EXPECT(journal.payloads(ada) == numbered(1, 2) && journal.tagged("t").empty());
  PERDURE_EXPECT(journal.get(journal->names("account", "", 10)) == Strings{"ada"});
}

void failsOnlyWhatBuildsOnARefusal(BlockingJournal& journal) {
  const auto failures = journal.await(journal.submit({
      {ada, events(1, 1), {}, Numbers{0, 0}},
      {ada, events(2, 2), {}, Numbers{1, 0}, journal.head(ada).epoch + 1},
      {bob, events(1, 1), {}, Numbers{0, 0}},
      {ada, events(3, 3), {}, Numbers{2, 0}},
      {bob, events(2, 2), {}, Numbers{1, 0}},
  }));
  PERDURE_EXPECT(failures.size() == 2 && failures[0].index == 1 && failures[1].index == 3);
  PERDURE_EXPECT(failures[0].error.code == ErrorCode::Fenced);
  PERDURE_EXPECT(failures[1].error.code == ErrorCode::Fenced);
  PERDURE_EXPECT(journal.payloads(ada) == numbered(1, 1));
  PERDURE_EXPECT(journal.payloads(bob) == numbered(1, 2));
}

void fencesAnEarlierWriter(BlockingJournal& journal) {
  writeFive(journal);
  const std::uint64_t old = journal.head(ada).epoch;
  journal.reopen();
  PERDURE_EXPECT(journal.head(ada).epoch != old);
  PERDURE_EXPECT(failed(journal.tryWrite({ada, events(6, 6), {}, {}, old}), ErrorCode::Fenced));
  PERDURE_EXPECT(failed(journal.run(journal->deleteEvents(ada, old, 5)), ErrorCode::Fenced));
  PERDURE_EXPECT(failed(journal.run(journal->saveSnapshot(ada, old, {5, &opaqueType(), "s"})),
                        ErrorCode::Fenced));
  PERDURE_EXPECT(journal.payloads(ada) == numbered(1, 5) && journal.head(ada).snapshots[0] == 0);
}

void deletesAPrefix(BlockingJournal& journal) {
  writeFive(journal);
  journal.write({bob, events(1, 5)});
  for (const std::uint64_t upTo : {3, 4}) {
    deleteUpTo(journal, upTo);
    deleteUpTo(journal, 1);
    journal.reopen();
    const Head head = journal.head(ada);
    PERDURE_EXPECT(head.last.events == 5 && head.trimmed == Numbers{upTo, 0});
    PERDURE_EXPECT(range(journal, upTo + 1, unbounded) == numbered(upTo + 1, 5));
    PERDURE_EXPECT(range(journal, upTo + 1, upTo + 1) == numbered(upTo + 1, upTo + 1));
    PERDURE_EXPECT(isDeleted(journal, Stream::Events, 1) &&
                   isDeleted(journal, Stream::Events, upTo));
  }
  PERDURE_EXPECT(journal.payloads(bob) == numbered(1, 5));
}

void neverReusesNumbers(BlockingJournal& journal) {
  deleteUpTo(journal, unbounded);
  writeFive(journal);
  deleteUpTo(journal, unbounded);
  journal.reopen();
  PERDURE_EXPECT(journal.head(ada).last.events == 5 && journal.head(ada).trimmed.events == 5);
  PERDURE_EXPECT(range(journal, 6, unbounded).empty());
  PERDURE_EXPECT(failed(journal.tryWrite({ada, events(1, 1), {}, Numbers{}}), ErrorCode::Fenced));
  journal.write({ada, events(6, 6)});
  PERDURE_EXPECT(range(journal, 6, unbounded) == numbered(6, 6));
}

void trimsTheLedgerAlone(BlockingJournal& journal) {
  journal.write({ada, events(1, 2), numbered(1, 3)});
  journal.write({.key = ada, .ledger = numbered(4, 6), .trimLedger = 2});
  PERDURE_EXPECT(journal.payloads(ada, Stream::Ledger, 3) == numbered(3, 6));
  PERDURE_EXPECT(isDeleted(journal, Stream::Ledger, 2));
  PERDURE_EXPECT(journal.payloads(ada) == numbered(1, 2));
  deleteUpTo(journal, unbounded);
  PERDURE_EXPECT(journal.payloads(ada, Stream::Ledger, 3) == numbered(3, 6));

  journal.write({.key = ada, .ledger = numbered(7, 8), .trimLedger = 8});
  journal.reopen();
  PERDURE_EXPECT(journal.head(ada).last == Numbers{2, 8});
  PERDURE_EXPECT(journal.head(ada).trimmed == Numbers{2, 8});
  journal.write({.key = ada, .ledger = numbered(9, 9)});
  PERDURE_EXPECT(journal.payloads(ada, Stream::Ledger, 9) == numbered(9, 9));
}

void agreesWithAModel(BlockingJournal& journal) {
  struct Model {
    Numbers last;
    Numbers trimmed;
  };
  std::map<std::string, Model> models;
  Random random(20);
  for (int round = 1; round <= 40; ++round) {
    std::vector<TestWrite> writes;
    for (std::uint64_t count = 1 + random.below(12); count > 0; --count) {
      const std::string key = ActorKey::make("model", std::to_string(random.below(6)));
      auto& [last, trimmed] = models[key];
      const Numbers next{last.events + 1 + random.below(40), last.ledger + random.below(4)};
      trimmed.ledger = std::max(trimmed.ledger, random.below(next.ledger + 1));
      writes.push_back({key,
                        events(last.events + 1, next.events),
                        numbered(last.ledger + 1, next.ledger),
                        last,
                        {},
                        trimmed.ledger});
      last = next;
    }
    PERDURE_EXPECT(journal.await(journal.submit(writes)).empty());
    const std::string& key = writes.front().key;
    const std::uint64_t upTo = random.below(models[key].last.events + 1);
    journal.get(journal->deleteEvents(key, journal.head(key).epoch, upTo));
    models[key].trimmed.events = std::max(models[key].trimmed.events, upTo);
    if (round % 15 == 0) journal.reopen();
  }
  for (const auto& [key, model] : models) {
    PERDURE_EXPECT(journal.head(key).last == model.last &&
                   journal.head(key).trimmed == model.trimmed);
    for (const Stream stream : {Stream::Events, Stream::Ledger}) {
      const std::uint64_t first = model.trimmed[stream] + 1;
      PERDURE_EXPECT(journal.payloads(key, stream, first, unbounded, 700) ==
                     numbered(first, model.last[stream]));
    }
  }
}

}  // namespace

std::vector<ConformanceCase> recordCases() {
  return {
      {"a read gives exactly its range, in order", readsEveryRange},
      {"an actor that never wrote has an empty head and no records", knowsNothingOfStrangers},
      {"a read stays near its size limit and still makes progress", boundsReads},
      {"payloads, types, tags and times come back as written", keepsRecordsAsWritten},
      {"a record of the largest size is stored", storesTheLargestRecord},
      {"a read can start and end within a long write", readsWithinALongWrite},
      {"keys are any bytes and never collide", keepsKeysApart},
      {"batches that build on each other are stored and completed in order",
       completesBatchesInOrder},
      {"closing completes the writes in flight and keeps the store", finishesWritesWhenClosed},
      {"nothing is stored of a write that expects another head", storesNothingOfARefusedWrite},
      {"a refused write fails those built on it and no others", failsOnlyWhatBuildsOnARefusal},
      {"an earlier writer can neither append, delete nor save a snapshot", fencesAnEarlierWriter},
      {"deleting takes a prefix of one actor's events, even within a write", deletesAPrefix},
      {"numbers go on after everything is deleted", neverReusesNumbers},
      {"the ledger is numbered and trimmed apart from the events", trimsTheLedgerAlone},
      {"random writes and deletions agree with a model", agreesWithAModel},
  };
}

}  // namespace perdure::detail::conformance
