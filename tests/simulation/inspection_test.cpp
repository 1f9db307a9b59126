// What an operator sees of actors and timers, and does to them.
#include "perdure/system/detail/inspection/inspector.hpp"
#include "simulation/inspection_rig.hpp"

namespace perdure::simulated::inspected {
namespace {

TEST_CASE_METHOD(Office, "inspection: a timer that fails is listed, retried and dropped") {
  script.redeliverAfter = 30s;
  script.others = Flaw::Errs;
  add("a");
  must(run(desk("ann").ask<Remind>(1, 2)));
  simulation.advance(1s);
  const StuckPage page = stuck();
  REQUIRE(page.items.size() == 2);
  const Stuck& first = page.items[0];
  CHECK(first.item == Item{Subject::Timer, "desk", "ann", "1"});
  CHECK(first.reason == "out of ink");
  CHECK(first.attempts == 1);
  CHECK(first.nextTry > first.since + 29s);
  CHECK(view("ann").timers.at(0).reason == "out of ink");

  script.others = Flaw::None;
  must(run(retryNow(system(), first.item)));
  must(choose(page.items[1].item, Decision::Abandon));
  simulation.advance(100ms);
  CHECK(notesOf("ann").kept == std::vector{1});
  CHECK(stuck().items.empty());
  CHECK(failsWith(run(retryNow(system(), first.item)), ErrorCode::NotFound));
  nodes["a"]->restart();
  simulation.advance(1min);
  CHECK(notesOf("ann").kept == std::vector{1});
}

TEST_CASE_METHOD(Office,
                 "inspection: a timer that makes its actor fail stays listed until it is dropped") {
  script.handling[1] = Flaw::Throws;
  add("a");
  must(run(desk("ann").ask<Remind>(1, 1)));
  simulation.advance(30s);
  const Stuck failed = only(Subject::Actor);
  CHECK(failed.trouble == Trouble::Failed);
  CHECK(says(failed.reason, "spilt ink"));
  CHECK(view("ann").phase == ActorPhase::Failed);
  for (int look = 0; look < 60; ++look) {
    simulation.advance(3s);
    REQUIRE(only(Subject::Actor).since == failed.since);
  }
  must(simulation.runUntil(
      [&, before = system().metrics().failures] { return system().metrics().failures > before; }));
  const Stuck timer = only(Subject::Timer);
  CHECK(timer.what == "inspected.note");
  must(choose(timer.item, Decision::Abandon));
  CHECK(stuck().items.empty());
  CHECK(notesOf("ann").kept.empty());
}

TEST_CASE_METHOD(
    Office,
    "inspection: an actor that cannot recover says why, also once unloaded, and can be purged") {
  add("a");
  must(run(desk("ann").ask<Note>(1)));
  Notes::unreadable = true;
  nodes["a"]->restart();
  const ActorView broken = view("ann");
  CHECK(says(broken.reason, "a bad build"));
  CHECK(broken.state.empty());
  CHECK(broken.lastEvent == 1);
  simulation.advance(3min);
  REQUIRE(system().metrics().loadedActors == 0);
  CHECK(says(only().reason, "cannot recover"));
  CHECK(failsWith(run(restart(system(), "desk", "ann")), ErrorCode::Unavailable));

  must(run(purge(system(), "desk", "ann")));
  CHECK(stuck().items.empty());
  nodes["a"]->restart();
  CHECK(notesOf("ann").kept.empty());
  CHECK(view("ann").deletedUpTo == 1);
}

TEST_CASE_METHOD(Office,
                 "inspection: an entity or a spawned actor that has failed can be restarted") {
  const bool spawned = GENERATE(false, true);
  if (spawned) hostMore = [this](System& started) { started.spawn<Desk>("ann", &script); };
  script.starts = false;
  add("a");
  const ActorRef<Desk> ann = spawned ? system().remote<Desk>("/ann") : desk("ann");
  REQUIRE(!run(ann.ask<Note>(1)));
  const Stuck failed = only();
  CHECK(failed.trouble == Trouble::Failed);
  CHECK(says(failed.reason, "no licence"));
  script.starts = true;
  must(run(restart(system(), failed.item.kind, failed.item.id)));
  CHECK(run(ann.ask<Note>(2)));
  CHECK(stuck().items.empty());
}

TEST_CASE_METHOD(Office,
                 "inspection: an actor that hangs with a full mailbox is shown, and restarts with "
                 "its messages") {
  script.handling[2] = Flaw::Hangs;
  add("a", {.limits = {.mailbox = 3}});
  must(run(desk("ann").ask<Note>(1)));
  for (int number = 2; number <= 5; ++number) must(run(desk("ann").send<Note>(number)));
  const ActorView hung = view("ann");
  CHECK(hung.phase == ActorPhase::Running);
  CHECK(hung.queuedMessages == 3);
  CHECK(must(hung.state.as<Notes>()).kept == std::vector{1});
  must(run(snapshot(system(), "desk", "ann")));
  CHECK(view("ann").snapshots == std::vector<std::uint64_t>{1});
  must(run(restart(system(), "desk", "ann")));
  CHECK(notesOf("ann").kept == std::vector{1, 3, 4, 5});
}

TEST_CASE_METHOD(Office, "inspection: timers are overdue behind a handler that hangs") {
  script.handling[1] = Flaw::Hangs;
  add("a");
  must(run(desk("ann").ask<Remind>(1, 2)));
  simulation.advance(5s);
  CHECK(stuck().items.empty());
  simulation.advance(6s);
  const StuckPage page = stuck();
  REQUIRE(page.items.size() == 2);
  CHECK(page.items[1].trouble == Trouble::Overdue);
}

TEST_CASE_METHOD(Office, "inspection: a purge does not change the state under a handler") {
  script.handling[2] = Flaw::Dawdles;
  add("a");
  must(run(desk("ann").ask<Note>(1)));
  must(run(desk("ann").send<Note>(2)));
  must(run(desk("ann").send<Note>(3)));
  simulation.advance(100ms);
  must(run(purge(system(), "desk", "ann")));
  CHECK(script.seen == std::vector<std::size_t>{1, 1});
  CHECK(notesOf("ann").kept == std::vector{3});
  nodes["a"]->restart();
  CHECK(notesOf("ann").kept == std::vector{3});
}

TEST_CASE_METHOD(Office, "inspection: a view shows nothing that is not durable") {
  add("a");
  must(run(desk("ann").ask<Note>(1)));
  nodes["a"]->holdCommits();
  must(run(desk("ann").send<Note>(2)));
  simulation.advance(100ms);
  const ActorView waiting = view("ann");
  CHECK(waiting.state.empty());
  CHECK(waiting.phase == ActorPhase::Running);
  CHECK(says(waiting.reason, "not durable"));
  nodes["a"]->releaseCommits();
  CHECK(view("ann").stateAt == 2);
}

TEST_CASE_METHOD(Office, "inspection: an entity that failed before it stored can be restarted") {
  script.starts = false;
  add("a");
  REQUIRE(!run(desk("ann").ask<Note>(1)));
  simulation.advance(3min);
  REQUIRE(system().metrics().loadedActors == 0);
  CHECK(says(only().reason, "no licence"));
  CHECK(view("ann").phase == ActorPhase::Failed);
  script.starts = true;
  must(run(restart(system(), "desk", "ann")));
  CHECK(stuck().items.empty());
}

TEST_CASE_METHOD(Office, "inspection: a large state is omitted") {
  add("a");
  must(run(desk("ann").ask<Undone>(1, std::string(maxShownSize, 'x'))));
  CHECK(must(view("ann").state.as<Omitted>()).type == "inspected.notes");
}

TEST_CASE_METHOD(Office, "inspection: nothing is loaded or stored for an id that never stored") {
  add("a");
  const Item timer{Subject::Timer, "desk", "nobody", "1"};
  CHECK(failsWith(run(viewActor(system(), "desk", "nobody")), ErrorCode::NotFound));
  CHECK(failsWith(run(restart(system(), "desk", "nobody")), ErrorCode::NotFound));
  CHECK(failsWith(run(snapshot(system(), "desk", "nobody")), ErrorCode::NotFound));
  CHECK(failsWith(run(purge(system(), "desk", "nobody")), ErrorCode::NotFound));
  CHECK(failsWith(choose(timer, Decision::Abandon), ErrorCode::NotFound));
  CHECK(failsWith(choose(timer, Decision::Compensate), ErrorCode::Invalid));
  CHECK(failsWith(choose({Subject::Delivery, "desk", "nobody", "7"}, Decision::Abandon),
                  ErrorCode::Invalid));
  CHECK(failsWith(run(viewActor(system(), "desk", "")), ErrorCode::Invalid));
  CHECK(system().metrics().recoveries == 0);
  CHECK(system().metrics().committedRecords == 0);
}

TEST_CASE_METHOD(Office, "inspection: pages give each stuck thing once, oldest first") {
  script.redeliverAfter = 1min;
  script.others = Flaw::Errs;
  add("a", {.logLevel = LogLevel::Error});
  for (int sender = 0; sender < 30; ++sender) {
    must(run(desk(std::to_string(sender)).ask<Remind>(1, 99)));
    post(std::to_string(sender), {"gone", "bob", 1, 2});
  }
  simulation.advance(1s);
  const StuckPage all = stuck({.limit = 10'000});
  REQUIRE(all.items.size() == 3000);
  CHECK(std::ranges::adjacent_find(all.items, std::greater_equal(), positionOf) == all.items.end());
  const StuckPage second = stuck({.after = positionOf(all.items[49]), .limit = 50});
  CHECK(std::ranges::equal(second.items, std::span(all.items).subspan(50, 50), {}, positionOf,
                           positionOf));
  REQUIRE(second.counts.size() == 2);
  CHECK(second.counts[0].count == 30);
  CHECK(second.counts[1].count == 2970);
  CHECK(stuck({.contains = "gone"}).items.size() == 30);
  CHECK(stuck({.kind = "chair"}).items.empty());
}

TEST_CASE_METHOD(Office,
                 "inspection: a peer whose store has changed is listed until it is accepted") {
  add("a");
  add("b");
  post("ann", {"b/desk", "bob", 1, 1});
  simulation.advance(5s);
  nodes["b"]->restartEmpty();
  post("ann", {"b/desk", "bob", 2, 2});
  simulation.advance(10s);
  CHECK(only(Subject::Peer).item.id == "b");
  CHECK(must(run(viewCluster(system()))).nodes.at(0).peers.at(0).storeChanged);
  must(run(acceptPeerStore(system(), "b")));
  CHECK(stuck({.subject = Subject::Peer}).items.empty());
  CHECK(failsWith(run(acceptPeerStore(system(), "b")), ErrorCode::NotFound));
  simulation.advance(1s);
  asked = "b";
  CHECK(notesOf("bob").kept == std::vector{2});
}

TEST_CASE_METHOD(Office, "inspection: any node answers and acts for its whole cluster") {
  startCluster();
  for (int sender = 0; sender < 12; ++sender) post(std::to_string(sender), {"gone", "bob", 1, 1});
  simulation.advance(15s);
  asked = GENERATE("a", "c");
  const StuckPage page = stuck();
  CHECK(page.gaps.empty());
  REQUIRE(page.items.size() == 12);
  for (const Stuck& each : page.items) {
    CHECK(each.node == store.ownerOf("desk", each.item.id));
    CHECK(view(each.item.id).node == each.node);
    must(choose(each.item, Decision::Abandon));
  }
  CHECK(stuck().items.empty());
  CHECK(hostedKinds(system()).size() == 1);

  const ClusterView cluster = must(run(viewCluster(system())));
  REQUIRE(cluster.nodes.size() == 3);
  simulation.advance(100ms);
  std::uint64_t loaded = 0;
  for (const NodeView& node : cluster.nodes) {
    CHECK(node.problem.empty());
    CHECK(node.self == (node.name == asked));
    CHECK(node.partitions.size() == 4);
    CHECK(node.threads == 2);
    loaded += nodes[node.name]->system().metrics().loadedActors;
  }
  CHECK(loaded == 12);
}

TEST_CASE_METHOD(Office,
                 "inspection: a node that does not answer leaves a gap, and nothing counts twice "
                 "as its partitions move") {
  startCluster();
  std::string away;
  for (int sender = 0; sender < 12; ++sender) {
    post(std::to_string(sender), {"gone", "bob", 1, 1});
    if (store.ownerOf("desk", std::to_string(sender)) == "b") away = std::to_string(sender);
  }
  simulation.advance(15s);
  nodes["b"]->pause();
  const Duration before = simulation.elapsed();
  CHECK(says(stuck().gaps.at(0), "\"b\" did not answer"));
  CHECK(!must(run(viewCluster(system()))).nodes.at(1).problem.empty());
  CHECK(says(view(away).reason, "did not answer"));
  CHECK(simulation.elapsed() - before < 7s);

  simulation.advance(30s);
  nodes["b"]->resume();
  for (int look = 0; look < 100; ++look) {
    const StuckPage page = stuck();
    REQUIRE(std::ranges::adjacent_find(page.items, {}, &Stuck::item) == page.items.end());
    simulation.advance(look * 5ms);
  }
  CHECK(stuck().items.size() == 12);
}

TEST_CASE_METHOD(Office, "inspection: no peer reaches an inspector") {
  startCluster();
  add("outsider");
  asked = "outsider";
  must(system().setPeer("a", nodes["a"]->address()));
  const auto inspector = system().entities<Inspecting>("a/" + std::string(inspectorKind))["0"];
  CHECK(failsWith(run(inspector.ask<ReportNode>()), ErrorCode::NotFound));
}

}  // namespace
}  // namespace perdure::simulated::inspected
