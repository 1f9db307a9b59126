// Faults that other workflow engines have had.
#include <fmt/format.h>

#include "workflow/rig.hpp"

namespace perdure::test {
namespace {

Flow<Outcome> twoSteps(Script& script, std::string name, Duration delay) {
  PERDURE_TRY(const std::string first, co_await script.act(name + "1", delay));
  PERDURE_TRY(const std::string second, co_await script.act(name + "2"));
  co_return first + second;
}

Flow<Outcome> overtaking(Script& script, Job) {
  const auto both =
      co_await script.all(twoSteps(script, "slow", 2s), twoSteps(script, "fast", 1ms));
  co_await script.sleepFor(1h);
  co_return *std::get<0>(both) + " " + *std::get<1>(both);
}

TEST_CASE("each step gets its own value when the branch that starts first finishes last") {
  atEveryCommit(overtaking, [](Stage& stage) {
    stage.start();
    CHECK(stage.run.result() == "slow1slow2 fast1fast2");
    CHECK(stage.world.keysAndNames.size() == 4);
  });
}

Flow<Outcome> signalsItself(Script& script, Job) {
  PERDURE_CHECK(co_await script.step(
      "signal", [&](const Attempt&) { return script.kind()[script.id()].signal<Note>(7); }));
  const Timestamp before = script.now();
  const std::optional<Note> note = co_await script.receive<Note>(1h);
  co_return note&& script.now() - before < 1s ? std::to_string(note->number) : "late";
}

TEST_CASE("a step can signal its own run, whose next receive then ends at once") {
  atEveryCommit(signalsItself, [](Stage& stage) {
    stage.start();
    CHECK(stage.run.result() == "7");
  });
}

/// `text` is how many signals there will be.
Flow<Outcome> oneSignalEach(Script& script, Job job) {
  const Note note = co_await script.receive<Note>();
  if (note.number != job.count) co_return fail(fmt::format("{} for {}", note.number, job.count));
  if (std::to_string(job.count + 1) == job.text) co_return "all seen";
  PERDURE_CHECK(co_await script.act("handle"));
  co_return script.continueAsNew<Job>(job.text, job.count + 1);
}

TEST_CASE("signals are seen once and in order through continueAsNew") {
  atEveryCommit(oneSignalEach, [](Stage& stage) {
    stage.start("9");
    for (int number = 0; number < 9; ++number) must(stage.run.signal<Note>(number));
    CHECK(stage.run.result() == "all seen");
    CHECK(stage.world.keysAndNames.size() == 8);
  });
}

TEST_CASE("a signal that is repeated with its key is seen once, through continueAsNew") {
  withoutCrash(oneSignalEach, [](Stage& stage) {
    const auto send = [&](int number) {
      must(stage.trial.blockOn([&](System&) {
        return stage.run.run().signalOnce<Note>(std::to_string(number), number);
      }));
    };
    stage.start("20");
    for (int number = 0; number < 20; ++number) {
      for (int earlier = 0; earlier <= number; ++earlier) send(earlier);
      stage.trial.advance(1s);
    }
    CHECK(stage.run.result() == "all seen");
  });
}

Task<Result<void>> allSucceed(std::vector<Task<Result<void>>> requests) {
  const std::vector<Result<void>> answers = co_await whenAll(std::move(requests));
  for (const Result<void>& answer : answers) PERDURE_CHECK(answer);
  co_return {};
}

TEST_CASE("a run that continues as new refuses none of 1,000 signals that come without a pause") {
  withoutCrash(oneSignalEach, [](Stage& stage) {
    stage.start("1000");
    must(stage.trial.blockOn([&](System&) {
      std::vector<Task<Result<void>>> signals;
      signals.reserve(1000);
      for (int n = 0; n < 1000; ++n) signals.push_back(stage.run.run().signal<Note>(n));
      return allSucceed(std::move(signals));
    }));
    while (stage.status().state != RunState::Completed &&
           stage.status().state != RunState::Failed) {
      stage.trial.advance(200ms);
      if (stage.world.keysAndNames.size() % 3 == 0) stage.trial.node().restart();
    }
    CHECK(stage.run.result() == "all seen");
    CHECK(stage.status().generation == 999);
    CHECK(stage.run.start<Job>("1000", 0));
  });
}

struct Cached {
  int stored = 0;
  Transient<int> cache;
  PERDURE_RECORD("test.cached", stored);
};

Task<Result<Cached>> makeCached(Attempt) {
  Cached value;
  value.stored = 1;
  value.cache.value = 2;
  co_return value;
}

Flow<Outcome> branchesOnTransient(Script& script, Job) {
  PERDURE_TRY(const Cached value, co_await script.step("make", makeCached));
  const std::string branch = value.cache.value != 0 ? "kept" : "dropped";
  PERDURE_CHECK(co_await script.act(branch));
  co_await script.sleepFor(1h);
  co_return branch;
}

TEST_CASE("the first run of the code gets a step's value as a replay does") {
  atEveryCommit(branchesOnTransient, [](Stage& stage) {
    stage.start();
    CHECK(stage.run.result() == "dropped");
    CHECK(stage.world.effects() == "dropped");
  });
}

/// With a `count`, a compensation covers the charge.
Flow<Outcome> slowCharge(Script& script, Job job) {
  if (job.count != 0) {
    script.compensate("refund", Covers{"charge"}, [world = &script.world](const Attempt& attempt) {
      return world->act("refund", attempt);
    });
  }
  const StepOptions options{
      .maxAttempts = job.text.empty() ? 0 : 5, .timeout = 5s, .retryAfter = 1h};
  PERDURE_CHECK(co_await script.act("charge", script.world.errors.empty() ? 1ms : 1min, options));
  if (job.count == 0) script.undoWith("refund");
  co_await script.sleepFor(24h);
  co_return "kept";
}

TEST_CASE("cancelling a charge that has timed out pauses the run, which can then refund it") {
  const std::string limited = GENERATE("", "with maxAttempts");
  atEveryCommit(slowCharge, [&](Stage& stage) {
    stage.world.errors.emplace("unused", Error(ErrorCode::Invalid, "only makes the charge slow"));
    stage.start(limited);
    stage.trial.advance(1min);
    must(stage.run.cancel());
    REQUIRE(stage.stateAfter(24h) == RunState::Paused);
    CHECK(mentions(stage.status().reason, "step 'charge' is cancelled, but an attempt may have"));
    CHECK(stage.world.effects() == "charge");

    stage.world.errors.clear();
    must(stage.run.resume());
    CHECK(failsWith(stage.run.result(), ErrorCode::Cancelled));
    CHECK(stage.world.effects() == "charge refund");
  });
}

TEST_CASE("cancelling a charge that has timed out refunds it, if a compensation covers it") {
  atEveryCommit(slowCharge, [](Stage& stage) {
    stage.world.errors.emplace("unused", Error(ErrorCode::Invalid, "only makes the charge slow"));
    stage.start("", 1);
    stage.trial.advance(1min);
    must(stage.run.cancel());
    CHECK(failsWith(stage.run.result(), ErrorCode::Cancelled));
    REQUIRE(stage.world.effects() == "charge refund");
    CHECK(stage.world.attempts["refund"][0].coveredKey == stage.world.attempts["charge"][0].key);
  });
}

Flow<Outcome> impatient(Script& script, Job job) {
  script.undoWith("release");
  script.compensate("refund", Covers{"charge"}, [world = &script.world](const Attempt& attempt) {
    return world->act("refund", attempt);
  });
  const StepOptions options{.timeout = 5s, .retryAfter = 1h};
  co_await script.any(script.act("charge", job.count * 1s, options), script.sleepFor(2s));
  co_return "gave up";
}

TEST_CASE("a covered step that loses in any is undone, also if the run then completes") {
  // It succeeds too late, or times out.
  const int seconds = GENERATE(4, 60);
  atEveryCommit(impatient, [&](Stage& stage) {
    stage.start("", seconds);
    CHECK(stage.run.result() == "gave up");
    CHECK(stage.world.effects() == "charge refund");
  });
}

Flow<Outcome> charge(Script& script) { co_return co_await script.act("charge"); }

// With no local, and an await in a condition, it also has a frame that g++ 12 lays out wrongly.
Flow<Outcome> monthly(Script& script, Job job) {
  co_await script.all(charge(script), charge(script));
  if (co_await script.receive<Other>(std::chrono::days(30))) co_return "closed";
  co_return script.continueAsNew(job);
}

TEST_CASE("each charge has its own key, across branches and across continueAsNew") {
  atEveryCommit(monthly, [](Stage& stage) {
    stage.start();
    stage.trial.advance(std::chrono::days(75));
    must(stage.run.signal<Other>());
    CHECK(stage.run.result() == "closed");
    CHECK(stage.world.keysAndNames.size() == 6);
  });
}

Flow<Outcome> stubborn(Script& script, Job job) {
  PERDURE_CHECK(co_await script.act("reserve"));
  script.undoWith("release");
  if (job.text == "throws") throw std::runtime_error("a bug");
  PERDURE_CHECK(co_await script.act("ship", 10s, {.retryAfter = 1h, .maxRetryAfter = 1h}));
  co_return script.continueAsNew(job);
}

TEST_CASE("a cancel in a back-off compensates, with no further attempt") {
  atEveryCommit(stubborn, [](Stage& stage) {
    stage.world.errors.emplace("ship", Error(ErrorCode::Unavailable, "not done"));
    stage.start();
    stage.trial.advance(1min);
    const RunStep ship = stage.status().waits.at(0);
    const std::size_t attempts = stage.world.attempts["ship"].size();
    must(stage.run.cancel());
    // Only the crash can have left an attempt's outcome unknown.
    CHECK((!ship.inDoubt || stage.trial.crashed()));
    CHECK(stage.stateAfter(24h) == (ship.inDoubt ? RunState::Paused : RunState::Cancelled));
    CHECK(stage.world.effects() == (ship.inDoubt ? "reserve" : "reserve release"));
    CHECK(stage.world.attempts["ship"].size() == attempts);
  });
}

TEST_CASE("a cancel of a run that an exception has paused compensates") {
  atEveryCommit(stubborn, [](Stage& stage) {
    stage.start("throws");
    REQUIRE(stage.stateAfter(1min) == RunState::Paused);
    CHECK(mentions(stage.status().reason, "a bug"));
    must(stage.run.cancel());
    CHECK(failsWith(stage.run.result(), ErrorCode::Cancelled));
    CHECK(stage.world.effects() == "reserve release");
  });
}

TEST_CASE("a cancel of a run that has used up its retries compensates, with no further attempt") {
  withoutCrash(stubborn, [](Stage& stage) {
    stage.world.errors.emplace("ship", Error(ErrorCode::Unavailable, "not done"));
    stage.start();
    REQUIRE(stage.stateAfter(100h) == RunState::Paused);
    stage.trial.node().restart();
    must(stage.run.cancel());
    stage.trial.node().restart();
    CHECK(failsWith(stage.run.result(), ErrorCode::Cancelled));
    CHECK(stage.world.effects() == "reserve release");
    CHECK(stage.world.attempts["ship"].size() == 70);
  });
}

TEST_CASE("a cancel just before continueAsNew compensates, and begins no new run") {
  atEveryCommit(stubborn, [](Stage& stage) {
    stage.start();
    stage.trial.advance(5s);
    must(stage.run.cancel());
    CHECK(failsWith(stage.run.result(), ErrorCode::Cancelled));
    CHECK(stage.world.effects() == "reserve ship release");
    CHECK(stage.status().generation == 0);
  });
}

Flow<Outcome> oneStep(Script& script, Job) { co_return co_await script.act("only", 1s); }

TEST_CASE("starting one id 50 times at once makes one run, and other input is a conflict") {
  atEveryCommit(oneStep, [](Stage& stage) {
    must(stage.trial.blockOn([&](System&) {
      std::vector<Task<Result<void>>> starts;
      starts.reserve(50);
      for (int n = 0; n < 50; ++n) starts.push_back(stage.run.run().start<Job>("lamp"));
      return allSucceed(std::move(starts));
    }));
    CHECK(failsWith(stage.run.start<Job>("desk"), ErrorCode::Invalid, "with other input"));
    CHECK(stage.run.result() == "only");
    CHECK(stage.world.effects() == "only");
    CHECK(stage.run.start<Job>("lamp"));
  });
}

Flow<Outcome> leavesWorkBehind(Script& script, Job job) {
  if (job.text == "child") {
    co_await script.sleepFor(job.count * 1h);
    co_return "slept " + std::to_string(job.count);
  }
  const Workflows<Script> kind = script.kind();
  PERDURE_CHECK(co_await script.detachedChild<Job>("detached", kind, "child", job.count));
  const auto all = co_await script.all(script.child<Job>("awaited", kind, "child", job.count),
                                       script.receive<Note>(job.count * 1h));
  co_return *std::get<0>(all) + (std::get<1>(all) ? " and a note" : "");
}

TEST_CASE("nothing of a purged run reaches the next run of its id") {
  atEveryCommit(leavesWorkBehind, [](Stage& stage) {
    stage.start("old", 1);
    stage.trial.advance(1min);
    const std::string detached = stage.status().steps.at(0).target.substr(sizeof "script");
    must(stage.run.signal<Other>());
    must(stage.run.kill());
    stage.trial.advance(1min);
    must(stage.run.purge());
    CHECK(failsWith(stage.run.status(), ErrorCode::NotFound));

    stage.start("new", 5);
    CHECK(stage.stateAfter(4h) == RunState::Waiting);
    CHECK(stage.status().waits.size() == 2);
    CHECK(stage.status().pendingSignals == 0);
    CHECK(stage.run.result() == "slept 5");
    CHECK(stage.runs[detached].result() == "slept 1");
  });
}

Task<Outcome> huge(bool fails, int* calls) {
  ++*calls;
  if (fails) co_return fail(ErrorCode::Unavailable, std::string(std::size_t{17} << 20U, 'e'));
  co_return std::string((std::size_t{16} << 20U) + 1, 'v');
}

Flow<Outcome> returnsTooMuch(Script& script, Job job) {
  co_return co_await script.step(
      "export", [&](const Attempt&) { return huge(job.count != 0, &script.world.mostRunning); });
}

TEST_CASE("a value or an error that is too large is a final error that names the step") {
  const int fails = GENERATE(0, 1);
  atEveryCommit(returnsTooMuch, [&](Stage& stage) {
    stage.start("", fails);
    CHECK(failsWith(stage.run.result(), ErrorCode::TooLarge, "step 'export'"));
    CHECK(stage.world.mostRunning <= (stage.trial.crashed() ? 2 : 1));
  });
}

Flow<Outcome> aThenB(Script& script, Job) {
  PERDURE_CHECK(co_await script.act("a"));
  co_return co_await script.act("b");
}
Flow<Outcome> bThenA(Script& script, Job) {
  PERDURE_CHECK(co_await script.act("b"));
  co_return co_await script.act("a");
}
Flow<Outcome> aThenBThenC(Script& script, Job job) {
  PERDURE_CHECK(co_await aThenB(script, std::move(job)));
  co_return co_await script.act("c");
}

Flow<Outcome> receivesForAnHour(Script& script, Job) {
  const auto signal = co_await script.receive<Other>(1h);
  co_return signal ? "got it" : "gave up";
}
Flow<Outcome> receivesForEver(Script& script, Job) {
  co_await script.receive<Other>();
  co_return "got it";
}

TEST_CASE("a check reports a receive that has lost its limit while a run waits in it") {
  withoutCrash(receivesForAnHour, [](Stage& stage) {
    stage.start();
    stage.trial.advance(1min);
    stage.world.code = receivesForEver;
    CHECK(failsWith(stage.trial.blockOn([&](System&) { return stage.run.run().check(); }),
                    ErrorCode::Invalid, "began with a limit"));
  });
}

TEST_CASE("a check of a finished history reports steps that are swapped or added") {
  atEveryCommit(aThenB, [](Stage& stage) {
    const auto check = [&] {
      return stage.trial.blockOn([&](System&) { return stage.run.run().check(); });
    };
    stage.start();
    must(stage.run.result());
    CHECK(check());
    stage.world.code = bThenA;
    CHECK(failsWith(check(), ErrorCode::Invalid, "has step 'a', the code awaits step 'b'"));
    stage.world.code = aThenBThenC;
    CHECK(failsWith(check(), ErrorCode::Invalid, "goes on to step 'c'"));
    CHECK(stage.world.effects() == "a b");
  });
}

}  // namespace
}  // namespace perdure::test
