// Real processes that run workflows are killed, and checked by a new build.
#include <csignal>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <thread>

#include "support/catch.hpp"
#include "support/postgres_server.hpp"
#include "support/process.hpp"
#include "support/temp_dir.hpp"

namespace perdure::test::processes {
namespace {

constexpr std::string_view outcome = "10 completed, 20 sales";

/// The provider that the steps of order_node.cpp call, and the nodes.
class Orders {
 public:
  explicit Orders(std::string journal) : journal_(std::move(journal)) {}

  /// Kills the node first if it runs.
  void start(const std::string& name) {
    nodes_.erase(name);
    nodes_[name] = std::make_unique<Process>(command(name));
  }
  Process& operator[](const std::string& name) { return *nodes_.at(name); }
  Process::Outcome check(const std::string& build, const std::vector<std::string>& flags) const {
    std::vector<std::string> arguments = command(build);
    arguments.insert(arguments.end(), flags.begin(), flags.end());
    return runProgram(arguments);
  }

  void letPass(int stage) const { std::ofstream(provider_ / std::to_string(stage)).flush(); }
  /// Until that many orders have come to it.
  void await(int stage, std::size_t count = 1) const {
    const auto deadline = std::chrono::steady_clock::now() + Process::patience;
    for (std::set<int> come; come.size() < count;) {
      if (std::chrono::steady_clock::now() > deadline) FAIL("no order comes to stage " << stage);
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      for (const Effect& each : effects()) {
        if (each.stage == stage) come.insert(each.order);
      }
    }
  }
  std::size_t attempts() const { return effects().size(); }

  void audit() const {
    std::map<int, int> stages;
    std::map<std::pair<int, int>, std::string> keys;
    std::set<std::string> distinct;
    for (const auto& [order, stage, key] : effects()) {
      CAPTURE(order, stage);
      // A step runs again only until its outcome is stored, which is before the next begins.
      int& reached = stages.try_emplace(order, -1).first->second;
      CHECK((stage == reached || stage == reached + 1));
      reached = stage;
      CHECK(keys.try_emplace({order, stage}, key).first->second == key);
      distinct.insert(key);
    }
    CHECK(stages.size() == 20);
    for (const auto& [order, stage] : stages) CHECK(stage == (order % 2 == 0 ? 2 : 3));
    CHECK(distinct.size() == keys.size());
    CHECK(attempts() > keys.size());
  }

 private:
  struct Effect {
    int order = 0;
    int stage = 0;
    std::string key;
  };

  std::vector<std::string> command(const std::string& name) const {
    return {ORDER_NODE, journal_, name, provider_.path()};
  }
  std::vector<Effect> effects() const {
    std::vector<Effect> all;
    std::ifstream file(provider_ / "effects");
    for (Effect each; file >> each.order >> each.stage >> each.key;) all.push_back(each);
    return all;
  }

  std::string journal_;
  TempDir provider_;
  std::map<std::string, std::unique_ptr<Process>> nodes_;
};

TEST_CASE("workflows go on after their process is killed during each step") {
  const TempDir directory;
  Orders orders(directory / "store");
  orders.start("a");
  for (int stage = 0; stage < 4; ++stage) {
    orders.await(stage);
    orders.start("a");
    orders.letPass(stage);
  }
  CHECK(orders["a"].readLine() == outcome);
  orders.audit();
}

#ifdef PERDURE_POSTGRES_BIN
TEST_CASE("workflows go on through killed nodes and a failover of PostgreSQL") {
  PostgresServer primary;
  PostgresServer standby(PostgresServer::StandbyOf{primary});
  Orders orders(primary.address("orders", {primary.port(), standby.port()}));
  orders.start("a");
  orders.await(0, 20);
  orders.start("b");
  primary.awaitSql("select count(distinct holder) from orders.partitions", "2");
  orders.start("a");
  orders.letPass(0);
  orders.await(1);

  orders.letPass(1);
  primary.crash();
  standby.promote();
  orders.await(2, 20);
  orders["a"].signal(SIGKILL);
  orders.letPass(2);
  orders.letPass(3);
  CHECK(orders["b"].readLine() == outcome);
  orders.audit();
}
#endif

TEST_CASE("--check reports two swapped steps, in open runs and in finished ones") {
  const TempDir directory;
  Orders orders(directory / "store");
  orders.letPass(0);
  orders.start("a");
  orders.await(1, 20);
  const auto checkBothBuilds = [&](const std::vector<std::string>& flags, const std::string& line) {
    const std::size_t attempts = orders.attempts();
    const Process::Outcome same = orders.check("a", flags);
    CHECK(same.status == 0);
    CHECK(same.output.ends_with("; replayed 20\nthe check passed\n"));
    const Process::Outcome swapped = orders.check("swapped", flags);
    CAPTURE(swapped.output);
    CHECK(swapped.status == 1);
    CHECK(swapped.output.starts_with(line));
    CHECK(swapped.output.ends_with("the check failed: 20 problems\n"));
    CHECK(orders.attempts() == attempts);
  };
  checkBothBuilds({"--check"},
                  "order/0, type orders.order, step reserve: the code no longer matches");

  for (int stage = 1; stage < 4; ++stage) orders.letPass(stage);
  CHECK(orders["a"].readLine() == outcome);
  orders["a"].signal(SIGKILL);
  orders["a"].wait();
  std::filesystem::rename(directory / "store", directory / "backup");
  checkBothBuilds({"--check", directory / "backup"},
                  "order/0, type orders.order, step reserve (only history): ");
  CHECK(orders.check("a", {"--check=" + directory / "backup"}).status == 0);

  const Process::Outcome absent = orders.check("a", {"--check"});
  CHECK(absent.status == 1);
  CHECK(absent.errors.find("there is no journal there") != std::string::npos);
}

}  // namespace
}  // namespace perdure::test::processes
