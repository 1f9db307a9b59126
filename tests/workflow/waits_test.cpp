// Sleeps, signals, branches and children, and what a run costs while it waits.
#include <fmt/format.h>

#include "workflow/rig.hpp"

namespace perdure::test {
namespace {

Flow<Outcome> sleepsAMonth(Script& script, Job) {
  const Timestamp began = script.now();
  const std::uint64_t drawn = script.random();
  const std::string name = fmt::format("{} {}", began.time_since_epoch().count(), drawn);
  PERDURE_CHECK(co_await script.act(name));
  try {
    co_await script.sleepUntil(began + std::chrono::days(30));
  } catch (...) {
    script.world.mostRunning = 100;
    throw;
  }
  if (script.random() == drawn) co_return fail("the same number twice");
  co_return std::to_string((script.now() - began) / 1h);
}

TEST_CASE("a sleeping run is not in memory, runs no catch block, and replays the same values") {
  atEveryCommit(sleepsAMonth, [](Stage& stage) {
    stage.start();
    stage.trial.advance(1s);
    CHECK(stage.trial.node().system().metrics().loadedActors == 0);
    stage.trial.node().restart();
    stage.trial.advance(std::chrono::days(29));
    CHECK(stage.trial.node().system().metrics().recoveries == 0);
    CHECK(stage.run.result() == "720");
    CHECK(stage.world.keysAndNames.size() == 1);
    CHECK(stage.world.mostRunning == 1);
  });
}

TEST_CASE("a run is unloaded once those who awaited its result have left") {
  withoutCrash(sleepsAMonth, [](Stage& stage) {
    stage.start();
    CHECK(failsWith(
        stage.trial.blockOn([&](System&) { return timeout(1min, stage.run.run().result()); }),
        ErrorCode::TimedOut));
    stage.trial.advance(5min);
    CHECK(stage.trial.node().system().metrics().loadedActors == 0);
  });
}

/// It counts its replays in `mostRunning`.
Flow<Outcome> alternates(Script& script, Job job) {
  ++script.world.mostRunning;
  for (int i = 0; i < job.count; ++i) {
    PERDURE_CHECK(co_await script.call<Add>("add", script.adder("a"), 1));
    co_await script.sleepFor(1h);
  }
  co_return "done";
}

TEST_CASE("a run that waits between its steps is replayed only while its history is short") {
  withoutCrash(alternates, [](Stage& stage) {
    stage.start("", 200);
    CHECK(stage.stateAfter(201h) == RunState::Completed);
    CHECK(stage.world.mostRunning < 20);
    CHECK(stage.sumOf("a") == 200);
  });
}

TEST_CASE("long histories stay in memory only within their budget") {
  withoutCrash(alternates,
               [](Stage& stage) {
                 stage.start("", 40);
                 stage.trial.advance(30h + 30min);
                 CHECK(stage.trial.node().system().metrics().loadedActors == 0);
                 CHECK(stage.run.result() == "done");
               },
               {.residentBytes = 1000});
}

Flow<Outcome> takesEither(Script& script, Job job) {
  co_await script.sleepFor(1h);
  std::string seen;
  for (int i = 0; i < job.count; ++i) {
    const auto signal = co_await script.any(script.receive<Other>(), script.receive<Note>());
    seen += signal.index() == 0 ? "o" : std::to_string(std::get<Note>(signal).number);
  }
  co_return seen;
}

TEST_CASE("signals wait in order, and the loser of any takes none") {
  atEveryCommit(takesEither, [](Stage& stage) {
    stage.start("", 4);
    must(stage.run.signal<Note>(1));
    must(stage.run.signal<Other>());
    must(stage.run.signal<Note>(2));
    stage.trial.advance(2h);
    must(stage.run.signal<Other>());
    CHECK(stage.run.result() == "1o2o");
    CHECK(failsWith(stage.run.signal<Other>(), ErrorCode::Invalid, "has ended, as completed"));
  });
}

Flow<Outcome> booked(Script& script, std::string name, Duration delay) {
  PERDURE_CHECK(co_await script.act(name, delay));
  script.undoWith("undo-" + name);
  co_await script.sleepFor(delay);
  co_return name;
}

Flow<Outcome> races(Script& script, Job) {
  const auto first = co_await script.any(booked(script, "slow", 1min), booked(script, "quick", 1s),
                                         script.sleepFor(1h));
  co_await script.sleepFor(1h);
  co_return fail(*std::get<1>(first));
}

TEST_CASE("a loser of any finishes its running step, and registers its compensation") {
  atEveryCommit(races, [](Stage& stage) {
    stage.start();
    CHECK(failsWith(stage.run.result(), ErrorCode::Rejected, "quick"));
    CHECK(stage.world.effects().ends_with("undo-slow undo-quick"));
  });
}

Flow<Outcome> miscovered(Script& script, Job job) {
  script.compensate(
      "refund", Covers{job.count == 0 ? "chrage" : "charge"},
      [world = &script.world](const Attempt& attempt) { return world->act("refund", attempt); });
  if (job.count == 0) co_return co_await script.act("charge");
  const auto both = co_await script.all(booked(script, "charge", 1s), script.sleepFor(1s));
  co_return std::get<0>(both);
}

TEST_CASE("a cover that misses its step, by its name or its branch, pauses the run first") {
  const int mistake = GENERATE(0, 1);
  atEveryCommit(miscovered, [&](Stage& stage) {
    stage.start("", mistake);
    stage.trial.advance(1min);
    const RunStatus status = must(stage.run.status());
    CHECK(status.state == RunState::Paused);
    CHECK_THAT(status.reason, Catch::Matchers::StartsWith("compensation 'refund' covers the step"));
    CHECK(stage.world.effects().empty());
  });
}

Flow<Outcome> waitsForAges(Script& script, Job) {
  co_await script.any(script.sleepFor(std::chrono::years(300)),
                      script.receive<Other>(std::chrono::hours::max()),
                      script.sleepUntil(std::chrono::sys_seconds::max()));
  co_return "woke";
}

TEST_CASE("a wait that is too long for its unit does not end at once") {
  atEveryCommit(waitsForAges, [](Stage& stage) {
    stage.start();
    stage.trial.advance(1h);
    CHECK(must(stage.run.status()).state == RunState::Waiting);
  });
}

Flow<Outcome> stepBesideSleep(Script& script, Job) {
  const auto both = co_await script.all(script.act("book"), script.sleepFor(24h));
  if (std::get<0>(both)) script.undoWith("unbook");
  co_return "booked";
}

TEST_CASE("a cancel hides from the code no outcome of a step that is part of all") {
  atEveryCommit(stepBesideSleep, [](Stage& stage) {
    stage.start();
    stage.trial.advance(1h);
    must(stage.run.cancel());
    CHECK(failsWith(stage.run.result(), ErrorCode::Cancelled));
    CHECK(stage.world.effects() == "book unbook");
  });
}

Flow<Outcome> neverGivesUp(Script& script, Job) {
  for (;;) {
    try {
      co_await script.sleepFor(1h);
    } catch (const Cancelled&) {
      ++script.world.mostRunning;
    }
  }
}

TEST_CASE("code that swallows Cancelled for ever pauses its run, and frees its thread") {
  withoutCrash(neverGivesUp, [](Stage& stage) {
    stage.start();
    must(stage.run.cancel());
    CHECK(stage.status().state == RunState::Paused);
    CHECK(mentions(stage.status().reason, "keeps catching Cancelled"));
  });
}

Flow<Outcome> family(Script& script, Job job) {
  script.undoWith("undo" + std::to_string(job.count));
  if (job.count == 0) {
    co_await script.sleepFor(1h);
    if (job.text == "fails") co_return fail("the youngest says no");
    co_return "0";
  }
  const Workflows<Script> kind = script.kind();
  PERDURE_TRY(const std::string below,
              co_await script.child<Job>("child", kind, job.text, job.count - 1));
  co_return std::to_string(job.count) + below;
}

TEST_CASE("a parent gets its child's value or error") {
  atEveryCommit(family, [](Stage& stage) {
    stage.start("", 1);
    CHECK(stage.run.result() == "10");
    CHECK(stage.world.effects().empty());
  });
  withoutCrash(family, [](Stage& stage) {
    stage.start("fails", 2);
    CHECK(failsWith(stage.run.result(), ErrorCode::Rejected, "the youngest says no"));
    CHECK(stage.world.effects() == "undo0 undo1 undo2");
  });
}

TEST_CASE("a cancel reaches children first") {
  atEveryCommit(family, [](Stage& stage) {
    stage.start("", 1);
    stage.trial.advance(1min);
    must(stage.run.cancel());
    CHECK(failsWith(stage.run.result(), ErrorCode::Cancelled));
    CHECK(stage.world.effects() == "undo0 undo1");
  });
}

TEST_CASE("a child whose id is taken by other input is an error to its parent") {
  withoutCrash(family, [](Stage& stage) {
    const Simulation::Backup before = stage.trial.node().backup();
    stage.start("", 1);
    const RunStep child = stage.status().steps.at(0);
    CHECK(child.target == "script/child-" + child.key);
    stage.trial.node().restartFrom(before);
    must(stage.runs["child-" + child.key].start<Job>("other"));
    stage.start("", 1);
    CHECK(failsWith(stage.run.result(), ErrorCode::Rejected, "with other input"));
  });
}

}  // namespace
}  // namespace perdure::test
