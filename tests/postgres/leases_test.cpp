#include "postgres/fixture.hpp"
#include "postgres/relay.hpp"

namespace perdure::test {
namespace {

LeaseView::Partition placeOf(BlockingJournal& node, const LeaseView& view, const std::string& key) {
  return view.partitions.at(node->leases()->partitionOf(ActorKey(key)));
}

Strings namesIn(const LeaseView& view) {
  Strings names;
  for (const LeaseView::Node& node : view.nodes) names.push_back(node.name);
  return names;
}

/// Moves the partition of `key` between two live nodes.
void handOver(BlockingJournal& from, BlockingJournal& to, const std::string& key) {
  Heartbeat release = from.claim();
  release.take.clear();
  release.release = {from->leases()->partitionOf(ActorKey(key))};
  InPostgres::beat(from, release);
  InPostgres::beat(to, to.claim());
}

TEST_CASE_METHOD(InPostgres, "a live node keeps its partitions until it releases them") {
  BlockingJournal one = openBlocking(address, "one");
  BlockingJournal two = openBlocking(address, "two");
  Heartbeat heartbeat = two.claim();
  heartbeat.address = "127.0.0.1:7";
  heartbeat.release = heartbeat.take;
  LeaseView view = beat(two, heartbeat);
  REQUIRE(namesIn(view) == Strings{"one", "two"});
  CHECK(view.nodes[1] == LeaseView::Node{"two", heartbeat.incarnation, "127.0.0.1:7"});
  CHECK(view.partitions == std::vector(defaultPartitionCount, LeaseView::Partition{"one", 1}));
  CHECK(two.head(ada).epoch == 0);
  for (const std::uint64_t epoch : {0, 1}) {
    CHECK(failsWith(two.tryWrite({ada, events(1, 1), {}, {}, epoch}), ErrorCode::Fenced));
  }

  one.write({ada, events(1, 1)});
  handOver(one, two, ada);
  view = beat(one, one.claim());
  CHECK(placeOf(one, view, ada) == LeaseView::Partition{"two", 2});
  CHECK(placeOf(one, view, bob) == LeaseView::Partition{"one", 1});
  CHECK(failsWith(one.tryWrite({ada, events(2, 2), {}, {}, 1}), ErrorCode::Fenced));
  two.write({ada, events(2, 2)});

  handOver(two, one, ada);
  one.write({ada, events(3, 3)});
  CHECK(two.payloads(ada) == numbered(1, 3));
}

TEST_CASE_METHOD(InPostgres, "a node whose lease ran out keeps what nobody took, and only that") {
  BlockingJournal one = openBlocking(address, "one");
  BlockingJournal two = openBlocking(address, "two");
  one.write({ada, events(1, 1)});
  letLeaseRunOut(one);
  Heartbeat heartbeat = two.claim();
  heartbeat.take = {two->leases()->partitionOf(ActorKey(ada))};
  const LeaseView view = beat(two, heartbeat);
  CHECK(namesIn(view) == Strings{"two"});
  CHECK(placeOf(two, view, bob) == LeaseView::Partition{"", 1});

  CHECK(failsWith(one.tryWrite({ada, events(2, 2), {}, {}, 1}), ErrorCode::Fenced));
  CHECK(failsWith(one.run(one->deleteEvents(ada, 1, 1)), ErrorCode::Fenced));
  CHECK(failsWith(one.run(one->saveSnapshot(ada, 1, {1, &opaqueType(), ""})), ErrorCode::Fenced));
  CHECK(placeOf(one, beat(one, one.claim()), bob) == LeaseView::Partition{"one", 1});
  CHECK(one.tryWrite({bob, events(1, 1), {}, {}, 1}));
}

TEST_CASE_METHOD(InPostgres, "the partitions of a node that left or is gone need no waiting") {
  BlockingJournal one = openBlocking(address, "one");
  BlockingJournal two = openBlocking(address, "two");
  one.get(one->leases()->leave());
  CHECK(namesIn(beat(two, two.claim())) == Strings{"two"});
  CHECK(two.head(ada).epoch == 2);

  two.close();  // its lease has an hour left
  repeatUntil([&] { return placeOf(one, beat(one, one.claim()), ada).owner == "one"; });
  CHECK(one.head(ada).epoch == 3);
}

TEST_CASE_METHOD(InPostgres, "a node on another machine keeps its lease when its sessions close") {
  BlockingJournal one = openBlocking(address, "one");
  BlockingJournal two = openBlocking(address, "two");
  server.sql("update " + schema + ".nodes set machine = 'elsewhere' where name = 'one'");
  one.close();
  server.awaitSql("select count(*) from " + schema + ".nodes where holder in (select id from " +
                      schema + ".sessions)",
                  "1");
  CHECK(placeOf(two, beat(two, two.claim()), ada) == LeaseView::Partition{"one", 1});
}

TEST_CASE_METHOD(InPostgres, "a lease that is renewed as it runs out is not also taken") {
  Relay relay(server.port());
  BlockingJournal late = openBlocking(server.address(schema, {relay.port()}), "late");
  BlockingJournal other = openBlocking(address, "other");
  letLeaseRunOut(late);
  relay.arm(commitMessage, Relay::Fault::Stall);
  const auto renewing = late.start(late->leases()->heartbeat(late.claim()));
  late.scheduler().tick();
  relay.awaitFault();
  const LeaseView theirs = beat(other, other.claim());
  relay.release();
  CHECK(placeOf(late, must(late.await(renewing)), ada).epoch == placeOf(other, theirs, ada).epoch);
}

TEST_CASE_METHOD(InPostgres, "a node that is paused in a heartbeat does not keep its partitions") {
  Relay relay(server.port());
  BlockingJournal paused = openBlocking(server.address(schema, {relay.port()}), "paused");
  BlockingJournal other = openBlocking(address, "other");
  letLeaseRunOut(paused);
  Heartbeat heartbeat = paused.claim();
  heartbeat.lease = 2s;
  relay.arm(commitMessage, Relay::Fault::Stall);
  const auto renewing = paused.start(paused->leases()->heartbeat(heartbeat));
  paused.scheduler().tick();
  relay.awaitFault();
  repeatUntil([&] { return placeOf(other, beat(other, other.claim()), ada).owner == "other"; });
  relay.release();
  CHECK_FALSE(paused.await(renewing));
}

TEST_CASE_METHOD(InPostgres, "a new incarnation waits for the old one, and then fences it") {
  BlockingJournal old = openBlocking(address, "node");
  const auto journal = must(open(address));
  Heartbeat joining = old.claim();
  ++joining.incarnation;
  const auto join = [&] { return old.get(journal->leases()->heartbeat(joining)); };
  CHECK(join().find("node", joining.incarnation) == nullptr);
  CHECK(beat(old, old.claim()).nodes.at(0).replaced);
  CHECK(placeOf(old, join(), ada) == LeaseView::Partition{"node", 1});
  old.write({ada, events(1, 1)});

  SECTION("until it leaves") { old.get(old->leases()->leave()); }
  SECTION("until its lease runs out") { letLeaseRunOut(old); }
  const LeaseView view = join();
  CHECK(view.nodes == std::vector{LeaseView::Node{"node", joining.incarnation, "", false}});
  CHECK(placeOf(old, view, ada) == LeaseView::Partition{"node", 2});
  CHECK(failsWith(old.run(old->leases()->heartbeat(old.claim())), ErrorCode::Fenced, "node node"));
  CHECK(failsWith(old.tryWrite({ada, events(2, 2), {}, {}, 1}), ErrorCode::Fenced));
  old.get(old->leases()->leave());
  CHECK(old.get(journal->head(ada)).epoch == 2);

  old.get(journal->leases()->leave());
  CHECK(placeOf(old, beat(old, old.claim()), ada) == LeaseView::Partition{"node", 3});
}

TEST_CASE_METHOD(InPostgres, "a node paused within a transaction neither blocks nor stores") {
  const std::string marker = GENERATE(std::string("PGCOPY"), commitMessage);
  CAPTURE(marker);
  Relay relay(server.port());
  BlockingJournal paused = openBlocking(server.address(schema, {relay.port()}), "paused");
  BlockingJournal other = openBlocking(address, "other");
  paused.write({ada, events(1, 1, {"t"})});
  letLeaseRunOut(paused);
  relay.arm(marker, Relay::Fault::Stall);
  const auto stuck = paused.submit({{ada, {{"late", {"t"}}}}});
  relay.awaitFault();

  CHECK(placeOf(other, beat(other, other.claim()), ada) == LeaseView::Partition{"other", 2});
  other.write({ada, events(2, 2, {"t"})});
  relay.release();
  CHECK(paused.await(stuck).size() == 1);
  CHECK(paused.payloads(ada) == numbered(1, 2));
  CHECK(paused.tagged("t").size() == 2);
}

TEST_CASE_METHOD(InPostgres,
                 "a tag's reader never passes an event that another node commits late") {
  Relay relay(server.port());
  BlockingJournal slow = openBlocking(server.address(schema, {relay.port()}), "slow");
  BlockingJournal quick = openBlocking(address, "quick");
  handOver(slow, quick, bob);
  relay.arm(commitMessage, Relay::Fault::Stall);
  const auto first = slow.submit({{ada, {{"begun first", {"t"}}}}});
  relay.awaitFault();
  const auto second = quick.submit({{bob, {{"begun second", {"t"}}}}});
  server.awaitSql("select count(*) from pg_stat_activity where wait_event_type = 'Lock'", "1");
  CHECK(quick.tagged("t").empty());

  relay.release();
  CHECK(slow.await(first).empty());
  CHECK(quick.await(second).empty());
  const std::vector<TaggedEvent> tagged = quick.tagged("t");
  REQUIRE(tagged.size() == 2);
  CHECK(tagged[0].payload == "begun first");
  CHECK(tagged[1].position == 2);
}

TEST_CASE_METHOD(InPostgres, "a write on one node wakes a waiter on another") {
  BlockingJournal writer = openBlocking(address, "writer");
  BlockingJournal reader = openBlocking(address, "reader");
  for (std::uint64_t number = 1; number <= 5; ++number) {
    if (number == 3) server.sql(endSessions);
    const auto waiting = reader.start(reader->waitForTag("t", number - 1));
    for (int trip = 0; trip < 5; ++trip) reader.head(ada);
    writer.write({ada, events(number, number, {"t"})});
    CHECK(reader.await(waiting));
  }
}

}  // namespace
}  // namespace perdure::test
