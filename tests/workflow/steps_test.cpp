// Steps and calls: retries, keys, limits and compensation.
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

}  // namespace
}  // namespace perdure::test
