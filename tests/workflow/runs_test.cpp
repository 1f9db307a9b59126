// Runs as a whole: bad input, limits, changes of the code, forks, lists and retention.
#include <unordered_set>

#include "workflow/rig.hpp"

namespace perdure::test {
namespace {

Flow<Outcome> original(Script& script, Job) {
  PERDURE_CHECK(co_await script.act("first"));
  script.undoWith("undo");
  const Note note = co_await script.receive<Note>();
  PERDURE_CHECK(co_await script.act("last"));
  co_return std::to_string(note.number);
}

Flow<Outcome> withInsertedStep(Script& script, Job job) {
  PERDURE_CHECK(co_await script.act("inserted"));
  co_return co_await original(script, std::move(job));
}

Flow<Outcome> withPatches(Script& script, Job job) {
  if (script.patched("early")) PERDURE_CHECK(co_await script.act("early"));
  PERDURE_TRY(const std::string text, co_await original(script, std::move(job)));
  if (script.patched("late")) PERDURE_CHECK(co_await script.act("late"));
  co_await script.sleepFor(1h);
  co_return text;
}

Task<Result<int>> giveNumber(Attempt) { co_return 1; }

Flow<Outcome> withOtherType(Script& script, Job) {
  PERDURE_CHECK(co_await script.step("first", giveNumber));
  co_return "";
}

TEST_CASE("bad input gets a clear error and writes nothing") {
  withoutCrash(
      original,
      [](Stage& stage) {
        const std::string huge(maxWorkflowValueSize, 'x');
        stage.start();
        for (int i = 0; i < 2; ++i) must(stage.run.signal<Other>());
        stage.trial.advance(1s);
        const auto written = stage.trial.node().system().metrics().committedRecords;

        CHECK(mentions(stage.runs[std::string(256, 'x')].start<Job>().error().message, "255"));
        CHECK(!stage.runs[""].start<Job>());
        CHECK(failsWith(stage.runs["s"].start<Job>(huge), ErrorCode::TooLarge, "the input"));
        CHECK(failsWith(stage.run.start<Job>("other"), ErrorCode::Invalid, "other input"));
        CHECK(failsWith(stage.run.signal<Other>(), ErrorCode::Full, "the limit is 2"));
        CHECK(failsWith(stage.runs["s"].signal<Other>(), ErrorCode::NotFound, "script/s"));
        CHECK(failsWith(stage.runs["s"].result(), ErrorCode::NotFound));
        CHECK(failsWith(stage.runs["s"].cancel(), ErrorCode::NotFound));
        CHECK(failsWith(stage.run.purge(), ErrorCode::Invalid, "has not ended"));
        const auto signal = [&](const AnyValue& value) {
          return stage.trial.once([&](System&) { return stage.run.run().signalWith(value); });
        };
        CHECK(failsWith(signal(AnyValue::of(huge)), ErrorCode::TooLarge, "the signal"));
        CHECK(failsWith(signal(AnyValue::of(Add{})), ErrorCode::Invalid, "'test.add' is not"));
        CHECK(failsWith(stage.trial.once([&](System&) {
          return stage.runs["s"].run().startWith(AnyValue::of(Note{}));
        }),
                        ErrorCode::Invalid, "cannot take this input"));
        stage.trial.advance(1s);
        CHECK(stage.trial.node().system().metrics().committedRecords == written);

        must(stage.runs[std::string(255, 'x')].start<Job>());
      },
      {.maxPendingSignals = 2});
}

struct Basket {
  std::unordered_set<int> items;
  PERDURE_RECORD("test.basket", items);
};
struct Counting : Workflow<Basket> {
  Flow<Result<void>> run(Basket) { co_return {}; }
};

TEST_CASE("inputs are equal whatever the order of their sets") {
  CrashTrial trial;
  const auto runs = trial.host([](System& system) { return hostWorkflow<Counting>(system, "c"); });
  Basket rising;
  Basket falling;
  for (int i = 0; i < 5; ++i) {
    rising.items.insert(i);
    falling.items.insert(4 - i);
  }
  REQUIRE(encode(rising) != encode(falling));
  must(runs["r"].start(rising));
  CHECK(runs["r"].start(falling));
  CHECK(runs["r"].result());
}

TEST_CASE("code that no longer matches pauses the run, which goes on once the code is mended") {
  const auto [changed, reason] = GENERATE(table<World::Code, std::string>({
      {withInsertedStep, "has step 'first', the code awaits step 'inserted'"},
      {withOtherType, "cannot read the value of step 'first'"},
  }));
  atEveryCommit(original, [changed = changed, reason = reason](Stage& stage) {
    stage.start();
    stage.trial.advance(1min);
    stage.world.code = changed;
    must(stage.run.signal<Note>(7));
    CHECK(stage.stateAfter(1min) == RunState::Paused);
    CHECK(mentions(stage.status().reason, reason));
    stage.world.code = original;
    must(stage.run.resume());
    CHECK(stage.run.result() == "7");
    CHECK(stage.world.effects() == "first last");
  });
}

TEST_CASE("patched is true only for a run that has not passed that point") {
  atEveryCommit(original, [](Stage& stage) {
    stage.start();
    stage.trial.advance(1min);
    stage.world.code = withPatches;
    must(stage.run.signal<Note>(1));
    CHECK(stage.run.result() == "1");
    CHECK(stage.world.effects() == "first last late");

    must(stage.runs["new"].start<Job>());
    must(stage.runs["new"].signal<Note>(2));
    CHECK(stage.runs["new"].result() == "2");
    CHECK(stage.world.effects() == "first last late early first last late");
  });
}

TEST_CASE("a fork keeps the copied steps and their compensations' keys, and redoes the rest") {
  atEveryCommit(original, [](Stage& stage) {
    stage.world.errors.emplace("last", Error(ErrorCode::Rejected, "no"));
    stage.start();
    must(stage.run.signal<Note>(7));
    CHECK(failsWith(stage.run.result(), ErrorCode::Rejected));
    must(stage.run.fork("again", "last"));
    CHECK(failsWith(stage.runs["again"].result(), ErrorCode::Rejected));
    CHECK(stage.world.effects() == "first undo");

    stage.world.errors.clear();
    must(stage.runs["again"].fork("third", "last"));
    CHECK(stage.runs["third"].result() == "7");
    CHECK(stage.world.effects() == "first undo last");
    const RunStatus fork = must(stage.runs["third"].status());
    CHECK(fork.forkedFrom == "again");
    CHECK(fork.steps.at(0).key == stage.status().steps.at(0).key);
    CHECK(fork.steps.at(2).key != stage.status().steps.at(2).key);

    CHECK(failsWith(stage.run.fork("third", "last"), ErrorCode::Invalid, "exists already"));
    CHECK(failsWith(stage.run.fork("other", "lost"), ErrorCode::NotFound, "no step 'lost'"));
    CHECK(failsWith(stage.run.fork("other", "undo"), ErrorCode::Invalid, "had failed"));
  });
}

Flow<Outcome> manySteps(Script& script, Job job) {
  for (int i = 0; i < job.count; ++i) {
    PERDURE_CHECK(co_await script.act("step", 1s));
  }
  co_return "done";
}

TEST_CASE("a run warns as it nears its history's limit, and pauses there until that is raised") {
  withoutCrash(manySteps,
               [](Stage& stage) {
                 stage.start("", 60);
                 stage.trial.advance(30s);
                 CHECK(stage.status().warning.empty());
                 CHECK(stage.stateAfter(15s) == RunState::Running);
                 CHECK(mentions(stage.status().warning, "the limit is 100"));
                 CHECK(stage.stateAfter(1h) == RunState::Paused);
                 CHECK(mentions(stage.status().reason, "use continueAsNew"));
                 stage.world.options.maxHistoryEntries = 1000;
                 stage.trial.node().restart();
                 must(stage.run.resume());
                 CHECK(stage.run.result() == "done");
                 CHECK(stage.world.attempts["step"].size() == 60);
               },
               {.maxHistoryEntries = 100});
}

TEST_CASE("a run shows its input, steps, values and times, also in pages") {
  withoutCrash(original, [](Stage& stage) {
    stage.start("lamp");
    stage.trial.advance(1h);
    CHECK(stage.status().reason == "receive 'test.note' is waiting");
    CHECK(stage.status().signalTypes.at(1).typeName() == "test.other");
    must(stage.run.signal<Note>(7));
    must(stage.run.result());
    const RunStatus status = stage.status();
    CHECK(must(status.input.as<Job>()).text == "lamp");
    CHECK(status.result.as<std::string>() == "7");
    CHECK(status.waits.empty());
    CHECK(status.ended.value_or(Timestamp()) - status.started > 1h);

    const auto page =
        must(stage.trial.blockOn([&](System&) { return stage.run.run().steps(1, 5); }));
    REQUIRE(page.size() == 2);
    CHECK(must(page[0].value.as<Note>()).number == 7);
    CHECK(page[0].ended.value_or(Timestamp()) - page[0].began > 59min);
    CHECK(page[1].value.as<std::string>() == "last");
    CHECK(page[1].state == StepState::Succeeded);
  });
}

TEST_CASE("runs are listed by state without being loaded, and purged whole after their retention") {
  withoutCrash(original, [](Stage& stage) {
    const auto listed = [&](RunState state, const std::string& after = {}) {
      std::string ids;
      for (const RunSummary& each : must(stage.trial.blockOn([&](System& system) {
             return workflows<Script>(system, "script").list(state, after);
           }))) {
        ids += each.id + each.reason;
      }
      return ids;
    };
    for (const char* id : {"a", "b", "c", "d"}) must(stage.runs[id].start<Job>());
    must(stage.runs["b"].signal<Note>());
    must(stage.runs["d"].cancel());
    for (const char* kind : {"earlier", "the next"}) {
      const auto others = hostWorkflow<Counting>(stage.trial.node().system(), kind);
      must(stage.trial.simulation().blockOn(others["x"].start<Basket>()));
    }
    stage.trial.advance(std::chrono::days(6));
    stage.trial.node().restart();
    CHECK(listed(RunState::Waiting) == "ac");
    CHECK(listed(RunState::Waiting, "a") == "c");
    CHECK(listed(RunState::Completed) == "b");
    CHECK(listed(RunState::Cancelled) == "dthe run was cancelled");
    CHECK(listed(RunState::Running).empty());
    CHECK(must(stage.trial.blockOn([](System& system) {
            return listRuns(system, RunState::Completed);
          })).size() == 3);
    CHECK(stage.trial.node().system().metrics().recoveries == 0);

    stage.trial.advance(std::chrono::days(2));
    CHECK(listed(RunState::Completed).empty());
    CHECK(listed(RunState::Waiting) == "ac");
    CHECK(failsWith(stage.runs["b"].status(), ErrorCode::NotFound, "purged"));
    CHECK(must(stage.trial.blockOn([](System& system) {
            return system.eventsById<OtherEvent>("script", "b").poll();
          })).empty());
  });
}

std::vector<StuckRun> stuckRuns(const Stage& stage, const std::optional<StuckRun>& after = {}) {
  return must(stage.trial.blockOn([&](System& system) { return listStuckRuns(system, after); }));
}

Flow<Outcome> slowThenThrows(Script& script, Job) {
  const StepOptions options{.retryAfter = 1h, .maxRetryAfter = 1h};
  const Duration length = script.world.errors.empty() ? 10h : 0h;
  PERDURE_CHECK(co_await script.act("slow", length, options));
  co_await script.receive<Note>();
  throw std::runtime_error("a bug");
}

TEST_CASE("a run is listed as stuck while it retries a step or is paused, and at no other time") {
  atEveryCommit(slowThenThrows, [](Stage& stage) {
    stage.world.errors.emplace("slow", Error(ErrorCode::Unavailable, "down"));
    stage.start();
    stage.trial.advance(30min);
    const StuckRun first = stuckRuns(stage).at(0);
    CHECK(first.kind + '/' + first.id + '/' + first.step == "script/r/slow");
    CHECK_FALSE(first.paused);
    CHECK(mentions(first.reason, "down"));
    CHECK(first.nextTry == stage.status().waits.at(0).due);
    CHECK(first.attempts == stage.status().waits.at(0).attempts);

    stage.world.errors.clear();
    stage.trial.advance(5h);
    const StuckRun trying = stuckRuns(stage).at(0);
    CHECK(trying.since == first.since);
    CHECK_FALSE(trying.nextTry);
    stage.trial.advance(24h);
    CHECK(stuckRuns(stage).empty());

    must(stage.run.signal<Note>());
    stage.trial.advance(1min);
    const StuckRun paused = stuckRuns(stage).at(0);
    CHECK(paused.paused);
    CHECK(paused.since > first.since);
    CHECK(mentions(paused.reason, "a bug"));
    must(stage.run.kill());
    stage.trial.advance(1min);
    CHECK(stuckRuns(stage).empty());
  });
}

TEST_CASE("stuck runs are listed oldest first, from any place, without being loaded") {
  withoutCrash(original, [](Stage& stage) {
    stage.world.errors.emplace("first", Error(ErrorCode::Unavailable, "down"));
    const std::string longKind(128, 'k');
    const auto others = hostWorkflow<Script>(stage.trial.node().system(), longKind, &stage.world);
    must(stage.runs["z"].start<Job>());
    stage.trial.advance(1s);
    must(stage.trial.simulation().blockOn(others[std::string(255, 'i')].start<Job>()));
    stage.trial.advance(3h);
    stage.trial.node().restart();
    const std::vector<StuckRun> runs = stuckRuns(stage);
    REQUIRE(runs.size() == 2);
    CHECK(runs[0].id == "z");
    CHECK((runs[0].paused && runs[0].step == "first" && runs[0].attempts == 70));
    CHECK(runs[1].kind == longKind);
    CHECK(stuckRuns(stage, runs[1]).empty());
    const auto countAfter = [&](std::string kind, std::string id) {
      StuckRun after = runs[0];
      after.kind = std::move(kind);
      after.id = std::move(id);
      return stuckRuns(stage, after).size();
    };
    CHECK(countAfter("", "") == 2);
    CHECK(countAfter("a longer kind", "zz") == 2);
    CHECK(countAfter("script", "") == 2);
    CHECK(countAfter("script", "z") == 1);
    CHECK(countAfter("t", "a") == 1);
    CHECK(stage.trial.node().system().metrics().recoveries == 0);
  });
}

struct Trim {};
class Trimmer : public PersistentActor<Sum, Messages<Trim, Add, GetSum>> {
 public:
  Task<void> handle(Trim) {
    co_await persist(event<Add>(1), schedule<Add>("later", now() + 1h, 10));
    co_await persist(purgeHistory(), event<Add>(100));
  }
  Task<void> handle(Add add) { co_await persist(add); }
  Task<int> handle(GetSum) { co_return state().total; }
};

Task<Result<void>> hostTrimmers(System& system) {
  system.host<Trimmer>("trimmer");
  co_return {};
}

TEST_CASE("purgeHistory, on which continueAsNew rests, takes the events and keeps the timers") {
  Simulation simulation(1);
  auto& node = simulation.addNode("node", hostTrimmers);
  must(simulation.blockOn(node.system().entities<Trimmer>("trimmer")["a"].ask<Trim>()));
  node.restart();
  simulation.advance(2h);
  CHECK(simulation.blockOn(node.system().entities<Trimmer>("trimmer")["a"].ask<GetSum>()) == 110);
}

struct Order {
  int number = 0;
};
struct GetRejection {
  using Reply = std::string;
};
class Clerk : public PersistentActor<Sum, Messages<Order, GetRejection>> {
 public:
  Task<void> handle(Order order) {
    const Run<Script> run = workflows<Script>(system(), "script")["r"];
    co_await persist(run.deliverStart<Job>("", order.number),
                     run.deliverSignal<Note>(order.number));
  }
  Task<std::string> handle(GetRejection) { co_return rejections_; }
  Task<Result<void>> onRejected(Unconfirmed delivery) override {
    rejections_ += delivery.lastError().value_or(Error(ErrorCode::Invalid, "")).message + ";";
    co_return {};
  }

 private:
  std::string rejections_;
};

TEST_CASE("an actor starts and signals a run in its own write, and hears of a refusal") {
  withoutCrash(original, [](Stage& stage) {
    const auto clerk = stage.trial.node().system().spawn<Clerk>("clerk");
    Simulation& simulation = stage.trial.simulation();
    must(simulation.blockOn(clerk.ask<Order>(7)));
    stage.trial.advance(1s);
    CHECK(stage.run.result() == "7");
    must(simulation.blockOn(clerk.ask<Order>(8)));
    stage.trial.advance(1s);
    const std::string rejections = must(simulation.blockOn(clerk.ask<GetRejection>()));
    CHECK(mentions(rejections, "other input"));
    CHECK(mentions(rejections, "has ended"));
  });
}

}  // namespace
}  // namespace perdure::test
