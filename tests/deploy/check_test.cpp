// The check before a deploy, on stores that an "old build" has written.
#include "perdure/system/check.hpp"

#include <atomic>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>

#include "perdure/perdure.hpp"
#include "support/catch.hpp"
#include "support/postgres_server.hpp"
#include "support/temp_dir.hpp"

namespace perdure::test::checking {
namespace {

using namespace std::chrono_literals;
using Part = StoreProblem::Part;

// `Count` is int in the old build. A build in which it is a string cannot read what that stored.
template <class Count>
struct Added {
  Count count{};
  PERDURE_RECORD("till.added", count);
};
template <class Count>
struct Reminder {
  Count count{};
  PERDURE_RECORD("till.reminder", count);
};
template <class Count>
struct Receipt {
  Count count{};
  PERDURE_RECORD("till.receipt", count);
};
template <class Event, class Count>
struct Tally {
  using Events = perdure::Events<Added<Event>>;
  Count label{};
  int events = 0;
  void apply(const Added<Event>&) { ++events; }
  PERDURE_RECORD("till.tally", label, events);
};

/// The events, then a snapshot and the deletion of what it covers if wanted, then one more event.
struct Fill {
  bool snapshot = false;
  bool deleting = false;
  PERDURE_RECORD("till.fill", snapshot, deleting);
};

std::atomic<int> constructed = 0;

template <class Count>
struct Printer : Actor<Messages<Receipt<Count>>> {
  Printer() { ++constructed; }
  Task<Result<void>> handle(Receipt<Count>) { co_return fail(ErrorCode::Unavailable, "no paper"); }
};

template <class State, class Timer = int>
struct NewTill : PersistentActor<State, Messages<Reminder<Timer>>> {
  NewTill() { ++constructed; }
  Task<void> handle(Reminder<Timer>) { co_return; }
};
using OldTally = Tally<int, int>;

struct OldTill : PersistentActor<OldTally, Messages<Fill, Reminder<int>>> {
  Task<Result<void>> handle(Fill fill) {
    co_await persist(event<Added<int>>(1), event<Added<int>>(2));
    if (fill.snapshot) PERDURE_CHECK(co_await saveSnapshot());
    if (fill.deleting) PERDURE_CHECK(co_await deleteEvents(1));
    const auto here = system().entities<Printer<int>>("printer")["1"];
    const auto there = system().entities<Printer<int>>("office/printer")["1"];
    co_await persist(event<Added<int>>(3), schedule<Reminder<int>>("remind", now() + 24h, 1),
                     deliver<Receipt<int>>(here, 1), deliver<Receipt<int>>(there, 1));
    co_return {};
  }
  Task<void> handle(Reminder<int>) { co_return; }
};

template <class State = OldTally, class Timer = int, class Delivered = int>
void hostBuild(System& system) {
  system.host<NewTill<State, Timer>>("till");
  system.host<Printer<Delivered>>("printer");
}

/// A running old build, with the tills "plain", "snapshot" and "trimmed".
struct OldBuild {
  explicit OldBuild(std::string journal)
      : options{.journal = std::move(journal), .log = [](LogLevel, std::string_view) {}},
        system(must(System::start(options))),
        tills(system->host<OldTill>("till")) {
    must(system->blockOn(tills["plain"].ask<Fill>(false, false)));
    must(system->blockOn(tills["snapshot"].ask<Fill>(true, false)));
    must(system->blockOn(tills["trimmed"].ask<Fill>(true, true)));
  }

  /// "id part type", with a * if it is only history.
  std::vector<std::string> problemsOf(const Hosting& hosting) const {
    static const std::map<Part, std::string> names{
        {Part::Actor, "actor"}, {Part::Event, "event"},       {Part::Snapshot, "snapshot"},
        {Part::Timer, "timer"}, {Part::Delivery, "delivery"}, {Part::Replay, "replay"}};
    std::vector<std::string> lines;
    for (const StoreProblem& each : must(checkStore(options, hosting)).problems) {
      lines.push_back(each.id + ' ' + names.at(each.part) + ' ' + each.type +
                      (each.onlyHistory ? "*" : ""));
    }
    return lines;
  }

  Options options;
  std::unique_ptr<System> system;
  Entities<OldTill> tills;
};
using Lines = std::vector<std::string>;

struct Upgrading {
  struct Summed {
    int sum = 0;
    PERDURE_RECORD("till.summed", sum);
  };
  using Events = perdure::Events<Summed>;
  using Upgrades = perdure::Upgrades<Added<int>>;
  static inline int refused = 0;
  static Summed upgrade(Added<int> old) {
    if (old.count == refused) throw std::runtime_error("an odd count");
    return {old.count};
  }
  int label = 0;
  int events = 0;
  void apply(const Summed&) { ++events; }
  PERDURE_RECORD("till.tally", label, events);
};

void checkEachPart(const OldBuild& old) {
  const CheckReport report = must(checkStore(old.options, hostBuild<>));
  CHECK(report.passed());
  CHECK(std::vector{report.actors, report.events, report.snapshots, report.timers,
                    report.deliveries,
                    report.deliveriesToPeers} == std::vector<std::uint64_t>{3, 8, 2, 3, 6, 3});

  CHECK(old.problemsOf(hostBuild<Tally<std::string, int>>) ==
        Lines{"plain event till.added", "snapshot event till.added*", "snapshot event till.added",
              "trimmed event till.added*", "trimmed event till.added"});
  CHECK(old.problemsOf(hostBuild<Tally<int, std::string>>) ==
        Lines{"snapshot snapshot till.tally*", "trimmed snapshot till.tally"});
  CHECK(old.problemsOf(hostBuild<OldTally, std::string>) == Lines{"plain timer till.reminder",
                                                                  "snapshot timer till.reminder",
                                                                  "trimmed timer till.reminder"});
  CHECK(old.problemsOf(hostBuild<OldTally, int, std::string>) ==
        Lines{"plain delivery till.receipt", "snapshot delivery till.receipt",
              "trimmed delivery till.receipt"});
}

TEST_CASE("the check names each event, snapshot, timer and delivery that a build cannot read") {
  const TempDir directory;
  checkEachPart(OldBuild(directory / "store"));
}

#ifdef PERDURE_POSTGRES_BIN
TEST_CASE("the check reads a live store in PostgreSQL") {
  PostgresServer& server = PostgresServer::shared();
  checkEachPart(OldBuild(server.address(server.freshSchema())));
}
#endif

TEST_CASE("the check runs the upgrades, also of events that it cannot apply") {
  const TempDir directory;
  const OldBuild old(directory / "store");
  Upgrading::refused = 0;
  CHECK(old.problemsOf(hostBuild<Upgrading>).empty());
  Upgrading::refused = 2;
  CHECK(old.problemsOf(hostBuild<Upgrading>) ==
        Lines{"plain event till.added", "snapshot event till.added*", "trimmed event till.added*"});
}

TEST_CASE("a kind or a destination that the build has dropped fails the check") {
  const TempDir directory;
  const OldBuild old(directory / "store");
  CHECK(old.problemsOf([](System&) {}) ==
        Lines{"plain actor ", "snapshot actor ", "trimmed actor "});
  CHECK(old.problemsOf([](System& system) { system.host<NewTill<OldTally>>("till"); }).at(0) ==
        "plain delivery till.receipt");
}

TEST_CASE("an added check sees the state that a recovery would give") {
  const TempDir directory;
  const OldBuild old(directory / "store");
  std::map<std::string, int> seen;
  const auto hosting = [&](System& system) {
    hostBuild<>(system);
    const Parcel misfit = must(Parcel::of(
        makeDelivery<Receipt<std::string>>(system.entities<Printer<std::string>>("printer")["1"])));
    addCheck<NewTill<OldTally>>(system, "till",
                                [&, misfit](const OldTally& tally, ActorCheck& till) {
                                  seen.emplace(till.id(), tally.events);
                                  if (till.id() == "plain") till.report({.type = "own"});
                                  if (till.id() == "snapshot") till.checkParcel(misfit);
                                  if (till.id() == "trimmed") throw std::runtime_error("broken");
                                });
  };
  CHECK(old.problemsOf(hosting) ==
        Lines{"plain replay own", "snapshot delivery till.receipt", "trimmed replay "});
  CHECK(seen == std::map<std::string, int>{{"plain", 3}, {"snapshot", 3}, {"trimmed", 3}});
}

Task<Result<void>> setFlag(bool& flag) {
  flag = true;
  co_return {};
}

TEST_CASE("the check constructs no actor, runs no task and changes no file") {
  const TempDir directory;
  Options options = OldBuild(directory / "store").options;
  options.listen = "unix:" + directory / "socket";
  const auto contents = [&] {
    std::map<std::string, std::size_t> hashes;
    for (const auto& file : std::filesystem::recursive_directory_iterator(directory.path())) {
      // LMDB's readers register in its lock file.
      if (file.is_directory() || file.path().filename() == "lock.mdb") continue;
      std::ostringstream bytes;
      bytes << std::ifstream(file.path()).rdbuf();
      hashes[file.path()] = std::hash<std::string>()(bytes.str());
    }
    return hashes;
  };
  const auto before = contents();
  constructed = 0;
  bool ran = false;
  const auto task = [&] { return setFlag(ran); };
  const auto hosting = [&](System& system) {
    hostBuild<>(system);
    CHECK_FALSE(system.spawn<Printer<int>>("spawned").tell<Receipt<int>>(1));
    system.launch(task, [](const Result<void>&) {});
    CHECK(codeOf(system.blockOn(task)) == ErrorCode::Invalid);
  };
  CHECK(must(checkStore(options, hosting)).passed());
  CHECK(constructed == 0);
  CHECK_FALSE(ran);
  CHECK(contents() == before);
}

TEST_CASE("the check counts every problem, lists a few, and lets the program accept some") {
  const TempDir directory;
  const OldBuild old(directory / "store");
  for (int number = 0; number < 20; ++number) {
    must(old.system->blockOn(old.tills[std::to_string(number)].ask<Fill>()));
  }
  std::uint64_t shown = 0;
  const CheckOptions options{.accept = [](const StoreProblem& each) { return each.id == "plain"; },
                             .progress = [&](const CheckReport& soFar) { shown = soFar.actors; }};
  const CheckReport report = must(checkStore(old.options, [](System&) {}, options));
  CHECK(report.problemCount == 22);
  CHECK(report.acceptedCount == 1);
  CHECK(report.problems.size() == 10);
  CHECK(shown == 23);
}

TEST_CASE("the check does not pass for want of a store or of a sound hosting") {
  const TempDir directory;
  CHECK(failsWith(checkStore({}, hostBuild<>), ErrorCode::Invalid, "Options::journal"));
  CHECK(failsWith(checkStore({.journal = directory / "absent"}, hostBuild<>), ErrorCode::NotFound));
  CHECK_FALSE(std::filesystem::exists(directory / "absent"));

  const OldBuild old(directory / "store");
  const auto twice = [](System& system) {
    hostBuild<>(system);
    hostBuild<>(system);
  };
  CHECK(failsWith(checkStore(old.options, twice), ErrorCode::Invalid, "already hosted"));
  const auto throwing = [](System&) { throw std::runtime_error("no gateway"); };
  CHECK(failsWith(checkStore(old.options, throwing), ErrorCode::Invalid, "no gateway"));
}

TEST_CASE("a problem prints as one line, whatever is in an id") {
  CHECK(toString(StoreProblem{"order", "a\n\033[2J", Part::Replay, "order", "charge", "why"}) ==
        "order/a\\x0a\\x1b[2J, type order, step charge: why");
}

}  // namespace
}  // namespace perdure::test::checking
