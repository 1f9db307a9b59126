// What becomes of the effects and the signals of those that lose in `any`.
#include "workflow/rig.hpp"

namespace perdure::test {
namespace {

Flow<Outcome> onlyActs(Script& script, std::string name) {
  co_return co_await script.act(name, 1min);
}

Flow<Outcome> reserves(Script& script, std::string name, Duration delay) {
  PERDURE_CHECK(co_await script.act(name, delay));
  script.undoWith("un" + name);
  co_return name;
}

Flow<Outcome> lateCharge(Script& script, Job job) {
  Flow<Outcome> charge = job.count == 0 ? script.act("charge", 1min) : onlyActs(script, "charge");
  const auto first = co_await script.any(std::move(charge), script.sleepFor(2s));
  co_return first.index() == 0 ? std::get<0>(first) : "gave up";
}

TEST_CASE("a step that succeeds after a sleep has ended wins, alone or in a function") {
  const int wrapped = GENERATE(0, 1);
  atEveryCommit(lateCharge, [&](Stage& stage) {
    stage.start("", wrapped);
    CHECK(stage.run.result() == "charge");
  });
  withoutCrash(lateCharge, [&](Stage& stage) {
    stage.world.errors.emplace("charge", Error(ErrorCode::Unavailable, "not done"));
    stage.start("", wrapped);
    CHECK(stage.run.result() == "gave up");
  });
}

Flow<Outcome> cached(Script&) { co_return "cached"; }

Flow<Outcome> booksUnlessCached(Script& script, Job) {
  World* world = &script.world;
  script.compensate("unbook", Covers{"book"},
                    [world](Attempt attempt) { return world->act("unbook", std::move(attempt)); });
  co_return std::get<0>(co_await script.any(cached(script), script.act("book")));
}

TEST_CASE("a covered step may lose before it has begun") {
  withoutCrash(booksUnlessCached, [](Stage& stage) {
    stage.start();
    REQUIRE(stage.stateAfter(1min) == RunState::Completed);
    CHECK(stage.run.result() == "cached");
    CHECK(stage.world.effects().empty());
  });
}

Flow<Outcome> chargeOrNote(Script& script, Job) {
  const auto first = co_await script.any(script.act("charge", 1min), script.receive<Note>());
  std::string seen = std::to_string(first.index());
  for (;;) {
    const std::optional<Note> note = co_await script.receive<Note>(1h);
    if (!note) break;
    seen += ' ' + std::to_string(note->number);
  }
  PERDURE_CHECK(co_await script.act("last"));
  co_return seen;
}

TEST_CASE("a signal whose receive loses to a late step is pending again, in its place") {
  atEveryCommit(chargeOrNote, [](Stage& stage) {
    stage.start();
    must(stage.run.signal<Note>(1));
    must(stage.run.signal<Note>(2));
    CHECK(stage.run.result() == "0 1 2");
    must(stage.run.fork("again", "last"));
    CHECK(stage.runs["again"].result() == "0 1 2");
    CHECK(must(stage.runs["again"].status()).pendingSignals == 0);
  });
}

Flow<Outcome> wantsBoth(Script& script, Job) {
  co_await script.any(script.all(script.receive<Note>(), script.receive<Other>()),
                      script.sleepFor(1h));
  const std::optional<Note> note = co_await script.receive<Note>(1h);
  co_return note ? "kept" : "lost";
}

TEST_CASE("an all that loses gives back the signals that it had") {
  atEveryCommit(wantsBoth, [](Stage& stage) {
    stage.start();
    must(stage.run.signal<Note>());
    CHECK(stage.run.result() == "kept");
  });
}

Flow<Outcome> twoCharges(Script& script, Job) {
  const auto first = co_await script.any(script.act("slow", 1min), script.act("quick", 1s));
  PERDURE_CHECK(co_await script.act("next"));
  co_return first.index() == 0 ? std::get<0>(first) : std::get<1>(first);
}

TEST_CASE("two steps that both succeed in any pause the run, until a resume accepts the loser") {
  atEveryCommit(twoCharges, [](Stage& stage) {
    stage.start();
    REQUIRE(stage.stateAfter(1h) == RunState::Paused);
    CHECK(mentions(stage.status().reason, "step 'slow' has taken effect"));
    CHECK(mentions(stage.status().reason, stage.world.attempts["slow"].at(0).key));
    CHECK_FALSE(stage.world.attempts.contains("next"));
    must(stage.run.resume());
    CHECK(stage.run.result() == "quick");
  });
  withoutCrash(twoCharges, [](Stage& stage) {
    stage.start();
    stage.trial.advance(1h);
    must(stage.run.cancel());
    CHECK(stage.stateAfter(1h) == RunState::Paused);
    must(stage.run.resume());
    CHECK(failsWith(stage.run.result(), ErrorCode::Cancelled));
  });
}

Flow<Outcome> twoReservations(Script& script, Job job) {
  script.undoWith("outer");
  co_await script.any(reserves(script, "slow", 1min), reserves(script, "quick", 1s));
  PERDURE_CHECK(co_await script.act("next"));
  if (job.count != 0) co_return fail("no");
  co_return "done";
}

TEST_CASE("the compensations of a losing function run before any returns, and only then") {
  const int fails = GENERATE(0, 1);
  atEveryCommit(twoReservations, [&](Stage& stage) {
    stage.start("", fails);
    CHECK(stage.run.result().has_value() == (fails == 0));
    CHECK(
        stage.world.effects().ends_with(fails != 0 ? "unslow next unquick outer" : "unslow next"));
  });
  withoutCrash(twoReservations, [](Stage& stage) {
    stage.start();
    must(stage.run.result());
    must(stage.run.fork("again", "next"));
    CHECK(stage.runs["again"].result() == "done");
    CHECK(stage.world.attempts["unslow"].size() == 1);
  });
}

Flow<Outcome> cancelledInGroup(Script& script, Job job) {
  if (job.count != 0) {
    co_await script.all(script.act("charge", 1min), script.receive<Note>());
    co_return "both";
  }
  const auto first = co_await script.any(script.sleepFor(1h), script.act("charge", 1min));
  if (first.index() == 1) script.undoWith("refund");
  co_return "one";
}

TEST_CASE("a cancel gives the code the outcome of a step in any, or pauses where it cannot") {
  atEveryCommit(cancelledInGroup, [](Stage& stage) {
    stage.start();
    must(stage.run.cancel());
    CHECK(failsWith(stage.run.result(), ErrorCode::Cancelled));
    CHECK(stage.world.effects() == "charge refund");
  });
  atEveryCommit(cancelledInGroup, [](Stage& stage) {
    stage.start("", 1);
    must(stage.run.cancel());
    CHECK(stage.stateAfter(1h) == RunState::Paused);
    CHECK(mentions(stage.status().reason, "step 'charge' has taken effect"));
  });
}

}  // namespace
}  // namespace perdure::test
