// Changes of the code that leave its waits as they were. Each is chosen by an entry of `errors`.
#include "workflow/rig.hpp"

namespace perdure::test {
namespace {

Flow<Outcome> bookFor(Script& script, std::string) { co_return co_await script.act("book"); }
Flow<Outcome> bookAs(Script& script, std::optional<std::string>, int) {
  co_return co_await script.act("book");
}
Flow<Outcome> payEarly(Script& script) { co_return co_await script.act("pay"); }
Flow<Outcome> payLate(Script& script) { co_return co_await script.act("pay"); }

/// No wait follows its compensation.
Flow<Outcome> charges(Script& script) {
  const auto& changes = script.world.errors;
  PERDURE_CHECK(co_await script.act("charge"));
  if (changes.contains("patched") ? !script.patched("no refund") : !changes.contains("removed")) {
    script.undoWith("refund");
  }
  co_return "";
}

Flow<Outcome> changeable(Script& script, Job) {
  const auto has = [&](const char* change) { return script.world.errors.contains(change); };
  if (has("added")) script.undoWith("apologize");
  if (has("drawn")) script.random();
  script.random();
  std::vector<Flow<Outcome>> branches;
  branches.push_back(bookFor(script, has("setting") ? "train" : "flight"));
  branches.push_back(bookFor(script, "hotel"));
  branches.push_back(payEarly(script));
  branches.push_back(payLate(script));
  branches.push_back(charges(script));
  if (has("arguments")) std::swap(branches[0], branches[1]);
  if (has("reworked")) {
    branches[0] = bookAs(script, "hotel", 2);
    branches[1] = bookAs(script, "flight", 2);
  }
  if (has("functions")) std::swap(branches[2], branches[3]);
  co_await script.all(script.all(branches), script.receive<Note>());
  co_return fail("no");
}

void change(Stage& stage, const std::string& name) {
  stage.start();
  stage.trial.advance(1min);
  stage.world.errors.emplace(name, Error(ErrorCode::Invalid, "only changes the code"));
}

Result<void> checkOf(const Stage& stage) {
  return stage.trial.blockOn([&](System&) { return stage.run.run().check(); });
}

TEST_CASE("a changed compensation, draw or order of branches fails the check and pauses the run") {
  const auto [name, reason] = GENERATE(table<std::string, std::string>({
      {"removed", "registered compensation 'refund', and the code registers no compensation"},
      {"added", "after its start the run registered no compensation"},
      {"drawn", "called random() 1 times, and the code calls it 2 times"},
      {"arguments", "branch 1 had another place"},
      {"reworked", "branch 1 had another place"},
      {"functions", "branch 3 had another place"},
  }));
  const auto trying = name == "removed" ? atEveryCommit : withoutCrash;
  trying(changeable,
         [name = name, reason = reason](Stage& stage) {
           change(stage, name);
           CHECK(failsWith(checkOf(stage), ErrorCode::Invalid, reason));
           must(stage.run.signal<Note>());
           CHECK(stage.stateAfter(1min) == RunState::Paused);
           stage.world.errors.clear();
           must(stage.run.resume());
           CHECK(failsWith(stage.run.result(), ErrorCode::Rejected));
           CHECK(stage.world.effects().ends_with("refund"));
         },
         {});
}

Flow<Outcome> bothOrEither(Script& script, Job) {
  if (script.world.errors.contains("either")) {
    co_await script.any(script.act("a"), script.act("b"));
  } else {
    co_await script.all(script.act("a"), script.act("b"));
  }
  co_await script.receive<Note>();
  co_return "";
}

TEST_CASE("a change that would pause a run over an effect fails the check") {
  withoutCrash(bothOrEither, [](Stage& stage) {
    change(stage, "either");
    CHECK(failsWith(checkOf(stage), ErrorCode::Invalid, "no longer takes its outcome"));
  });
}

TEST_CASE("a branch may get other arguments, and a compensation may go behind patched") {
  const std::string name = GENERATE("setting", "patched");
  withoutCrash(changeable, [&](Stage& stage) {
    change(stage, name);
    CHECK(checkOf(stage));
    must(stage.run.signal<Note>());
    CHECK(failsWith(stage.run.result(), ErrorCode::Rejected));
    CHECK(stage.world.effects().ends_with("refund"));
  });
}

}  // namespace
}  // namespace perdure::test
