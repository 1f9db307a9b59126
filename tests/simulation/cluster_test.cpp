// Leases and routing, one promise at a time. The "shared-" workloads try them under random faults.
#include <map>
#include <numeric>

#include "perdure/perdure.hpp"
#include "perdure/system/detail/node.hpp"
#include "perdure/testkit/detail/simulation_parts.hpp"
#include "simulation/shared_store.hpp"
#include "support/catch.hpp"

namespace perdure::simulated::cluster {
namespace {

using namespace std::chrono_literals;
using test::failsWith;
using test::must;

constexpr std::uint32_t partitionCount = 12;
constexpr int tallyCount = 12;

struct Add {
  int amount = 0;
  PERDURE_RECORD("cluster.add", amount);
};
using Adder = ActorRef<Messages<Add>>;
struct Read {
  using Reply = std::vector<int>;
  PERDURE_RECORD("cluster.read");
};
struct Pass {
  Adder to;
  int amount = 0;
  PERDURE_RECORD("cluster.pass", to, amount);
};
struct AddLater {
  Timestamp due{};
  PERDURE_RECORD("cluster.addLater", due);
};
struct Self {
  using Reply = Adder;
  PERDURE_RECORD("cluster.self");
};
struct Hang {
  PERDURE_RECORD("cluster.hang");
};
struct NoRecord {};
struct Amounts {
  using Events = perdure::Events<Add>;
  std::vector<int> all;
  void apply(const Add& event) { all.push_back(event.amount); }
};

/// What the actors of all nodes show to the test.
struct Witness {
  std::map<std::string, int> running;
  std::map<std::string, int> added;
};

class Tally
    : public PersistentActor<Amounts, Messages<Add, Read, Pass, AddLater, Self, Hang, NoRecord>> {
 public:
  explicit Tally(Witness* witness) : witness_(*witness), name_(id()) { ++witness_.running[name_]; }
  ~Tally() override { --witness_.running[name_]; }
  PersistenceOptions options() const override { return {.redeliverAfter = 200ms}; }

  Task<void> handle(Add add) {
    co_await persist(add);
    ++witness_.added[name_];
  }
  Task<std::vector<int>> handle(Read) { co_return state().all; }
  Task<void> handle(Pass pass) { co_await persist(deliver(pass.to, Add{pass.amount})); }
  Task<void> handle(AddLater later) { co_await persist(schedule("later", later.due, Add{1})); }
  Task<Adder> handle(Self) { co_return self(); }
  Task<void> handle(Hang) { co_await sleep(1h); }
  Task<void> handle(NoRecord) { co_return; }

 private:
  Witness& witness_;
  std::string name_;
};

class Rig {
 public:
  Rig() : simulation(GENERATE(range(0U, 4U))) {}
  Rig(const Rig&) = delete;
  Rig& operator=(const Rig&) = delete;
  ~Rig() {
    for (const auto& [name, node] : nodes) node->crash();
  }

  Simulation::Node& add(const std::string& name) {
    Options options{.threads = static_cast<unsigned>(1 + simulation.random(2))};
    const App app = [this](System& system) { return host(system); };
    nodes[name] = &store.declareNode(name, std::move(options), app);
    nodes[name]->restart();
    return *nodes[name];
  }
  void start(std::initializer_list<const char*> names) {
    for (const char* name : names) add(name);
    awaitShares(names);
  }
  void awaitShares(std::initializer_list<const char*> names) {
    must(simulation.runUntil([&] {
      return std::ranges::all_of(names, [&](const char* name) {
        return nodes[name]->system().metrics().partitions == partitionCount / names.size();
      });
    }));
    simulation.advance(100ms);
  }

  ActorRef<Tally> tally(const std::string& from, int number) {
    return nodes[from]->system().entities<Tally>("tally")[std::to_string(number)];
  }
  ActorRef<Tally> chief(const std::string& from) {
    return nodes[from]->system().remote<Tally>("/chief");
  }
  std::string ownerOf(int number) const { return store.ownerOf("tally", std::to_string(number)); }
  int tallyOn(const std::string& node) const {
    int number = 0;
    while (ownerOf(number) != node) ++number;
    return number;
  }
  std::vector<int> read(const std::string& from, int number) {
    return must(simulation.blockOn(tally(from, number).ask<Read>()));
  }

  Witness witness;
  Simulation simulation;
  SharedStore store{simulation, partitionCount};
  std::map<std::string, Simulation::Node*> nodes;
  Duration hostAfter{};

 private:
  Task<Result<void>> host(System& system) {
    if (hostAfter != Duration()) co_await sleep(hostAfter);
    system.host<Tally>("tally", &witness);
    system.spawn<Tally>("chief", &witness);
    co_return {};
  }
};

TEST_CASE_METHOD(Rig, "every node reaches every actor, and each runs on one node") {
  start({"a", "b", "c"});
  for (int number = 0; number < tallyCount; ++number) {
    for (const char* from : {"a", "b", "c"}) {
      REQUIRE(simulation.blockOn(tally(from, number).ask<Add>(*from)));
    }
    CHECK(read("a", number) == std::vector<int>{'a', 'b', 'c'});
    CHECK(must(simulation.blockOn(tally("b", number).ask<Self>())) == Adder(tally("b", number)));
  }
  for (const auto& [name, count] : witness.running) CHECK(count == 1);
  CHECK(witness.running.size() == tallyCount + 1);
  CHECK(failsWith(simulation.blockOn(tally("a", tallyOn("b")).ask<NoRecord>()), ErrorCode::Invalid,
                  "PERDURE_RECORD"));
}

Task<Result<void>> tellInTurn(std::vector<ActorRef<Tally>> tallies, const bool& stop, int& told) {
  for (;; ++told) {
    if (stop) co_return {};
    for (const auto& tally : tallies) PERDURE_CHECK(tally.tell<Add>(told));
    co_await sleep(5ms);
  }
}

TEST_CASE_METHOD(Rig, "no message is lost or overtaken while nodes join and leave") {
  start({"a", "b"});
  std::vector<ActorRef<Tally>> tallies{chief("a")};
  for (int number = 0; number < tallyCount; ++number) tallies.push_back(tally("a", number));
  bool stop = false;
  int told = 0;
  const auto telling = simulation.launch(tellInTurn(tallies, stop, told));

  hostAfter = 60ms;
  add("c");
  awaitShares({"a", "b", "c"});
  REQUIRE(nodes["b"]->shutdown());
  awaitShares({"a", "c"});
  stop = true;
  REQUIRE(simulation.wait(telling));

  std::vector<int> expected(told);
  std::iota(expected.begin(), expected.end(), 0);
  for (const auto& each : tallies) CHECK(simulation.blockOn(each.ask<Read>()) == expected);
}

TEST_CASE_METHOD(Rig, "a silent node's actors, timers and deliveries move within ten seconds") {
  start({"a", "b", "c"});
  const std::string victim = store.ownerOf("", "chief");
  const std::string other = victim == "a" ? "b" : "a";
  const int sender = tallyOn(victim);
  const int receiver = tallyOn(other);
  const Timestamp due = std::chrono::sys_days(std::chrono::year(2030) / 1 / 1) +
                        std::chrono::floor<std::chrono::seconds>(simulation.elapsed() + 3s);
  simulation.partition(*nodes[victim], *nodes[other]);
  REQUIRE(simulation.blockOn(tally(victim, sender).ask<AddLater>(due)));
  REQUIRE(simulation.blockOn(tally(victim, sender).ask<Pass>(tally(victim, receiver), 7)));

  nodes[victim]->pause();
  simulation.advance(10s);
  CHECK(witness.added[std::to_string(sender)] == 1);
  CHECK(witness.added[std::to_string(receiver)] == 1);
  CHECK(witness.running["chief"] == 2);

  nodes[victim]->resume();
  simulation.heal();
  awaitShares({"a", "b", "c"});
  CHECK(witness.running["chief"] == 1);
  CHECK(read(victim, sender) == std::vector{1});
  CHECK(read(victim, receiver) == std::vector{7});
}

TEST_CASE_METHOD(Rig, "a node that comes back from a pause neither stores nor shows old state") {
  start({"a", "b"});
  const int number = tallyOn("a");
  REQUIRE(simulation.blockOn(tally("a", number).ask<Add>(1)));
  nodes["a"]->holdCommits();
  const auto stale = simulation.launch(tally("a", number).ask<Add>(2));
  simulation.advance(100ms);
  nodes["a"]->pause();
  simulation.advance(10s);
  REQUIRE(simulation.blockOn(tally("b", number).ask<Add>(3)));

  const auto reading = simulation.launch(tally("a", number).ask<Read>());
  simulation.advance(100ms);
  nodes["a"]->releaseCommits();
  nodes["a"]->resume();
  CHECK_FALSE(simulation.wait(stale));
  CHECK(simulation.wait(reading) == std::vector{1, 3});
}

TEST_CASE_METHOD(Rig, "without its store a node drops its actors, and messages wait for a while") {
  start({"a"});
  store.cutOff("a", simulation.elapsed() + 30s);
  simulation.advance(6s);
  CHECK(witness.running["chief"] == 0);
  CHECK(failsWith(simulation.blockOn(chief("a").ask<Add>(1)), ErrorCode::Unavailable, "15 s"));
  CHECK(simulation.blockOn(chief("a").ask<Add>(2)));
  CHECK(simulation.blockOn(chief("a").ask<Read>()) == std::vector{2});
}

TEST_CASE_METHOD(Rig, "a node restarted alone takes over at once") {
  start({"a"});
  nodes["a"]->crash();
  const Duration began = simulation.elapsed();
  nodes["a"]->restart();
  CHECK(simulation.blockOn(chief("a").ask<Add>(1)));
  CHECK(simulation.elapsed() - began < 1s);
}

TEST_CASE_METHOD(Rig, "a node restarted on another machine waits for its earlier lease") {
  store.seesProcessesEnd = false;
  start({"a"});
  must(simulation.blockOn(chief("a").ask<Add>(1)));
  nodes["a"]->crash();
  const Duration began = simulation.elapsed();
  nodes["a"]->restart();
  awaitShares({"a"});
  CHECK(simulation.elapsed() - began > 4s);
  CHECK(simulation.blockOn(chief("a").ask<Read>()) == std::vector{1});
}

TEST_CASE_METHOD(Rig, "a node that was paused past its lease answers no read from old state") {
  start({"a", "b"});
  const int number = tallyOn("b");
  must(simulation.blockOn(tally("a", number).ask<Add>(1)));
  const Duration pausedAt = simulation.elapsed();
  nodes["b"]->pause();
  awaitShares({"a"});
  SECTION("while its monotonic clock went on") {}
  SECTION("while its machine was suspended") {
    detail::SimulationParts::of(*nodes["b"])
        .machine()
        .wasSuspendedFor(simulation.elapsed() - pausedAt);
  }
  must(simulation.blockOn(tally("a", number).ask<Add>(2)));
  // It is waiting when the node resumes, and so comes before any timer.
  const auto reading = simulation.launch(tally("b", number).ask<Read>());
  simulation.advance(10ms);
  nodes["b"]->resume();
  CHECK(must(simulation.wait(reading)) == std::vector{1, 2});
}

TEST_CASE_METHOD(Rig, "a handler that never ends does not keep its partition, or its mailbox") {
  start({"a", "b"});
  const int number = tallyOn("b");
  const auto hanging = simulation.launch(tally("a", number).ask<Hang>());
  simulation.advance(100ms);
  const auto queued = simulation.launch(tally("a", number).ask<Add>(1));
  simulation.advance(100ms);
  CHECK(nodes["b"]->shutdown());
  CHECK(failsWith(simulation.wait(hanging), ErrorCode::OutcomeUnknown));
  CHECK(simulation.wait(queued));
}

TEST_CASE_METHOD(Rig, "a move does not end a named actor, and any node can stop or join it") {
  start({"a", "b", "c"});
  const std::string first = store.ownerOf("", "chief");
  const std::string watcher = first == "a" ? "b" : "a";
  const auto joining = simulation.launch(chief(watcher).join());
  simulation.advance(100ms);
  REQUIRE(nodes[first]->shutdown());
  simulation.advance(2s);
  CHECK(witness.running["chief"] == 1);
  CHECK_FALSE(joining.ready());

  chief(first == "c" ? "b" : "c").stop();
  CHECK(simulation.wait(joining));
  CHECK(witness.running["chief"] == 0);
}

TEST_CASE_METHOD(Rig, "a transmission that arrives after its release is not handled again") {
  start({"a", "b"});
  // They wait in the connection, while a third node lets some senders and receivers go round it.
  simulation.partition(*nodes["a"], *nodes["b"]);
  std::vector<int> senders;
  for (int from = 0; from < 2 * tallyCount; ++from) {
    if (ownerOf(from) != "a") continue;
    senders.push_back(from);
    for (int to = 0; to < 2 * tallyCount; ++to) {
      REQUIRE(simulation.blockOn(tally("a", from).ask<Pass>(tally("a", to), from)));
    }
  }
  add("c");
  simulation.advance(2s);
  SECTION("when its sender has moved") {}
  SECTION("when its receiver has moved away and back") {
    REQUIRE(nodes["c"]->shutdown());
    simulation.advance(1s);
  }
  simulation.heal();
  simulation.advance(30s);
  for (int to = 0; to < 2 * tallyCount; ++to) {
    CHECK_THAT(read("a", to), Catch::Matchers::UnorderedEquals(senders));
  }
}

TEST_CASE_METHOD(Rig, "a sender that moves to the node which it delivers through leaves a fence") {
  start({"a", "b"});
  System& entrance = nodes["b"]->system();
  entrance.expose(entrance.entities<Tally>("tally"));
  const int receiver = tallyOn("b");
  const Adder throughB = nodes["a"]->system().entities<Tally>("b/tally")[std::to_string(receiver)];
  const int sender = tallyOn("a");
  simulation.partition(*nodes["a"], *nodes["b"]);
  must(simulation.blockOn(tally("a", sender).ask<Pass>(throughB, 1)));
  simulation.advance(100ms);
  nodes["a"]->pause();
  simulation.advance(20s);
  CHECK(read("b", receiver) == std::vector{1});
  // Its next incarnation has settled and released on b, where the address is a local one. The old
  // one may yet wake up and send again, and only a fence would show that to be a duplicate.
  const auto journal = detail::SimulationParts::of(*nodes["b"]).node()->journal();
  const auto head = must(
      simulation.blockOn(journal->head(detail::ActorKey::make("tally", std::to_string(receiver)))));
  CHECK(head.last.ledger > head.trimmed.ledger);
}

Task<Result<void>> doNothing(System&) { co_return {}; }

Task<Result<void>> hostOutsider(System& system, Witness* witness) {
  system.expose(system.host<Tally>("outsider", witness));
  co_return {};
}

TEST_CASE_METHOD(Rig, "a peer's name that comes to lead to another node gets no deliveries") {
  start({"a", "b"});
  for (const auto& [name, node] : nodes) {
    node->system().expose(node->system().entities<Tally>("tally"));
  }
  Witness outside;
  const App app = [&](System& system) { return hostOutsider(system, &outside); };
  Simulation::Node& shop = simulation.addNode("shop", app);
  const auto pass = [&](const std::string& node, int amount) {
    must(shop.system().setPeer("balancer:1", node + ":7000"));
    const Adder to = shop.system().entities<Tally>("balancer:1/tally")["0"];
    must(simulation.blockOn(shop.system().entities<Tally>("outsider")["o"].ask<Pass>(to, amount)));
    simulation.advance(5s);
  };
  pass("a", 1);
  pass("b", 2);
  CHECK(read("a", 0) == std::vector{1});
  must(simulation.blockOn(shop.system().acceptPeerStore("balancer:1")));
  simulation.advance(5s);
  CHECK(read("a", 0) == std::vector{1, 2});
  shop.crash();
}

TEST_CASE_METHOD(Rig, "senders that move with deliveries unsettled leave a peer no receipts") {
  start({"a", "b"});
  Witness outside;
  const App app = [&](System& system) { return hostOutsider(system, &outside); };
  Simulation::Node& bank = simulation.addNode("bank", app);
  constexpr int senders = 200;
  bank.holdCommits();
  for (int number = 0; number < senders; ++number) {
    const Adder to = nodes["a"]->system().entities<Tally>("bank/outsider")["o"];
    must(simulation.blockOn(tally("a", number).ask<Pass>(to, number)));
  }
  nodes["b"]->crash();
  bank.releaseCommits();
  simulation.advance(1min);
  const auto receiver = bank.system().entities<Tally>("outsider")["o"];
  CHECK(must(simulation.blockOn(receiver.ask<Read>())).size() == senders);
  const auto journal = detail::SimulationParts::of(bank).node()->journal();
  const auto head =
      must(simulation.blockOn(journal->head(detail::ActorKey::make("outsider", "o"))));
  // A ledger is at most three times its facts plus 32, and a fence for each partition is all.
  CHECK(head.last.ledger - head.trimmed.ledger <= 3 * partitionCount + 33);
  bank.crash();
}

TEST_CASE_METHOD(Rig, "a peer reaches through any node what that node exposes, and no more") {
  start({"a", "b"});
  Options options{.peers = {{"a", "a:7000"}}};
  System& client = simulation.addNode("client", std::move(options), doNothing).system();
  const int number = tallyOn("b");
  const auto far = client.entities<Tally>("a/tally")[std::to_string(number)];
  CHECK(failsWith(simulation.blockOn(far.ask<Add>(1)), ErrorCode::NotFound, "not exposed"));

  System& door = nodes["a"]->system();
  door.expose(door.entities<Tally>("tally"));
  CHECK(must(simulation.blockOn(far.ask<Self>())) == Adder(far));
  // The reference names the node that the peer knows, and must not become a peer's on the way.
  REQUIRE(simulation.blockOn(far.ask<Pass>(far, 5)));
  simulation.advance(1s);
  CHECK(simulation.blockOn(far.ask<Read>()) == std::vector{5});
}

}  // namespace
}  // namespace perdure::simulated::cluster
