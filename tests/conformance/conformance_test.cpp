#include "conformance/suite/suite.hpp"
#include "perdure/testkit/detail/sim_store.hpp"
#include "perdure/testkit/detail/simulation_parts.hpp"
#include "simulation/shared_store.hpp"
#include "support/journal_rig.hpp"
#include "support/postgres_server.hpp"
#include "support/temp_dir.hpp"

namespace perdure::test {
namespace {

using namespace detail;

/// `newStore` makes an empty store and returns how to open it.
void checkConformance(JournalRig& rig, const std::function<BlockingJournal::Open()>& newStore) {
  for (const ConformanceCase& each : journalConformanceCases()) {
    CHECK(each.check(rig.loop.scheduler(), newStore()));
  }
}

TEST_CASE("the block store on a simulated store conforms, whatever its limits") {
  JournalRig rig;
  if (GENERATE(false, true)) {
    rig.options.blockSize = 512;
    rig.options.checkpointBytes = 2048;
    rig.options.checkpointHeads = 4;
    rig.options.sliceBytes = 1024;
    rig.options.reclaimSlack = 0;
  }
  CAPTURE(rig.options.blockSize);
  checkConformance(rig, [&] {
    return [&rig, store = std::make_shared<SimStore>()]() -> Result<std::unique_ptr<Journal>> {
      return openBlockJournal(store->connect(), rig.options, rig.loop.platform(), rig.logger);
    };
  });
}

TEST_CASE("the LMDB journal conforms") {
  JournalRig rig;
  checkConformance(rig, [&] {
    return [&rig, directory = std::make_shared<TempDir>()] { return rig.open(*directory / "db"); };
  });
}

#ifdef PERDURE_POSTGRES_BIN
TEST_CASE("the PostgreSQL journal conforms") {
  PostgresServer& server = PostgresServer::shared();
  JournalRig rig;
  checkConformance(rig, [&] {
    return [&rig, address = server.address(server.freshSchema())] { return rig.open(address); };
  });
}
#endif

TEST_CASE("the store that simulated nodes share conforms") {
  const std::uint64_t seed = GENERATE(0, 1, 2);
  CAPTURE(seed);
  for (const ConformanceCase& each : journalConformanceCases()) {
    Simulation simulation(seed);
    simulated::SharedStore store(simulation, defaultPartitionCount);
    SimWorld& world = SimulationParts::of(simulation).world;
    SimMachine& machine = world.addMachine(ConformanceCase::node);
    const auto open = [&]() -> Result<std::unique_ptr<Journal>> { return store.open(machine, {}); };
    const auto runUntil = [&](const auto& done) { BlockingJournal::valueOf(world.runUntil(done)); };
    CHECK(each.check(machine.addScheduler(), open, runUntil));
  }
}

TEST_CASE("the suite fails a journal that forgets") {
  JournalRig rig;
  const auto forgetful = [&]() -> Result<std::unique_ptr<Journal>> {
    return openBlockJournal(SimStore().connect(), rig.options, rig.loop.platform(), rig.logger);
  };
  const std::vector<ConformanceCase> cases = journalConformanceCases();
  CHECK(std::ranges::any_of(cases, [&](const ConformanceCase& each) {
    return failsWith(each.check(rig.loop.scheduler(), forgetful), ErrorCode::Invalid, "closing");
  }));
}

}  // namespace
}  // namespace perdure::test
