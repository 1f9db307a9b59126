// Workflows between nodes, on real journals and threads, and through failover.
#include <atomic>
#include <mutex>

#include "support/postgres_server.hpp"
#include "support/temp_dir.hpp"
#include "workflow/rig.hpp"

namespace perdure::test {
namespace {

struct Errand {
  using Reply = ActorRef<Messages<Add>>;
  ActorRef<Messages<Add>> adder;
  PERDURE_RECORD("test.errand", adder);
};
struct Runner : Workflow<Errand, Signals<Note>> {
  Flow<Result<Errand::Reply>> run(Errand errand) {
    const Note note = co_await receive<Note>();
    PERDURE_CHECK(co_await call<Add>("add", errand.adder, note.number));
    co_return errand.adder;
  }
};

Task<Result<void>> hostRunners(System& system) {
  system.expose(hostWorkflow<Runner>(system, "runner"));
  co_return {};
}

Flow<Outcome> delegates(Script& script, Job) {
  const auto runners = workflows<Runner>(*script.world.system, "far/runner");
  PERDURE_TRY(const auto adder,
              co_await script.child<Errand>("errand", runners, script.adder("a")));
  PERDURE_CHECK(co_await script.call<Add>("more", adder, 1));
  co_return "done";
}

Task<Result<void>> exposeScripts(System& system, World& world) {
  system.expose(hostScript(system, world));
  system.expose(system.entities<Adder>("adder"));
  co_return {};
}

TEST_CASE("a run on a peer is a child, takes signals, and keeps the meaning of references") {
  World world(delegates);
  Simulation simulation(1);
  auto& far = simulation.addNode("far", hostRunners);
  auto& near =
      simulation.addNode("near", [&](System& system) { return exposeScripts(system, world); });
  const Run<Script> run = workflows<Script>(far.system(), "near/script")["r"];
  must(simulation.blockOn(run.start<Job>()));
  const auto result = simulation.launch(run.result());
  simulation.advance(10s);
  const std::string child = "errand-" + must(simulation.blockOn(run.status())).waits.at(0).key;
  near.restart();
  simulation.advance(10s);

  const auto runners = workflows<Runner>(near.system(), "far/runner");
  must(simulation.blockOn(runners[child].signal<Note>(5)));
  CHECK(simulation.wait(result) == "done");
  CHECK(simulation.blockOn(near.system().entities<Adder>("adder")["a"].ask<GetSum>()) == 6);
  CHECK(failsWith(simulation.blockOn(runners.list(RunState::Completed)), ErrorCode::Invalid));
}

/// Usable from any thread. Its calls do not end while it is closed.
struct Provider {
  Task<Result<int>> serve(Attempt attempt, int number) {
    {
      const std::lock_guard lock(mutex);
      keys.insert(attempt.key);
    }
    while (!open) co_await sleep(5ms);
    co_return number;
  }
  std::size_t effects() {
    const std::lock_guard lock(mutex);
    return keys.size();
  }

  std::atomic<bool> open = false;
  std::mutex mutex;
  std::set<std::string> keys;
};

class Relay : public Workflow<Job> {
 public:
  explicit Relay(Provider* provider) : provider_(provider) {}
  Flow<Outcome> run(Job job) {
    int sum = 0;
    for (int i = 0; i < 2; ++i) {
      PERDURE_TRY(const int served, co_await step("serve", [&](const Attempt& attempt) {
                    return provider_->serve(attempt, job.count);
                  }));
      sum += served;
      co_await sleepFor(1ms);
    }
    co_return std::to_string(sum);
  }

 private:
  Provider* provider_;
};

struct RelayNode {
  RelayNode(Options options, Provider& provider) {
    options.threads = 2;
    options.limits.maxRestartAfter = 200ms;
    options.log = [](LogLevel, std::string_view) {};
    system = must(System::start(std::move(options)));
    runs = hostWorkflow<Relay>(*system, "relay", WorkflowOptions{.maxRunningSteps = 8}, &provider);
  }
  void startAll() const {
    for (int i = 0; i < count; ++i) {
      const Run<Relay> run = runs[std::to_string(i)];
      must(system->blockOn(retried([&] { return run.start<Job>("", i); })));
    }
  }
  /// The runs go on with nobody asking for them.
  void checkAllComplete(Provider& provider) const {
    provider.open = true;
    must(system->blockOn(retried([&] { return requireAllCompleted(); })));
    for (int i = 0; i < count; ++i) {
      CHECK(system->blockOn(runs[std::to_string(i)].result()) == std::to_string(2 * i));
    }
    CHECK(provider.effects() == std::size_t{2} * count);
  }

  static constexpr int count = 30;
  std::unique_ptr<System> system;
  Workflows<Relay> runs;

 private:
  Task<Result<void>> requireAllCompleted() const {
    PERDURE_TRY(const auto completed, co_await runs.list(RunState::Completed));
    if (completed.size() != count) co_return fail("some runs have not completed");
    co_return {};
  }
  static Task<Result<void>> retried(std::function<Task<Result<void>>()> request) {
    for (const auto began = monotonicNow();; co_await sleep(20ms)) {
      Result<void> result = co_await request();
      if (result || monotonicNow() - began > 2min) co_return result;
    }
  }
};

TEST_CASE("runs go on by themselves when a journal in a directory is opened again") {
  const TempDir directory;
  Provider provider;
  RelayNode({.journal = directory / "journal"}, provider).startAll();
  RelayNode({.journal = directory / "journal"}, provider).checkAllComplete(provider);
}

#ifdef PERDURE_POSTGRES_BIN
TEST_CASE("all runs go on though PostgreSQL restarts while they are being recovered") {
  PostgresServer& server = PostgresServer::shared();
  const std::string journal = server.address(server.freshSchema());
  Provider provider;
  RelayNode({.journal = journal}, provider).startAll();
  const RelayNode node({.journal = journal}, provider);
  server.crash();
  provider.open = true;
  server.start();
  node.checkAllComplete(provider);
}

TEST_CASE("the runs of a node that leaves go on on another") {
  PostgresServer& server = PostgresServer::shared();
  const Options options{.journal = server.address(server.freshSchema()),
                        .listen = "127.0.0.1:0",
                        .cluster = {.lease = 3s}};
  const auto named = [&](const char* name) {
    Options own = options;
    own.name = name;
    return own;
  };
  Provider provider;
  std::optional<RelayNode> leaving(std::in_place, named("a"), provider);
  leaving->startAll();
  const RelayNode staying(named("b"), provider);
  leaving.reset();
  staying.checkAllComplete(provider);
}
#endif

}  // namespace
}  // namespace perdure::test
