#include "conformance/suite/cases.hpp"

namespace perdure::detail::conformance {
namespace {

std::string pinned(BlockingJournal& journal, std::string peer, std::string store,
                   bool replace = false) {
  return journal.get(journal->pinPeerStore(std::move(peer), std::move(store), replace));
}

void staysInItsGeneration(BlockingJournal& journal) {
  for (std::uint64_t number = 1; number <= 3; ++number) {
    journal.write({ada, events(number, number, {"t"})});
    journal.reopen();
    PERDURE_EXPECT(journal->generation() == Generation());
    PERDURE_EXPECT(journal.get(journal->provenance(Sequence::Actor, ada)).ended.empty());
    PERDURE_EXPECT(journal.get(journal->provenance(Sequence::Tag, "t")).ended.empty());
  }
}

void keepsTheFirstPin(BlockingJournal& journal) {
  const std::string first = noise(40, 1);
  PERDURE_EXPECT(pinned(journal, "east", first) == first);
  PERDURE_EXPECT(pinned(journal, "east", "second") == first);
  PERDURE_EXPECT(pinned(journal, "eastern", "").empty());
  journal.reopen();
  PERDURE_EXPECT(pinned(journal, "east", "second") == first);
  PERDURE_EXPECT(pinned(journal, "eastern", "second").empty());
  PERDURE_EXPECT(pinned(journal, "east", "third", true) == "third");
  journal.reopen();
  PERDURE_EXPECT(pinned(journal, "east", first) == "third");
  PERDURE_EXPECT(
      failed(journal.run(journal->pinPeerStore(noise(600, 2), first, false)), ErrorCode::Invalid));
}

void agreesOnOnePin(BlockingJournal& journal) {
  const auto one = journal.start(journal->pinPeerStore("east", "one", false));
  const auto other = journal.start(journal->pinPeerStore("east", "other", false));
  const std::string known = BlockingJournal::valueOf(journal.await(one));
  PERDURE_EXPECT(BlockingJournal::valueOf(journal.await(other)) == known);
  PERDURE_EXPECT(pinned(journal, "east", "late") == known);
}

}  // namespace

std::vector<ConformanceCase> lineageCases() {
  return {
      {"opening a store again begins no generation", staysInItsGeneration},
      {"a peer's store stays pinned until it is replaced", keepsTheFirstPin},
      {"two tasks that pin a peer's store at once learn the same one", agreesOnOnePin},
  };
}

}  // namespace perdure::detail::conformance
