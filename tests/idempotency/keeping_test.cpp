// How long keys are kept, what they cost, and where they go with their store.
#include "idempotency/till.hpp"
#include "lineage/stores.hpp"
#include "perdure/delivery/detail/key_index.hpp"
#include "perdure/journal/detail/records.hpp"
#include "perdure/persistence/detail/key_reads.hpp"
#include "perdure/system/detail/node.hpp"
#include "perdure/testkit/detail/sim_node.hpp"
#include "perdure/testkit/detail/simulation_parts.hpp"

namespace perdure::test::tills {
namespace {

detail::Journal& journalOf(Shop& shop) {
  return *detail::SimulationParts::of(shop.node).node()->journal();
}

/// From the journal, so that the till is not loaded.
detail::Head headOf(Shop& shop) {
  return must(shop.simulation.blockOn(journalOf(shop).head(detail::ActorKey::make("till", "a"))));
}

/// Pays 1 under each key from `first` on, and checks that the total it is told is that number.
Task<Result<void>> payEach(ActorRef<Till> till, int first, int last, int step = 1) {
  while (first <= last) {
    std::vector<Task<Result<std::int64_t>>> asks;
    int expected = first;
    for (; first <= last && asks.size() < 500; first += step) {
      asks.push_back(till.withKey(std::to_string(first)).ask<Pay>(1, Way::Async));
    }
    for (const auto& answer : co_await whenAll(std::move(asks))) {
      PERDURE_TRY(const std::int64_t total, answer);
      if (total != expected) co_return fail(fmt::format("key {} got {}", expected, total));
      expected += step;
    }
  }
  co_return {};
}

TEST_CASE("a key is kept for its stated time, and then leaves the store though nobody asks") {
  Shop shop;
  CHECK(shop.pay("early", 1) == 1);
  shop.node.jumpClock(12h);
  shop.simulation.advance(1s);
  CHECK(shop.pay("late", 1) == 2);
  const bool restarts = GENERATE(false, true);
  const auto pass = [&](Duration time) {
    if (restarts) shop.node.restart();
    shop.node.jumpClock(time);
    shop.simulation.advance(90s);
  };

  pass(11h + 50min);
  CHECK(shop.pay("early", 1) == 1);
  const std::uint64_t trimmed = headOf(shop).trimmed.ledger;
  pass(3h + 10min);
  CHECK(headOf(shop).trimmed.ledger > trimmed);
  CHECK(shop.pay("late", 1) == 2);
  pass(12h);
  const detail::Head head = headOf(shop);
  CHECK(head.trimmed.ledger == head.last.ledger);
  CHECK(head.wake == detail::never);
  CHECK(shop.pay("early", 1) == 3);
}

TEST_CASE("an actor with many keys finds each, and its recovery reads none but the last few") {
  Shop shop;
  CHECK(shop.pay("timer", 0, Way::Remind) == 0);
  must(shop.simulation.blockOn(payEach(shop.till(), 1, 2500)));
  must(shop.simulation.blockOn(payEach(shop.till(), 1, 2500, 97)));
  shop.node.restart();
  const detail::Head head = headOf(shop);
  CHECK(head.trimmed.ledger <= 1);
  const std::uint64_t start = must(shop.simulation.blockOn(
      detail::startOfReplay(journalOf(shop), detail::ActorKey::make("till", "a"), head)));
  CHECK(head.last.ledger - start < 128);

  must(shop.simulation.blockOn(payEach(shop.till(), 2501, 3200)));
  must(shop.simulation.blockOn(payEach(shop.till(), 1, 3200, 31)));
  CHECK(shop.seen.handled == 3201);
  // The timer's record was among those that the recovery did read.
  shop.node.jumpClock(1h);
  shop.simulation.advance(20s);
  CHECK(shop.seen.handled == 3202);
}

TEST_CASE("keys expire from the middle of a segment") {
  Shop shop({.keepKeysFor = 8h});
  must(shop.simulation.blockOn(payEach(shop.till(), 1, 1500)));
  shop.node.jumpClock(4h);
  shop.simulation.advance(1s);
  must(shop.simulation.blockOn(payEach(shop.till(), 1501, 2200)));
  shop.node.jumpClock(6h);
  shop.simulation.advance(90s);
  if (GENERATE(false, true)) shop.node.restart();
  must(shop.simulation.blockOn(payEach(shop.till(), 1501, 2200, 23)));
  CHECK(shop.pay("1", 1, Way::Async) == 2201);
  CHECK(shop.pay("1500", 1, Way::Async) == 2202);
}

TEST_CASE(
    "the index of many keys holds each, takes few bytes, and sends few new ones to the disk") {
  constexpr std::uint64_t keys = 200'000;
  const auto hashOf = [](std::uint64_t number) { return detail::Random(number).next(); };
  detail::KeyIndex written(1);
  detail::LedgerLog log(0);
  std::string frames;
  std::uint64_t filter = 0;
  std::uint64_t sealed = 0;
  for (std::uint64_t key = 0; key < keys; ++key) {
    if (written.isDueToSeal(log.last() + 1)) {
      filter = written.seal(1, filter, log, frames);
      sealed = key;
    }
    log.advance();
    written.add(hashOf(key), log.last(), 50);
  }
  CHECK(keys - sealed <= 65'536);

  std::size_t filterBytes = 0;
  detail::RecordView record;
  for (std::string_view rest = frames; takeRecord(rest, record);) {
    if (record.payload.front() == static_cast<char>(detail::LedgerTag::KeyFilter)) {
      filterBytes += record.payload.size();
    }
  }
  CHECK(filterBytes < 31 * sealed / 10);
  std::uint64_t held = 0;
  std::uint64_t mistaken = 0;
  for (std::uint64_t key = 0; key < keys; key += 10) {
    held += written.mayHold(hashOf(key)) ? 1 : 0;
    mistaken += written.mayHold(hashOf(keys + key)) ? 1 : 0;
  }
  CHECK(held == keys / 10);
  CHECK(mistaken < held / 200);
}

class RealShop {
 public:
  explicit RealShop(const std::string& journal)
      : system_(must(System::start({.journal = journal, .logLevel = LogLevel::Error}))),
        tills_(system_->host<Till>("till", &seen)) {}

  ActorRef<Till> operator[](std::string_view id) const { return tills_[id]; }
  template <class T>
  T get(Task<Result<T>> task) {
    return must(system_->blockOn(std::move(task)));
  }
  System& system() { return *system_; }

  Seen seen;

 private:
  std::unique_ptr<System> system_;
  Entities<Till> tills_;
};

TEST_CASE("keys and their replies pass through exports and backups, between all journals") {
  Stores stores;
  const std::string original = stores.freshAddress(GENERATE(storeKinds()));
  {
    RealShop shop(original);
    shop.get(payEach(shop["a"], 1, 1200));
    shop.get(shop["b"].withKey("k").ask<Echo>("kept"));
  }
  stores.shell(R"(perdure journal backup "$1" backup)", {original});
  Strings copies{original, stores.directory / "backup", stores.copyOf(original, StoreKind::Lmdb)};
#ifdef PERDURE_POSTGRES_BIN
  copies.push_back(stores.copyOf(original, StoreKind::Postgres));
#endif
  for (const std::string& copy : copies) {
    CAPTURE(copy);
    stores.shell(R"(perdure journal verify "$1")", {copy});
    CHECK(stores.shell(R"(perdure journal pending "$1")", {copy}).empty());
    RealShop shop(copy);
    shop.get(payEach(shop["a"], 1, 1200, 149));
    CHECK(shop.get(shop["b"].withKey("k").ask<Echo>("kept")) == "kept");
    CHECK(shop.seen.handled == 0);
  }
}

TEST_CASE("a purge takes the earlier keys and keeps its own, and an erasure takes their replies") {
  Stores stores;
  const std::string journal = stores.directory / "store";
  {
    RealShop shop(journal);
    shop.get(shop["a"].withKey("k").ask<Echo>("secret"));
    CHECK(shop.get(shop["a"].withKey("purge").ask<Pay>(1, Way::Purge)) == 1);
    CHECK(stores.tryShell("grep -rq secret store").status == 0);
    shop.get(shop.system().eraseDeleted());
    CHECK(stores.tryShell("grep -rq secret store").status == 1);
  }
  RealShop shop(journal);
  CHECK(shop.get(shop["a"].withKey("purge").ask<Pay>(1, Way::Purge)) == 1);
  CHECK(shop.seen.handled == 0);
  CHECK(shop.get(shop["a"].withKey("k").ask<Echo>("other")) == "other");
}

}  // namespace
}  // namespace perdure::test::tills
