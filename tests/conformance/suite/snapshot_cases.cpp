#include <array>

#include "conformance/suite/cases.hpp"
#include "perdure/core/record.hpp"

namespace perdure::detail::conformance {
namespace {

struct StateType {
  bool open = false;
  PERDURE_RECORD("conformance.state", open);
};

using Kept = std::array<std::uint64_t, 2>;

Result<void> trySave(BlockingJournal& journal, std::uint64_t number, std::string payload) {
  return journal.run(journal->saveSnapshot(ada, journal.head(ada).epoch,
                                           {number, &schemaOf<StateType>(), std::move(payload)}));
}

void save(BlockingJournal& journal, std::uint64_t number, std::string payload) {
  BlockingJournal::valueOf(trySave(journal, number, std::move(payload)));
}

std::string load(BlockingJournal& journal, std::uint64_t number) {
  Snapshot snapshot = journal.get(journal->loadSnapshot(ada, number));
  PERDURE_EXPECT(snapshot.number == number && snapshot.type == &schemaOf<StateType>());
  return std::move(snapshot.payload);
}

bool isAbsent(BlockingJournal& journal, const std::string& key, std::uint64_t number) {
  return failed(journal.run(journal->loadSnapshot(key, number)), ErrorCode::NotFound);
}

void keepsTheNewestTwo(BlockingJournal& journal) {
  journal.write({ada, events(1, 15)});
  PERDURE_EXPECT(isAbsent(journal, ada, 11));
  save(journal, 11, "11");
  PERDURE_EXPECT(journal.head(ada).snapshots == Kept{11, 0});
  for (const std::uint64_t number : {12, 15, 13, 14}) save(journal, number, std::to_string(number));
  journal.reopen();
  PERDURE_EXPECT(journal.head(ada).snapshots == Kept{15, 14});
  PERDURE_EXPECT(load(journal, 15) == "15" && load(journal, 14) == "14");
  PERDURE_EXPECT(isAbsent(journal, ada, 13) && isAbsent(journal, bob, 15));
  PERDURE_EXPECT(journal.payloads(ada) == numbered(1, 15));
}

void replacesBySize(BlockingJournal& journal) {
  journal.write({ada, events(1, 2)});
  save(journal, 1, "older");
  for (const std::size_t size : {10'000, (3 << 20) + 1, 1 << 20, 0}) {
    save(journal, 2, noise(size, size));
    PERDURE_EXPECT(load(journal, 2) == noise(size, size));
  }
  PERDURE_EXPECT(journal.head(ada).snapshots == Kept{2, 1} && load(journal, 1) == "older");
}

void refusesSnapshotsOfTheFuture(BlockingJournal& journal) {
  PERDURE_EXPECT(!trySave(journal, 1, "s"));
  journal.write({ada, events(1, 2)});
  PERDURE_EXPECT(!trySave(journal, 3, "s"));
  PERDURE_EXPECT(journal.head(ada).snapshots == Kept{});
}

void deletesSnapshotsBelowTheTrimPoint(BlockingJournal& journal) {
  journal.write({ada, events(1, 15)});
  save(journal, 13, "13");
  save(journal, 14, "14");
  const std::uint64_t epoch = journal.head(ada).epoch;
  journal.get(journal->deleteEvents(ada, epoch, 13));
  PERDURE_EXPECT(journal.head(ada).snapshots == Kept{14, 13});
  journal.get(journal->deleteEvents(ada, epoch, 14));
  PERDURE_EXPECT(journal.head(ada).snapshots == Kept{14, 0});
  PERDURE_EXPECT(isAbsent(journal, ada, 13) && load(journal, 14) == "14");
}

void appendsBesideASnapshot(BlockingJournal& journal) {
  journal.write({ada, events(1, 1)});
  const std::string payload = noise(4 << 20, 4);
  const auto saving = journal.start(
      journal->saveSnapshot(ada, journal.head(ada).epoch, {1, &schemaOf<StateType>(), payload}));
  for (std::uint64_t number = 2; number <= 10; ++number)
    journal.write({ada, events(number, number)});
  BlockingJournal::valueOf(journal.await(saving));
  PERDURE_EXPECT(load(journal, 1) == payload && journal.payloads(ada) == numbered(1, 10));
}

void erasesOnlyWhatIsDeleted(BlockingJournal& journal) {
  journal.get(journal->eraseDeleted());
  journal.write(
      {.key = ada, .events = events(1, 5, {"t"}), .ledger = numbered(1, 3), .trimLedger = 2});
  journal.write({bob, events(1, 2, {"t"})});
  const std::uint64_t epoch = journal.head(ada).epoch;
  journal.get(journal->saveSnapshot(ada, epoch, {3, &schemaOf<StateType>(), "3"}));
  journal.get(journal->deleteEvents(ada, epoch, 3));
  journal.get(journal->deleteEvents(bob, journal.head(bob).epoch, 2));
  journal.get(journal->eraseDeleted());
  journal.write({ada, events(6, 6)});
  journal.reopen();
  PERDURE_EXPECT(journal.payloads(ada, Stream::Events, 4) == numbered(4, 6));
  PERDURE_EXPECT(journal.payloads(ada, Stream::Ledger, 3) == numbered(3, 3));
  PERDURE_EXPECT(load(journal, 3) == "3" && journal.head(bob).last.events == 2);
  PERDURE_EXPECT(journal.tagged("t", 0, true).size() == 2);
}

}  // namespace

std::vector<ConformanceCase> snapshotCases() {
  return {
      {"the newest two snapshots are kept, with their types", keepsTheNewestTwo},
      {"a snapshot of any size replaces one with the same number", replacesBySize},
      {"a snapshot of events that are not stored is refused", refusesSnapshotsOfTheFuture},
      {"deleting events drops the snapshots that they would have to follow",
       deletesSnapshotsBelowTheTrimPoint},
      {"appends and a snapshot do not disturb each other", appendsBesideASnapshot},
      {"an erasure takes nothing that is not deleted", erasesOnlyWhatIsDeleted},
  };
}

}  // namespace perdure::detail::conformance
