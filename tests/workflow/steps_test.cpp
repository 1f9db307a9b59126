// Steps and calls: retries, keys, limits and compensation.
#include <algorithm>

#include "workflow/rig.hpp"

namespace perdure::test {
namespace {

Flow<Outcome> sale(Script& script, Job job) {
  PERDURE_CHECK(co_await script.call<Add>("reserve", script.adder("stock"), 3));
  script.compensate<Add>("release", script.adder("stock"), -3);
  PERDURE_TRY(const std::string payment, co_await script.act("charge"));
  script.undoWith("refund");
  const auto approval = co_await script.receive<Note>(std::chrono::days(30));
  if (!approval || job.text == "fails") co_return fail("not approved");
  co_return payment;
}

TEST_CASE("a run completes with each effect made once") {
  atEveryCommit(sale, [](Stage& stage) {
    stage.start();
    CHECK(stage.stateAfter(std::chrono::days(29)) == RunState::Waiting);
    must(stage.run.signal<Note>());
    CHECK(stage.run.result() == "charge");
    CHECK(stage.world.effects() == "charge");
    CHECK(stage.sumOf("stock") == 3);
  });
}

TEST_CASE("a run that fails compensates, newest first") {
  atEveryCommit(sale, [](Stage& stage) {
    stage.start();
    CHECK(failsWith(stage.run.result(), ErrorCode::Rejected, "not approved"));
    CHECK(stage.world.effects() == "charge refund");
    CHECK(stage.sumOf("stock") == 0);
    const RunStatus status = stage.status();
    CHECK(status.state == RunState::Failed);
    REQUIRE(status.steps.size() == 5);
    CHECK(status.steps[3].name == "refund");
    CHECK(status.steps[4].name == "release");
  });
}

Flow<Outcome> overdraws(Script& script, Job) {
  const auto calls = co_await script.all(script.call<Add>("one", script.adder("a"), 1),
                                         script.call<Add>("too much", script.adder("a"), -5),
                                         script.call<Add>("two", script.adder("a"), 2),
                                         script.call<Add>("elsewhere", script.adder("b"), 4),
                                         script.call<Add>("nowhere", ActorRef<Adder>(), 4));
  const auto show = [](const auto&... each) {
    return ((each ? std::string("ok ") : std::string(toString(each.error().code)) + " ") + ...);
  };
  co_return std::apply(show, calls) + std::get<1>(calls).error().message;
}

TEST_CASE("each call takes effect once, and hears its own rejection") {
  atEveryCommit(overdraws, [](Stage& stage) {
    stage.start();
    CHECK(stage.run.result() == "ok " + std::string(toString(ErrorCode::Rejected)) + " ok ok " +
                                    std::string(toString(ErrorCode::Invalid)) + " overdrawn");
    CHECK(stage.sumOf("a") == 3);
    CHECK(stage.sumOf("b") == 4);
  });
}

Flow<Outcome> callsTheAbsent(Script& script, Job) {
  PERDURE_CHECK(
      co_await script.call<Add>("late", script.world.system->entities<Adder>("late")["a"], 1));
  script.undoWith("undo");
  co_await script.sleepFor(1h);
  co_return "done";
}

TEST_CASE("a cancel waits for a stored call, whose compensation then runs") {
  withoutCrash(callsTheAbsent, [](Stage& stage) {
    stage.start();
    must(stage.run.cancel());
    CHECK(stage.stateAfter(10min) == RunState::Running);
    CHECK(mentions(stage.status().reason, "call 'late' is running"));
    CHECK(!stage.status().waits.at(0).failures.empty());
    stage.trial.node().system().host<Adder>("late");
    CHECK(failsWith(stage.run.result(), ErrorCode::Cancelled));
    CHECK(stage.world.effects() == "undo");
  });
}

/// `count` is its `maxAttempts`.
Flow<Outcome> flaky(Script& script, Job job) {
  const Duration delay = job.text == "slow" ? 1h : 0h;
  co_return co_await script.act("flaky", delay, {.maxAttempts = job.count, .timeout = 2h});
}

TEST_CASE("a step is retried with one key and growing pauses, and after 70 attempts it pauses") {
  withoutCrash(flaky, [](Stage& stage) {
    stage.world.errors.emplace("flaky", Error(ErrorCode::Unavailable, "away"));
    stage.start();
    const std::vector<Attempt>& attempts = stage.world.attempts["flaky"];
    // 0.5 s, 1 s and 2 s, each with up to a quarter more.
    stage.trial.advance(3400ms);
    CHECK(attempts.size() == 3);
    stage.trial.node().restart();
    stage.trial.advance(1100ms);
    CHECK(attempts.size() == 4);
    const RunStep waiting = stage.status().waits.at(0);
    CHECK(waiting.attempts == 4);
    CHECK(waiting.failures.back().message == "away");
    CHECK(waiting.due.has_value());

    must(stage.run.retryNow());
    stage.trial.advance(10ms);
    CHECK(attempts.size() == 5);
    CHECK(stage.stateAfter(1h) == RunState::Waiting);
    CHECK(stage.stateAfter(30min) == RunState::Paused);
    CHECK(mentions(stage.status().reason, "step 'flaky' has failed 70 times"));

    stage.world.errors.clear();
    must(stage.run.resume());
    CHECK(stage.run.result() == "flaky");
    REQUIRE(attempts.size() == 71);
    for (std::size_t i = 0; i < attempts.size(); ++i) {
      CHECK(attempts[i].key == waiting.key);
      CHECK(attempts[i].number == static_cast<int>(i) + 1);
    }
  });
}

TEST_CASE("with maxAttempts the code gets the error, or hears that the outcome is unknown") {
  const auto [given, got, attempts] = GENERATE(table<ErrorCode, ErrorCode, std::size_t>({
      {ErrorCode::Rejected, ErrorCode::Rejected, 1},
      {ErrorCode::Unavailable, ErrorCode::Unavailable, 3},
      {ErrorCode::TimedOut, ErrorCode::OutcomeUnknown, 3},
  }));
  CrashTrial trial;
  Stage stage(trial, flaky);
  stage.world.errors.emplace("flaky", Error(given, "why"));
  stage.start("", 3);
  CHECK(failsWith(stage.run.result(), got, "why"));
  CHECK(stage.world.attempts["flaky"].size() == attempts);
}

TEST_CASE("a step with one attempt is not repeated after a crash") {
  withoutCrash(flaky, [](Stage& stage) {
    stage.start("slow", 1);
    stage.trial.advance(1min);
    stage.trial.node().restart();
    CHECK(failsWith(stage.run.result(), ErrorCode::OutcomeUnknown, "step 'flaky'"));
    CHECK(stage.world.attempts["flaky"].size() == 1);
  });
}

TEST_CASE("a step goes on by itself after a restart, until five have interrupted it") {
  const bool orderly = GENERATE(false, true);
  withoutCrash(flaky, [&](Stage& stage) {
    stage.start("slow");
    for (std::size_t life = 1; life <= 5; ++life) {
      stage.trial.advance(1s);
      CHECK(stage.world.attempts["flaky"].size() == life);
      if (orderly) must(stage.trial.node().shutdown());
      stage.trial.node().restart();
    }
    CHECK(stage.stateAfter(1s) == RunState::Paused);
    CHECK(mentions(stage.status().reason, "5 times during step 'flaky'"));
    must(stage.run.resume());
    CHECK(stage.run.result() == "flaky");
  });
}

TEST_CASE("a compensation that fails pauses the run, and holds back the earlier ones") {
  atEveryCommit(sale, [](Stage& stage) {
    stage.world.errors.emplace("refund", Error(ErrorCode::Rejected, "account frozen"));
    stage.start("fails");
    must(stage.run.signal<Note>());
    REQUIRE(stage.stateAfter(1h) == RunState::Paused);
    CHECK(mentions(stage.status().reason, "compensation 'refund' has failed"));
    must(stage.run.cancel());
    CHECK(stage.stateAfter(1h) == RunState::Paused);
    CHECK(stage.sumOf("stock") == 3);

    stage.world.errors.clear();
    must(stage.run.resume());
    CHECK(failsWith(stage.run.result(), ErrorCode::Rejected, "not approved"));
    CHECK(stage.world.effects() == "charge refund");
    CHECK(stage.sumOf("stock") == 0);
  });
}

TEST_CASE("a kill runs no compensation") {
  atEveryCommit(sale, [](Stage& stage) {
    stage.start();
    stage.trial.advance(1min);
    must(stage.run.kill());
    CHECK(failsWith(stage.run.result(), ErrorCode::Cancelled, "killed"));
    stage.trial.advance(1min);
    CHECK(stage.world.effects() == "charge");
    CHECK(stage.sumOf("stock") == 3);
  });
}

Flow<Outcome> refersToALocal(Script& script, Job job) {
  script.compensate("undo", [&job, world = &script.world, copy = job.text](const Attempt& attempt) {
    return world->act(job.text + copy, attempt);
  });
  co_return fail("to be undone");
}

TEST_CASE("a compensation that refers to a local pauses the run, and is never called") {
  withoutCrash(refersToALocal, [](Stage& stage) {
    stage.start("text");
    CHECK(stage.stateAfter(1s) == RunState::Paused);
    CHECK(mentions(stage.status().reason, "compensation 'undo' refers to a local"));
    CHECK(stage.world.attempts.empty());
  });
}

TEST_CASE("a key is the same after a restore and the client's retry, but not for other input") {
  withoutCrash(flaky, [](Stage& stage) {
    const Simulation::Backup before = stage.trial.node().backup();
    for (const char* text : {"one", "one", "another"}) {
      stage.trial.node().restartFrom(before);
      stage.start(text);
      must(stage.run.result());
    }
    const std::vector<Attempt>& attempts = stage.world.attempts["flaky"];
    REQUIRE(attempts.size() == 3);
    CHECK(attempts[0].key == attempts[1].key);
    CHECK(attempts[0].key != attempts[2].key);
    // Other systems remember keys, so every release has to make this one.
    CHECK(attempts[0].key == "242e5a85bd4748960d19fc1734b01ff8");
  });
}

/// `text` names the resource.
Flow<Outcome> fansOut(Script& script, Job job) {
  std::vector<Flow<Outcome>> steps;
  steps.reserve(static_cast<std::size_t>(job.count));
  for (int i = 0; i < job.count; ++i)
    steps.push_back(script.act("part", 1s, {.resource = job.text}));
  const std::vector<Outcome> parts = co_await script.all(steps);
  co_return std::to_string(std::ranges::count_if(parts, &Outcome::has_value));
}

TEST_CASE("no more steps run at once than their kind and their resource allow") {
  const auto [resource, limit] = GENERATE(table<std::string, int>({{"", 3}, {"gateway", 2}}));
  atEveryCommit(fansOut,
                [&, resource = resource, limit = limit](Stage& stage) {
                  stage.start(resource, 3);
                  must(stage.runs["s"].start<Job>(resource, 2));
                  CHECK(stage.run.result() == "3");
                  CHECK(stage.runs["s"].result() == "2");
                  CHECK(stage.world.keysAndNames.size() == 5);
                  CHECK(stage.world.mostRunning == limit);
                },
                {.maxRunningSteps = 3, .resources = {StepResource("gateway", 2)}});
}

TEST_CASE("a step that waits for room is cancelled without an attempt, also after a crash") {
  withoutCrash(fansOut,
               [](Stage& stage) {
                 stage.start("", 5);
                 stage.trial.advance(500ms);
                 must(stage.run.cancel());
                 stage.trial.node().restart();
                 CHECK(failsWith(stage.run.result(), ErrorCode::Cancelled));
                 CHECK(stage.world.keysAndNames.size() == 2);
               },
               {.maxRunningSteps = 2});
}

TEST_CASE("a step that names an unknown resource pauses the run") {
  withoutCrash(fansOut, [](Stage& stage) {
    stage.start("gatewya", 1);
    CHECK(stage.stateAfter(1s) == RunState::Paused);
    CHECK(mentions(stage.status().reason, "names the resource 'gatewya'"));
  });
}

TEST_CASE("a run goes on once a full disk has room, with each effect made once") {
  withoutCrash(fansOut, [](Stage& stage) {
    stage.start("", 2);
    stage.trial.node().setDiskFull(true);
    stage.trial.advance(5min);
    CHECK(stage.world.attempts["part"].size() == 2);
    CHECK(stage.trial.node().system().metrics().restarts < 100);
    stage.trial.node().setDiskFull(false);
    CHECK(stage.run.result() == "2");
    CHECK(stage.world.keysAndNames.size() == 2);
  });
}

}  // namespace
}  // namespace perdure::test
