// A system that only shows a store.
#include "perdure/system/detail/at_rest.hpp"

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "admin/stored_rig.hpp"
#include "perdure/admin/detail/backup.hpp"
#include "perdure/projection/projection.hpp"
#include "perdure/queue/queue.hpp"
#include "perdure/schedule/schedule.hpp"
#include "perdure/workflow/run_ref.hpp"
#include "support/postgres_server.hpp"

namespace perdure::test::store {
namespace {

TEST_CASE("a program that writes and is killed", "[.][killed-program]") {
  const Program program(std::getenv("JOURNAL"));  // NOLINT(concurrency-mt-unsafe)
  // The first event of a type goes past the commit log.
  for (const char* note : {"first", "only in the log"}) program.write("ada", {note});
  std::raise(SIGKILL);
}

void runAndKillProgram(const std::string& journal) {
  Process program({std::filesystem::read_symlink("/proc/self/exe"), "[killed-program]"},
                  {.environment = {"JOURNAL=" + journal}});
  const Process::Outcome outcome = program.wait();
  INFO(outcome.output);
  REQUIRE(outcome.status == 128 + SIGKILL);
}

Result<ActorView> adaIn(System& system) {
  return system.blockOn(stored::actor(system, "clerk", "ada"));
}

Task<Result<void>> untilAskedToStop(System& system) {
  co_await system.stopRequested();
  co_return {};
}

/// A scan may outlast a request.
StuckPage stuckIn(System& system, const StuckQuery& query = {}) {
  StuckPage page;
  awaitThat([&] {
    page = must(system.blockOn(stored::findStuck(system, query)));
    return page.gaps.empty();
  });
  return page;
}

TEST_CASE("a store at rest gives the answers that its actors gave, and is left as it was") {
  const Site site(GENERATE(from_range(Site::sorts())));
  Texts live;
  {
    const Program program(site.address);
    program.addLibraryActors();
    System& system = *program.system;
    const RunRef run(system.entities<detail::workflow::RunProtocol>("errand")["waiting"]);
    RunStatus status = must(system.blockOn(run.status()));
    REQUIRE(status.stepCount == 3);
    status.signalTypes.clear();  // only the code knows them
    const auto broker = system.remote<queue::Protocol>("/post");
    live = {encode(status), encode(must(system.blockOn(run.steps(1, 1))).at(0)),
            encode(must(system.blockOn(broker.ask<queue::GetStats>())))};
    for (const auto& each : must(system.blockOn(Schedules(system).list()))) {
      live.push_back(encode(each));
    }
    for (const auto& each : must(system.blockOn(broker.ask<queue::ListDead>("mail")))) {
      live.push_back(encode(each));
    }
    REQUIRE(live.size() == 7);
  }
  const std::string before = site.contents();
  {
    const auto opened = atRest(site.address);
    System& system = *opened;
    CHECK(stored::isAtRest(system));
    Texts read{
        encode(must(system.blockOn(stored::runStatus(system, "errand", "waiting")))),
        encode(must(system.blockOn(stored::runSteps(system, "errand", "waiting", 1, 1))).at(0)),
        encode(must(system.blockOn(stored::queueStats(system, "post"))))};
    for (const char* after : {"", "paused"}) {
      read.push_back(encode(must(system.blockOn(stored::schedules(system, after, 1))).at(0)));
    }
    for (const auto& each : must(system.blockOn(stored::deadLetters(system, "post", {"mail"})))) {
      read.push_back(encode(each));
    }
    CHECK(read == live);
    CHECK(codeOf(system.blockOn(stored::runStatus(system, "errand", "x"))) == ErrorCode::NotFound);
    CHECK(codeOf(system.blockOn(stored::runStatus(system, "clerk", "ada"))) == ErrorCode::Invalid);
    CHECK(codeOf(system.blockOn(stored::queueStats(system, "x"))) == ErrorCode::NotFound);

    CHECK(must(system.blockOn(listRuns(system, RunState::Completed))).at(0).id == "done");
    CHECK(must(system.blockOn(projection::list(system))).at(0).name == "tally");
    awaitThat([&] { return system.metrics().readers == 1; });
    CHECK(system.metrics().storeBytes > 0);
    CHECK(failsWith(system.blockOn(system.eraseDeleted()), ErrorCode::Invalid, "reading only"));
  }
  CHECK(site.contents() == before);
}

TEST_CASE("a damaged dead letter at rest is marked, and its neighbour is shown") {
  const Site site(GENERATE(from_range(Site::sorts())));
  Program(site.address).addLibraryActors();
  const auto system = atRest(site.address);
  must(system->blockOn(stored::queueStats(*system, "post")));
  site.damage("first dead letter");
  const auto letters = must(system->blockOn(stored::deadLetters(*system, "post", {"mail"})));
  REQUIRE(letters.size() == 2);
  CHECK((letters[0].damaged && letters[0].body.empty()));
  CHECK((!letters[1].damaged && letters[1].body == "second dead letter"));
}

TEST_CASE("a store at rest lists held and oldest deliveries and due timers, oldest first") {
  const Site site(GENERATE(from_range(Site::sorts())));
  {
    const Program program(site.address);
    program.send("ada", {"", "absent", "x"}, {"one", "two", "three"});
    program.send("chief", {"", "clerk", "bob"}, {"half"});
    program.send("cy", {"far", "clerk", "x"}, {"one"});
    program.remind("ada", "late", inYear(2001));
    program.remind("ada", "early", inYear(2200));
    awaitThat([&] { return program.system->metrics().heldDeliveries == 1; });
    must(program.system->blockOn(backUp(*program.system, site.scratch / "restored")));
  }
  const auto system = atRest(site.address);
  const StuckPage page = stuckIn(*system);
  REQUIRE(page.items.size() == 4);
  CHECK(page.items[0].item == Item{Subject::Timer, "clerk", "ada", "late"});
  CHECK(page.items[0].since == inYear(2001));
  CHECK((page.items[1].trouble == Trouble::Overdue && page.items[1].count == 2));
  CHECK(page.items[1].destination == Place{"", "absent", "x"});
  CHECK((page.items[2].trouble == Trouble::PartlyDone && page.items[2].item.id == "chief"));
  CHECK((page.items[3].trouble == Trouble::Overdue && page.items[3].what == "store.note"));
  REQUIRE(page.counts.size() == 2);
  CHECK((page.counts[0].count == 3 && page.counts[0].oldest == page.items[1].since));

  const StuckPage next = stuckIn(*system, {.after = positionOf(page.items[1]), .limit = 1});
  REQUIRE(next.items.size() == 1);
  CHECK(next.items[0].item == page.items[2].item);
  CHECK(stuckIn(*system, {.contains = "no ink"}).items.size() == 1);

  must(System::start(quietOptions(site.scratch / "restored")));
  CHECK(stuckIn(*atRest(site.scratch / "restored")).items.at(3).trouble == Trouble::Restored);
}

TEST_CASE("a store that is absent is not created by looking at it") {
  const Site site(GENERATE(from_range(Site::sorts())));
  for (int attempt = 0; attempt < 2; ++attempt) {
    CHECK(failsWith(detail::openAtRest(quietOptions(site.address)), ErrorCode::NotFound,
                    "no journal"));
  }
  CHECK(std::filesystem::is_empty(site.scratch.path()));
  CHECK(codeOf(detail::runAtRest(quietOptions(""), {})) == ErrorCode::Invalid);
}

TEST_CASE("a killed program's last writes are shown, and it starts again beside the viewer") {
  const Site site;
  runAndKillProgram(site.address);
  const std::string before = site.contents();
  const auto system = atRest(site.address);
  CHECK(must(adaIn(*system)).lastEvent == 2);
  CHECK(site.contents() == before);
  runAndKillProgram(site.address);
  CHECK(must(adaIn(*system)).lastEvent == 4);
}

#ifdef PERDURE_POSTGRES_BIN
TEST_CASE("a viewer of PostgreSQL follows a node that starts later, and outlives its sessions") {
  const Site site(Site::Sort::Postgres);
  Program(site.address).write("ada", {"one"});
  const auto system = atRest(site.address);
  CHECK(stuckIn(*system).items.empty());
  PostgresServer::shared().sql(
      "select pg_terminate_backend(pid, 60000) from pg_stat_activity "
      "where backend_type = 'client backend' and pid <> pg_backend_pid()");
  const Program program(site.address);
  program.write("ada", {"two"});
  CHECK(must(adaIn(*system)).lastEvent == 2);
  program.send("ada", {"", "absent", "x"}, {"one"});
  awaitThat([&] { return stuckIn(*system).items.size() == 1; });
}

TEST_CASE("PostgreSQL tables of release 0.1 are refused at rest, with the step to take") {
  std::ostringstream dump;
  dump << std::ifstream(FIXTURES "/store-1.sql").rdbuf();
  PostgresServer::shared().sql(dump.str());
  CHECK(failsWith(detail::openAtRest(quietOptions(PostgresServer::shared().address("fixture"))),
                  ErrorCode::Invalid, "perdure journal backup"));
  CHECK(PostgresServer::shared().sql("select version from fixture.store") == "1");
}
#endif

TEST_CASE("a viewer with no slot among the readers lets a program in, and then says so and stops") {
  const Site site;
  Program(site.address).write("ada", {"one"});
  std::filesystem::remove(site.address + "/lock.mdb");
  const std::string before = site.contents();
  const auto system = atRest(site.address);
  CHECK(must(adaIn(*system)).lastEvent == 1);
  CHECK(site.contents() == before);
  runAndKillProgram(site.address);
  CHECK(failsWith(adaIn(*system), ErrorCode::Unavailable, "opened it for writing"));
  must(system->blockOn(untilAskedToStop(*system)));
  CHECK(failsWith(system->shutdown(std::chrono::seconds(10)), ErrorCode::Unavailable,
                  "opened it for writing"));
}

TEST_CASE("a directory of release 0.1 is shown at rest, and is not migrated") {
  const Site site;
  std::filesystem::create_directory(site.address);
  std::filesystem::copy_file(FIXTURES "/store-1.mdb", site.address + "/data.mdb");
  const std::string before = site.contents();
  {
    const auto opened = atRest(site.address);
    System& system = *opened;
    CHECK(must(system.blockOn(stored::kinds(system))).back().stateType == "perdure.queue.state");
    const ActorView view = must(system.blockOn(stored::actor(system, "diary", "ada")));
    CHECK((view.state.typeName() == "fixture.page" && view.deliveryCount == 2));
    CHECK(must(system.blockOn(stored::events(system, "diary", "ada", 0, 10))).size() == 3);
    CHECK(must(system.blockOn(stored::queueStats(system, "queue"))).queues.at(0).name == "mail");
    CHECK(stuckIn(system).items.size() == 2);
    CHECK(must(system.blockOn(projection::list(system))).empty());
  }
  CHECK(site.contents() == before);
}

}  // namespace
}  // namespace perdure::test::store
