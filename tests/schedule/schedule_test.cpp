// Schedules in a simulation, whose clock starts at midnight on 1 January 2030.
#include "perdure/schedule/schedule.hpp"

#include <numeric>

#include "perdure/perdure.hpp"
#include "perdure/schedule/detail/fired_times.hpp"
#include "perdure/system/check.hpp"
#include "perdure/workflow/workflow.hpp"
#include "support/catch.hpp"
#include "support/temp_dir.hpp"

namespace perdure::test::schedules {
namespace {

using namespace std::chrono_literals;
using Hours = std::vector<std::int64_t>;

constexpr Timestamp newYear = std::chrono::sys_days(std::chrono::year(2030) / 1 / 1);
std::int64_t hourOf(Timestamp time) { return (time - newYear) / 1h; }

struct Note {
  std::int64_t number = 0;
  PERDURE_RECORD("diary.note", number);
};
struct Notes {
  using Events = perdure::Events<Note>;
  Hours numbers;
  void apply(const Note& note) { numbers.push_back(note.number); }
};
struct Read {
  using Reply = Hours;
  PERDURE_RECORD("diary.read");
};

/// Notes the hour of each Firing, and the number of each Note.
struct Diary : PersistentActor<Notes, Messages<Firing, Note, Read>> {
  Task<void> handle(Firing firing) { co_await persist<Note>(hourOf(firing.due)); }
  Task<Result<void>> handle(Note note) {
    if (note.number < 0) co_return fail("negative");
    co_await persist(note);
    co_return {};
  }
  Task<Hours> handle(Read) { co_return state().numbers; }
};

struct Shift {
  std::chrono::minutes length{};
  PERDURE_RECORD("diary.shift", length);
};

/// Notes the hour when it was due, and then lasts a while.
class Worker : public Workflow<Shift> {
 public:
  explicit Worker(ActorRef<Diary> diary) : diary_(std::move(diary)) {}
  Flow<Result<void>> run(Shift shift) {
    PERDURE_CHECK(co_await call<Note>("note", diary_, hourOf(dueTimeOf(id()).value())));
    co_await sleepFor(shift.length);
    co_return {};
  }

 private:
  ActorRef<Diary> diary_;
};

void hostOffice(System& system) {
  hostWorkflow<Worker>(system, "worker", system.host<Diary>("diary")["1"]);
  hostSchedules(system);
}

Task<Result<void>> openOffice(System& system) {
  hostOffice(system);
  co_return {};
}

struct Office {
  explicit Office(std::uint64_t seed = 1) : simulation(seed) {}

  ActorRef<Diary> diary() { return node.system().entities<Diary>("diary")["1"]; }
  Schedule job(std::string_view name = "job") { return Schedules(node.system())[name]; }
  ScheduleAction notifying() { return ScheduleAction::notify(diary()); }
  ScheduleAction working(std::chrono::minutes length) {
    return ScheduleAction::start<Shift>(workflows<Worker>(node.system(), "worker"), length);
  }

  template <class T>
  T does(Task<Result<T>> task) {
    return must(simulation.blockOn(std::move(task)));
  }
  Hours notes() { return does(diary().ask<Read>()); }
  void runTo(Duration time) { simulation.advance(time - simulation.elapsed()); }
  void isDownTill(Duration time) {
    node.crash();
    runTo(time);
    node.restart();
    simulation.advance(10s);
  }

  Simulation simulation;
  Simulation::Node& node = simulation.addNode("office", openOffice);
};

const Timing hourly = Timing::cron("@hourly");

TEST_CASE("each firing happens once, with a crash after any commit") {
  const bool ofWorkflow = GENERATE(false, true);
  Office office;
  office.does(office.job().declare(hourly, ofWorkflow ? office.working(0min) : office.notifying()));
  Hours expected;
  for (std::uint64_t commits = 0; commits < 8; ++commits) {
    expected.push_back(static_cast<std::int64_t>(commits) + 1);
    const Duration due = 1h * expected.back();
    office.runTo(due - 1ms);
    REQUIRE(office.notes().size() == commits);
    const std::uint64_t before = office.node.system().metrics().commits;
    const auto pause = office.simulation.launch([]() -> Task<Result<void>> {
      co_await sleep(1s);
      co_return {};
    });
    must(office.simulation.runUntil([&] {
      return pause.ready() || office.node.system().metrics().commits >= before + commits;
    }));
    office.node.restart();
    office.runTo(due + 30min);
    REQUIRE(office.notes() == expected);
  }
}

TEST_CASE("firings that were missed happen all, once or not at all") {
  const auto [missed, back, expected] = GENERATE(table<Missed, Duration, Hours>({
      {Missed::All, 4h + 30min, {1, 2, 3, 4, 5}},
      {Missed::One, 4h + 30min, {1, 4, 5}},
      {Missed::Skip, 4h + 30min, {1, 5}},
      {Missed::Skip, 4h + 30s, {1, 4, 5}},
  }));
  Office office;
  office.does(office.job().declare(hourly, office.notifying(), {.missed = missed}));
  office.runTo(90min);
  office.isDownTill(back);
  office.runTo(5h + 1min);
  CHECK(office.notes() == expected);
  CHECK(office.does(office.job().status()).lastSkipped.has_value() == (missed != Missed::All));
}

TEST_CASE("a backlog that is longer than one write is worked off in order") {
  Office office;
  office.does(office.job().declare(Timing::every(1h), office.notifying()));
  office.isDownTill(600h + 1min);
  office.runTo(600h + 30min);
  Hours expected(600);
  std::iota(expected.begin(), expected.end(), 1);
  CHECK(office.notes() == expected);
}

TEST_CASE("a firing overlaps a run, waits for it or is skipped") {
  const auto [overlap, missed, expected] = GENERATE(table<Overlap, Missed, Hours>({
      {Overlap::Allow, Missed::All, {1, 2, 3, 4, 5, 6}},
      {Overlap::Skip, Missed::All, {1, 4}},
      {Overlap::Wait, Missed::All, {1, 2, 3}},
      {Overlap::Wait, Missed::One, {1, 3, 5}},
  }));
  Office office;
  office.does(office.job().declare(hourly, office.working(140min), {missed, overlap}));
  office.runTo(150min);
  office.node.restart();
  CHECK(office.simulation.blockOn(office.job().status()));
  office.runTo(6h + 30min);
  CHECK(office.notes() == expected);
  CHECK(codeOf(office.simulation.blockOn(office.job().trigger())).has_value() ==
        (overlap == Overlap::Wait));
}

TEST_CASE("a message that is not settled counts as an overlap") {
  Office office;
  const auto late = office.node.system().entities<Diary>("late")["1"];
  office.does(
      office.job().declare(hourly, ScheduleAction::notify(late), {.overlap = Overlap::Skip}));
  office.runTo(150min);
  office.node.system().host<Diary>("late");
  office.runTo(190min);
  CHECK(office.does(late.ask<Read>()) == Hours{1, 3});
}

TEST_CASE("firings that cannot reach an earlier destination hold up no later one") {
  Office office;
  const auto mistyped = workflows<Worker>(office.node.system(), "wroker");
  office.does(office.job().declare(hourly, ScheduleAction::start<Shift>(mistyped, 0min)));
  office.runTo(150min);
  if (GENERATE(false, true)) office.does(office.job().remove());
  office.does(office.job().declare(hourly, office.working(0min), {.overlap = Overlap::Skip}));
  office.runTo(270min);
  CHECK(office.notes() == Hours{3, 4});
}

TEST_CASE("declaring a schedule again writes nothing, and a changed one takes over") {
  Office office;
  const auto noting = [&](int number) {
    return ScheduleAction::deliver<Note>(office.diary(), number);
  };
  office.does(office.job().declare(hourly, noting(1)));
  office.runTo(90min);
  office.node.restart();
  office.runTo(100min);
  const std::uint64_t commits = office.node.system().metrics().commits;
  office.does(office.job().declare(hourly, noting(1)));
  CHECK(office.node.system().metrics().commits == commits);

  office.does(office.job().declare(hourly, noting(2)));
  office.runTo(150min);
  office.does(office.job().declare(Timing::every(5h), noting(3)));
  office.runTo(11h);
  CHECK(office.notes() == Hours{1, 2, 3, 3});
}

TEST_CASE("a firing that falls into a deploy survives a change of the timing") {
  const auto seed = GENERATE(range(0U, 10U));
  Office office(seed);
  office.does(office.job().declare(hourly, office.notifying()));
  office.node.crash();
  office.runTo(70min);
  office.node.restart();
  office.does(office.job().declare(Timing::every(5h), office.notifying()));
  office.runTo(6h);
  CHECK(office.notes() == Hours{1, 5});
}

TEST_CASE("a paused schedule fires only when it is triggered") {
  Office office;
  office.does(office.job().declare(hourly, office.working(0min)));
  office.runTo(90min);
  office.does(office.job().pause());
  office.node.restart();
  office.does(office.job().declare(hourly, office.working(1min)));
  office.runTo(3h + 30min);
  office.does(office.job().trigger());
  office.does(office.job().trigger());
  const ScheduleStatus paused = office.does(office.job().status());
  CHECK((paused.paused && !paused.next && paused.firings == 3 && paused.destination == "worker"));
  office.runTo(5h + 30min);
  office.does(office.job().resume());
  office.runTo(6h + 30min);
  CHECK(office.notes() == Hours{1, 3, 3, 6});
  const ScheduleStatus status = office.does(office.job().status());
  CHECK(status.next == newYear + 7h);
  CHECK(status.lastRun == "job@2030-01-01T06:00:00Z");
}

TEST_CASE("a clock that goes back repeats no firing") {
  Office office;
  office.does(office.job().declare(hourly, office.notifying()));
  office.runTo(150min);
  office.node.jumpClock(-2h);
  office.does(office.job().pause());
  office.does(office.job().resume());
  office.runTo(5h + 30min);
  CHECK(office.notes() == Hours{1, 2, 3});
}

TEST_CASE("after a clock that was ahead, the times that were passed over fire, and no other") {
  const bool restarts = GENERATE(false, true);
  Office office;
  office.does(office.job().declare(hourly, office.notifying(), {.missed = Missed::One}));
  office.runTo(90min);
  office.node.jumpClock(4h);
  office.runTo(150min);
  REQUIRE(office.notes() == Hours{1, 5, 6});
  office.node.jumpClock(-4h);
  if (restarts) office.node.restart();
  office.runTo(8h + 30min);
  CHECK(office.notes() == Hours{1, 5, 6, 3, 4, 7, 8});
}

TEST_CASE("a schedule that is declared while the clock is years ahead fires once that is right") {
  Office office;
  office.node.jumpClock(std::chrono::years(10));
  office.does(office.job().declare(hourly, office.notifying()));
  office.runTo(25min);
  const std::size_t early = office.notes().size();
  office.node.jumpClock(-std::chrono::years(10));
  office.runTo(150min);
  const Hours notes = office.notes();
  CHECK(Hours(notes.begin() + static_cast<std::ptrdiff_t>(early), notes.end()) == Hours{1, 2});
}

TEST_CASE("a clock that was behind owes none of the times from before the schedule existed") {
  Office office;
  office.does(office.job().declare(hourly, office.notifying()));
  office.runTo(90min);
  office.node.jumpClock(-24h);
  office.runTo(110min);
  office.node.jumpClock(24h);
  office.runTo(3h + 30min);
  CHECK(office.notes() == Hours{1, 2, 3});
}

TEST_CASE("a firing that waited for another while the clock was ahead is not put off") {
  Office office;
  office.does(office.job().declare(hourly, office.working(90min), {.overlap = Overlap::Wait}));
  office.runTo(65min);
  office.node.jumpClock(24h);
  office.runTo(85min);
  REQUIRE(office.notes() == Hours{1, 2});
  office.node.jumpClock(-24h);
  must(office.simulation.blockOn(
      workflows<Worker>(office.node.system(), "worker")["job@2030-01-01T02:00:00Z"].kill()));
  office.runTo(3h + 10min);
  CHECK(office.notes() == Hours{1, 2, 3});
}

TEST_CASE("the times that have fired are never forgotten, nor is the gap of a far jump closed") {
  const auto calendar = must(detail::Calendar::of(Timing::every(1h)));
  detail::scheduling::FiredTimes fired;
  const Timestamp far = newYear + 100'000h;
  for (const Timestamp from : {newYear, far, newYear + 1000h}) {
    for (int i = 0; i < 50; ++i) {
      REQUIRE_FALSE(fired.contains(from + 2h * i));
      fired.add(calendar, from + 2h * i);
    }
  }
  CHECK(fired.spans.size() <= 16);
  for (const Timestamp from : {newYear, far, newYear + 1000h}) {
    for (int i = 0; i < 50; ++i) CHECK(fired.contains(from + 2h * i));
  }
  CHECK(fired.firstOpen(calendar, newYear + 1098h) == newYear + 1099h);
}

TEST_CASE("schedules are listed by name until they are removed") {
  Office office;
  for (const char* name : {"b", "c", "a", "d"}) {
    office.does(office.job(name).declare(hourly, office.notifying()));
  }
  office.does(office.job("c").remove());
  office.does(office.job("c").remove());
  const auto names = [&](std::string_view after, std::size_t limit) {
    std::string text;
    for (const auto& each : office.does(Schedules(office.node.system()).list(after, limit))) {
      text += each.name;
    }
    return text;
  };
  CHECK(names("", 2) == "ab");
  CHECK(names("b", 2) == "d");
  CHECK(failsWith(office.simulation.blockOn(office.job("c").pause()), ErrorCode::NotFound));
  office.runTo(90min);
  CHECK(office.notes() == Hours{1, 1, 1});
}

TEST_CASE("a firing that is rejected shows why, and the schedule goes on") {
  Office office;
  office.does(office.job().declare(hourly, ScheduleAction::deliver<Note>(office.diary(), -1),
                                   {.overlap = Overlap::Wait}));
  office.runTo(150min);
  const ScheduleStatus status = office.does(office.job().status());
  CHECK(status.firings == 2);
  CHECK(status.lastRejection == "diary/1: negative");
}

TEST_CASE("a bad declaration is refused and changes nothing") {
  Office office;
  office.does(office.job().declare(hourly, office.notifying()));
  const auto refused = [&](Task<Result<void>> declaring, std::string_view why) {
    const Result<void> result = office.simulation.blockOn(std::move(declaring));
    return !result && failsWith(result, result.error().code, why);
  };
  const Firing large{std::string(maxScheduledSize, 'x'), {}};
  CHECK(refused(office.job().declare(Timing::cron("61 * * * *"), office.notifying()), "minute"));
  CHECK(
      refused(office.job().declare(Timing::cron("@daily", "Berlin"), office.notifying()), "zone"));
  CHECK(refused(office.job().declare(hourly, ScheduleAction::notify({})), "cannot declare"));
  CHECK(refused(office.job().declare(hourly, ScheduleAction::deliver(office.diary(), large)),
                "up to"));
  CHECK(refused(office.job().declare(hourly, office.notifying(), {.lateAfter = 0s}), "lateAfter"));
  CHECK(
      refused(office.job(std::string(201, 'n')).declare(hourly, office.notifying()), "200 bytes"));
  office.runTo(90min);
  CHECK(office.notes() == Hours{1});
}

struct OtherShift {
  std::string length;
  PERDURE_RECORD("diary.shift", length);
};
struct OtherWorker : Workflow<OtherShift> {
  Flow<Result<void>> run(OtherShift) { co_return {}; }
};

TEST_CASE("the check before a deploy reads what a schedule would send") {
  const TempDir directory;
  const Options options{.journal = directory / "store"};
  const auto system = must(System::start(options));
  hostOffice(*system);
  const auto action = ScheduleAction::start<Shift>(workflows<Worker>(*system, "worker"), 1min);
  must(system->blockOn(Schedules(*system)["job"].declare(Timing::every(24h * 36'000), action)));
  CHECK(must(checkStore(options, hostOffice)).passed());

  const CheckReport report = must(checkStore(options, [](System& next) {
    hostWorkflow<OtherWorker>(next, "worker");
    hostSchedules(next);
  }));
  REQUIRE(report.problems.size() == 1);
  CHECK(report.problems[0].id == "job");
  CHECK(report.problems[0].reason.find("length") != std::string::npos);
}

}  // namespace
}  // namespace perdure::test::schedules
