// Never change the types or the workflow here: see store_test.cpp.
#include "releases/additions.hpp"

#include <atomic>
#include <thread>

#include "perdure/projection/projection.hpp"
#include "perdure/schedule/schedule.hpp"
#include "perdure/workflow/workflow.hpp"
#include "support/catch.hpp"
#include "support/process.hpp"

namespace perdure::test::additions {
namespace {

constexpr auto century = std::chrono::years(100);

enum class Colour { Red, Green };
struct Paint {
  using Reply = std::int64_t;
  Colour colour = Colour::Red;
  std::vector<std::string> tags() const { return {"paint"}; }
  PERDURE_RECORD("fixture.paint", colour);
};
struct Coats {
  using Events = perdure::Events<Paint>;
  std::int64_t green = 0;
  void apply(const Paint& paint) { green += paint.colour == Colour::Green ? 1 : 0; }
  PERDURE_RECORD("fixture.coats", green);
};

struct Wall : PersistentActor<Coats, Messages<Paint>> {
  PersistenceOptions options() const override { return {.keepKeysFor = century}; }
  Task<std::int64_t> handle(Paint paint) {
    co_await persist(paint, indexAs("walls", "painted", "wet"));
    co_return state().green;
  }
};

struct Job {
  using Reply = std::string;
  bool waits = false;
  PERDURE_RECORD("fixture.job", waits);
};
struct Word {
  std::string text;
  PERDURE_RECORD("fixture.word", text);
};

/// What the steps give tells which process ran them.
std::atomic<const char*> era = "";
std::atomic<int> undone = 0;

Task<Result<std::string>> tellEra() { co_return era.load(); }
Task<Result<void>> undo() {
  ++undone;
  co_return {};
}

class Work : public Workflow<Job, Signals<Word>> {
 public:
  Flow<Result<std::string>> run(Job job) {
    PERDURE_TRY(const std::string first, co_await step("first", [](Attempt) { return tellEra(); }));
    compensate("undo", [](Attempt) { return undo(); });
    if (!job.waits) co_return first;
    const auto word = co_await receive<Word>(century);
    PERDURE_TRY(const std::string last, co_await step("last", [](Attempt) { return tellEra(); }));
    co_return first + " " + word.value_or(Word()).text + " " + last;
  }
};

struct Hosted {
  explicit Hosted(System& system)
      : wall(system.host<Wall>("wall")["north"]),
        runs(hostWorkflow<Work>(system, "work", WorkflowOptions{.retention = century})),
        schedule(hostSchedules(system)["rarely"]),
        coats(must(projection::intoState<Coats>(system, "coats", "paint"))) {}

  ActorRef<Wall> wall;
  Workflows<Work> runs;
  Schedule schedule;
  projection::View<Coats> coats;
};

std::string admin(const std::string& tokens, std::vector<std::string> words) {
  words.insert(words.begin(), {PERDURE_COMMAND, "admin", "--at", tokens});
  const Process::Outcome outcome = runProgram(std::move(words));
  REQUIRE(outcome.errors.empty());
  return outcome.output;
}

}  // namespace

Options optionsFor(const std::string& journal, const std::string& tokens) {
  return {.journal = journal,
          .logLevel = LogLevel::Error,
          .admin = {.listen = "127.0.0.1:0", .directory = tokens}};
}

void store(System& system, const std::string& tokens) {
  era = "then";
  const Hosted hosted(system);
  REQUIRE(system.blockOn(hosted.wall.withKey("once").ask<Paint>(Colour::Green)) == 1);
  REQUIRE(system.blockOn(hosted.coats.caughtUp()));
  for (const char* id : {"to finish", "to cancel"}) {
    REQUIRE(system.blockOn(hosted.runs[id].start<Job>(true)));
  }
  REQUIRE(system.blockOn(hosted.runs["done"].start<Job>(false)));
  REQUIRE(system.blockOn(hosted.runs["done"].result()) == "then");
  while (must(system.blockOn(hosted.runs.list(RunState::Waiting))).size() != 2) {
    std::this_thread::yield();
  }
  const auto action = ScheduleAction::start<Job>(hosted.runs, false);
  REQUIRE(system.blockOn(hosted.schedule.declare(Timing::cron("0 2 * * sun"), action)));
  admin(tokens, {"pause", "schedule", "rarely", "--note", "for the fixture"});
}

void check(System& system, const std::string& tokens) {
  era = "now";
  undone = 0;
  const Hosted hosted(system);
  CHECK(must(system.blockOn(system.index("walls").read())) ==
        std::vector<IndexEntry>{{"painted", "wall", "north", "wet"}});
  CHECK(system.blockOn(hosted.wall.withKey("once").ask<Paint>(Colour::Green)) == 1);
  CHECK(system.blockOn(hosted.wall.ask<Paint>(Colour::Green)) == 2);
  REQUIRE(system.blockOn(hosted.coats.caughtUp()));
  CHECK(must(system.blockOn(hosted.coats.read())).green == 2);

  CHECK(must(system.blockOn(hosted.runs.list(RunState::Waiting))).size() == 2);
  CHECK(system.blockOn(hosted.runs["done"].result()) == "then");
  REQUIRE(system.blockOn(hosted.runs["to finish"].signal<Word>("and")));
  CHECK(system.blockOn(hosted.runs["to finish"].result()) == "then and now");
  REQUIRE(system.blockOn(hosted.runs["to cancel"].cancel()));
  CHECK(codeOf(system.blockOn(hosted.runs["to cancel"].result())) == ErrorCode::Cancelled);
  CHECK(undone == 1);

  CHECK(must(system.blockOn(hosted.schedule.status())).paused);
  REQUIRE(system.blockOn(hosted.schedule.trigger()));
  const std::string run = must(system.blockOn(hosted.schedule.status())).lastRun;
  while (codeOf(system.blockOn(hosted.runs[run].status())) == ErrorCode::NotFound) {
    std::this_thread::yield();
  }
  CHECK(system.blockOn(hosted.runs[run].result()) == "now");
  CHECK(admin(tokens, {"audit"}).find("for the fixture") != std::string::npos);
}

}  // namespace perdure::test::additions
