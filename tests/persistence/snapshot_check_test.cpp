// Builds whose `apply` differs, taking turns on one journal. Each State counts as another build.
#include <unordered_map>

#include "rig.hpp"

namespace perdure::test::snapshots {
namespace {

struct Counted {
  int key = 0;
  PERDURE_RECORD("counted", key);
};

std::size_t applied = 0;

/// Key 0 counts `Factor` times. `Build` changes only the order of its table.
template <int Factor, int Build = 0, std::uint32_t Version = 1>
struct Tally {
  using Events = perdure::Events<Counted>;
  struct Hash {
    std::size_t operator()(int key) const { return static_cast<std::size_t>(key ^ Build); }
  };
  std::unordered_map<int, std::int64_t, Hash> counts;
  void apply(const Counted& event) {
    ++applied;
    if (Build != 0) counts.rehash(64 + counts.size() % 2 * 64);
    counts[event.key] += event.key == 0 ? Factor : 1;
  }
  PERDURE_RECORD("tally", counts);
  PERDURE_VERSION(Version);
};

struct Count {
  int key = 0;
  int times = 1;
};
struct Snap {};
struct Trim {
  std::uint64_t upTo = 0;
};
struct Total {
  using Reply = std::int64_t;
};
using Tallying = Messages<Count, Snap, Trim, Total>;

template <class State>
class Teller : public PersistentActor<State, Tallying> {
 public:
  PersistenceOptions options() const override { return {.snapshotEvery = 0}; }
  Task<void> handle(Count count) {
    for (int i = 0; i < count.times; ++i) this->template persistAsync<Counted>(count.key);
    co_return;
  }
  Done handle(Snap) { return this->saveSnapshot(); }
  Done handle(Trim trim) { return this->deleteEvents(trim.upTo); }
  Task<std::int64_t> handle(Total) {
    std::int64_t total = 0;
    for (const auto& [key, count] : this->state().counts) total += count;
    co_return total;
  }
};

class Deployment : public RealRig {
 public:
  template <class State>
  void deploy() {
    restart();
    system().host<Teller<State>>("tally");
    applied = 0;
  }
  void countAndSnap(int key, int times, std::string_view name = "t") {
    must(await(tally(name).ask<Count>(key, times)));
    must(await(tally(name).ask<Snap>()));
  }
  void trim(std::uint64_t upTo) { must(await(tally("t").ask<Trim>(upTo))); }
  std::int64_t total(std::string_view name = "t") { return must(await(tally(name).ask<Total>())); }
  ActorRef<Tallying> tally(std::string_view name) {
    return system().entities<Tallying>("tally")[name];
  }
};

TEST_CASE("a corrected apply rebuilds a snapshot, once") {
  const int snapshots = GENERATE(1, 2, 3);
  Deployment rig;
  rig.deploy<Tally<2>>();
  rig.countAndSnap(0, 10);
  for (int more = 1; more < snapshots; ++more) rig.countAndSnap(1, 10);
  must(rig.await(rig.tally("t").ask<Count>(0)));

  rig.deploy<Tally<1>>();
  CHECK(rig.total() == snapshots * 10 + 1);
  CHECK(rig.system().metrics().rebuiltSnapshots == 1);
  CHECK(rig.logged("tally/t: this build's apply disagrees"));

  rig.deploy<Tally<1>>();
  CHECK(rig.total() == snapshots * 10 + 1);
  CHECK(applied == 1);

  rig.deploy<Tally<2>>();
  CHECK(rig.total() == snapshots * 10 + 12);
}

TEST_CASE("a rebuild corrects the older snapshot too") {
  Deployment rig;
  rig.deploy<Tally<2>>();
  rig.countAndSnap(0, 10);
  rig.countAndSnap(1, 10);
  rig.deploy<Tally<1>>();
  rig.trim(10);
  rig.deploy<Tally<1, 1>>();
  CHECK(rig.total() == 20);
  CHECK(applied == 10);
  CHECK(rig.system().metrics().staleSnapshots == 0);
}

TEST_CASE("a new build with the same apply checks once, whatever the order of a hash table") {
  Deployment rig;
  rig.deploy<Tally<1>>();
  for (int key = 0; key < 6; ++key) rig.countAndSnap(key, 1);
  for (const std::size_t replayed : {6U, 0U}) {
    rig.deploy<Tally<1, 5>>();
    CHECK(rig.total() == 6);
    CHECK(applied == replayed);
  }
  CHECK_FALSE(rig.logged("disagrees"));
}

TEST_CASE("a long history is checked between its snapshots, until a difference has been seen") {
  Deployment rig;
  rig.options.threads = 1;
  rig.deploy<Tally<2>>();
  rig.countAndSnap(0, 1, "long");
  rig.countAndSnap(1, 100'000, "long");
  rig.countAndSnap(1, 10, "long");
  rig.countAndSnap(0, 1, "short");

  rig.deploy<Tally<2, 1>>();
  CHECK(rig.total("long") == 100'012);
  CHECK(applied == 10);

  rig.deploy<Tally<1>>();
  CHECK(rig.total("short") == 1);
  CHECK(rig.total("long") == 100'011);

  rig.countAndSnap(0, 1, "long");
  rig.deploy<Tally<2>>();
  CHECK(rig.total("long") == 100'014);
}

TEST_CASE("a snapshot that cannot be rebuilt is kept, with an error at each load") {
  Deployment rig;
  rig.deploy<Tally<2>>();
  rig.countAndSnap(0, 10);
  rig.countAndSnap(0, 10);
  rig.trim(10);
  for (int start = 0; start < 2; ++start) {
    rig.deploy<Tally<1>>();
    CHECK(rig.total() == 40);
    CHECK(rig.system().metrics().staleSnapshots == 1);
  }
  CHECK(rig.logged("cannot be rebuilt: events 1 to 10 are deleted"));
}

/// It has a new field, and reads the snapshots of `Tally<2>` through an upgrade.
template <int Factor, std::uint32_t Version = 1>
struct Widened {
  using Events = perdure::Events<Counted>;
  using Upgrades = perdure::Upgrades<Tally<2>>;
  static Widened upgrade(const Tally<2>& old) { return {{old.counts.begin(), old.counts.end()}}; }
  std::map<int, std::int64_t> counts;
  bool open = true;
  void apply(const Counted& event) {
    ++applied;
    counts[event.key] += event.key == 0 ? Factor : 1;
  }
  PERDURE_RECORD("tally", counts, open);
  PERDURE_VERSION(Version);
};

TEST_CASE("a snapshot that is read through an upgrade is checked too") {
  Deployment rig;
  rig.deploy<Tally<2>>();
  rig.countAndSnap(0, 10);
  rig.countAndSnap(0, 10);

  SECTION("and rebuilt once if apply was corrected") {
    for (const unsigned rebuilt : {1U, 0U}) {
      rig.deploy<Widened<1>>();
      CHECK(rig.total() == 20);
      CHECK(rig.system().metrics().rebuiltSnapshots == rebuilt);
    }
    CHECK(applied == 0);
  }
  SECTION("and kept if it agrees") {
    for (const std::size_t replayed : {20U, 0U}) {
      rig.deploy<Widened<2>>();
      CHECK(rig.total() == 40);
      CHECK(applied == replayed);
    }
    CHECK_FALSE(rig.logged("disagrees"));
  }
  SECTION("unless events are deleted") {
    rig.trim(10);
    rig.deploy<Widened<1>>();
    CHECK(rig.total() == 40);
    CHECK(applied == 0);
  }
  SECTION("unless the version was raised") {
    rig.deploy<Widened<1, 2>>();
    CHECK(rig.total() == 40);
    CHECK(applied == 0);
  }
}

struct Recounted {
  int key = 0;
  PERDURE_RECORD("recounted", key);
};
struct Forgetful {
  using Events = perdure::Events<Recounted>;
  std::map<int, std::int64_t> counts;
  void apply(const Recounted&) {}
  PERDURE_RECORD("tally", counts);
};
class Archivist : public PersistentActor<Forgetful, Messages<Total>> {
 public:
  Task<std::int64_t> handle(Total) { co_return state().counts.at(0); }
};

TEST_CASE("a build that has given up the events behind a snapshot still loads it") {
  Deployment rig;
  rig.deploy<Tally<1>>();
  rig.countAndSnap(0, 10);
  rig.restart();
  rig.system().host<Archivist>("tally");
  CHECK(rig.total() == 10);
  CHECK(rig.logged("cannot be checked"));
}

TEST_CASE("a state of a new version is rebuilt from its events, or refused without them") {
  Deployment rig;
  rig.deploy<Tally<2>>();
  rig.countAndSnap(0, 10);
  rig.deploy<Tally<1, 0, 2>>();
  CHECK(rig.total() == 10);
  CHECK(rig.logged("stored at version 1, and this program has 2"));

  rig.countAndSnap(0, 1);
  rig.trim(11);
  rig.deploy<Tally<1, 0, 3>>();
  CHECK(failsWith(rig.await(rig.tally("t").ask<Total>()), ErrorCode::Corrupt, "version 2"));
}

}  // namespace
}  // namespace perdure::test::snapshots
