#include <fmt/format.h>

#include "perdure/journal/postgres/postgres_journal.hpp"
#include "postgres/fixture.hpp"
#include "postgres/relay.hpp"

namespace perdure::test {
namespace {

TEST_CASE_METHOD(InPostgres, "a commit whose answer is lost is unknown, and the next read tells") {
  Relay relay(server.port());
  BlockingJournal journal = openBlocking(server.address(schema, {relay.port()}));
  journal.write({ada, events(1, 1)});
  relay.arm(commitMessage, Relay::Fault::CutAfter);
  CHECK(failsWith(journal.tryWrite({ada, events(2, 2)}), ErrorCode::OutcomeUnknown));
  CHECK(journal.head(ada).last.events == 2);
  journal.write({ada, events(3, 3)});
  CHECK(journal.payloads(ada) == numbered(1, 3));
  CHECK(log().find("connection was lost") != std::string::npos);
  CHECK(log().find(server.password()) == std::string::npos);
}

TEST_CASE_METHOD(InPostgres, "a commit that is still on its way cannot overtake a later read") {
  Relay relay(server.port());
  BlockingJournal journal = openBlocking(server.address(schema, {relay.port()}));
  journal.write({ada, events(1, 1)});
  const std::uint64_t epoch = journal.head(ada).epoch;
  journal.get(journal->deleteEvents(ada, epoch, 0));  // connects the session that deletes
  relay.arm(commitMessage, Relay::Fault::CutAndDelay);
  const bool deleting = GENERATE(false, true);
  if (deleting) {
    CHECK(failsWith(journal.run(journal->deleteEvents(ada, epoch, 1)), ErrorCode::OutcomeUnknown));
  } else {
    CHECK(failsWith(journal.tryWrite({ada, {{"late"}}}), ErrorCode::OutcomeUnknown));
  }
  CHECK(journal.payloads(ada) == numbered(1, 1));

  relay.release();
  server.awaitSql("select count(*) from pg_stat_activity where state = 'idle in transaction'", "0");
  CHECK(journal.payloads(ada) == numbered(1, 1));
}

TEST_CASE_METHOD(InPostgres, "a write that loses its connection before the commit is stored once") {
  Relay relay(server.port());
  BlockingJournal journal = openBlocking(server.address(schema, {relay.port()}));
  journal.write({ada, events(1, 1, {"t"})});
  relay.arm("PGCOPY", Relay::Fault::CutAndDelay);
  CHECK(journal.tryWrite({ada, events(2, 3, {"t"})}));
  CHECK(journal.payloads(ada) == numbered(1, 3));
  CHECK(journal.tagged("t").back().position == 3);
}

TEST_CASE_METHOD(InPostgres, "a server that stops answering is given up") {
  Relay relay(server.port());
  BlockingJournal journal =
      openBlocking(server.address(schema, {relay.port()}) + "&answer_timeout=1");
  relay.arm(commitMessage, Relay::Fault::Stall);
  CHECK(failsWith(journal.tryWrite({ada, events(1, 1)}), ErrorCode::OutcomeUnknown, "no answer"));
  repeatUntil([&] { return journal.run(journal->head(ada)).has_value(); });
  CHECK(journal.head(ada).last.events == 0);
}

TEST_CASE_METHOD(InPostgres, "sessions that were ended while idle are replaced unnoticed") {
  BlockingJournal journal = openBlocking(address);
  journal.write({ada, events(1, 1)});
  server.sql(endSessions);
  CHECK(beat(journal, journal.claim()).nodes.size() == 1);
  server.sql(endSessions);
  CHECK(journal.tryWrite({ada, events(2, 2), {}, Numbers{1, 0}, 1}));
  server.sql(endSessions);
  CHECK(journal.payloads(ada) == numbered(1, 2));
}

TEST_CASE_METHOD(InPostgres, "a journal outlasts a crash of its server, with its partitions") {
  BlockingJournal journal = openBlocking(address, "one");
  BlockingJournal other = openBlocking(address, "two");
  journal.write({ada, events(1, 1)});
  server.crash();
  const Result<void> written = journal.tryWrite({ada, events(2, 2), {}, Numbers{1, 0}, 1});
  const Result<Head> head = journal.run(journal->head(ada));
  server.start();
  CHECK(failsWith(written, ErrorCode::Unavailable, "could not connect"));
  CHECK(failsWith(head, ErrorCode::Unavailable));

  // The first node to return must not take the others for dead.
  CHECK(beat(other, other.claim()).partitions[0].owner == "one");
  repeatUntil([&] { return journal.run(journal->head(ada)).has_value(); });
  CHECK(journal.tryWrite({ada, events(2, 2), {}, Numbers{1, 0}, 1}));
  CHECK(journal.payloads(ada) == numbered(1, 2));
}

TEST_CASE_METHOD(InPostgres, "a journal whose address now leads to another store stops") {
  BlockingJournal journal = openBlocking(address);
  std::atomic<int> stops = 0;
  journal->onStopped([&](const Error&) { ++stops; });
  server.sql(fmt::format("update {}.store set id = 'other'; {}", schema, endSessions));
  CHECK(failsWith(journal.tryWrite({ada, events(1, 1), {}, Numbers{}, 1}), ErrorCode::Stopped));
  CHECK(failsWith(journal.run(journal->head(ada)), ErrorCode::Stopped));
  CHECK(stops == 1);
}

TEST_CASE_METHOD(InPostgres, "a damaged or missing row costs one actor, and verify names it") {
  BlockingJournal journal = openBlocking(address);
  for (const std::uint64_t number : {1, 2, 3}) journal.write({ada, events(number, number, {"t"})});
  journal.write({bob, events(1, 1)});
  journal.get(journal->saveSnapshot(bob, 1, {1, &opaqueType(), "state"}));
  CHECK(must(verifyPostgres(address, {})).problems.empty());

  const std::string damage = GENERATE("update {}.runs set frames = set_bit(frames, 100, 0)",
                                      "update {}.runs set time = time + 1", "delete from {}.runs");
  server.sql(fmt::format(fmt::runtime(damage), schema) + " where last_number = 2");
  CHECK(failsWith(journal.run(journal->read(ada, Stream::Events, 1, 3, 1000)), ErrorCode::Corrupt,
                  "event 2 of account/ada"));
  CHECK(failsWith(journal.run(journal->readTag("t", 0, 9, true)), ErrorCode::Corrupt, "event 2"));
  CHECK(journal.payloads(bob) == numbered(1, 1));
  server.sql(fmt::format("update {}.snapshots set bytes = 'stale'", schema));
  CHECK(failsWith(journal.run(journal->loadSnapshot(bob, 1)), ErrorCode::Corrupt, "account/bob"));

  const VerifyReport report = must(verifyPostgres(address, {}));
  REQUIRE(report.problems.size() == 2);
  CHECK(report.problems[0].key == ada);
  CHECK(report.problems[1].key == bob);
}

TEST_CASE_METHOD(InPostgres,
                 "nothing acknowledged is lost when the standby is promoted under load") {
  PostgresServer primary;
  PostgresServer standby(PostgresServer::StandbyOf{primary});
  const std::string both = primary.address(schema, {primary.port(), standby.port()});
  CHECK(failsWith(open(both + "&options=-csynchronous_commit%3Dlocal"), ErrorCode::Invalid,
                  "synchronous_commit = local"));
  BlockingJournal journal = openBlocking(both);

  struct Writer {
    std::string key;
    std::uint64_t submitted = 0;
    std::uint64_t acknowledged = 0;
  };
  std::vector<Writer> writers;
  for (const std::string& name : numbered(1, 20)) writers.push_back({ActorKey::make("load", name)});
  // Submits a long chain of writes, calls `meanwhile`, and returns how many were not acknowledged.
  const auto load = [&](const std::function<void()>& meanwhile) {
    std::vector<std::pair<Writer*, std::shared_ptr<BlockingJournal::Appended>>> inFlight;
    for (int round = 0; round < 60; ++round) {
      for (Writer& writer : writers) {
        const std::uint64_t number = ++writer.submitted;
        inFlight.emplace_back(
            &writer,
            journal.submit(
                {{writer.key, events(number, number, {"t"}), {}, Numbers{number - 1, 0}, 1}}));
      }
      if (round == 20) journal.await(inFlight.front().second);
      if (round == 30) meanwhile();
    }
    std::size_t failed = 0;
    for (const auto& [writer, appended] : inFlight) {
      if (journal.await(appended).empty()) {
        writer->acknowledged = appended->batch.writes[0].expected.events + 1;
      } else {
        ++failed;
      }
    }
    return failed;
  };

  CHECK(load([&] { primary.crash(); }) > 0);
  standby.promote();
  repeatUntil(
      [&] { return journal.run(journal->leases()->heartbeat(journal.claim())).has_value(); });
  for (Writer& writer : writers) {
    const Head head = journal.head(writer.key);
    CHECK((head.last.events >= writer.acknowledged && head.epoch == 1));
    writer.submitted = head.last.events;
  }
  CHECK(load([] {}) == 0);

  std::uint64_t total = 0;
  for (const Writer& writer : writers) {
    CHECK(journal.payloads(writer.key) == numbered(1, writer.submitted));
    total += writer.submitted;
  }
  CHECK(journal.tagged("t").size() == total);
  CHECK(log().find(primary.password()) == std::string::npos);
}

TEST_CASE_METHOD(InPostgres, "a commit that no standby has is neither acknowledged nor read") {
  BlockingJournal journal = openBlocking(address);
  journal.write({ada, events(1, 1)});
  server.set("synchronous_standby_names", "absent");
  // The checkpointer tells the sessions to wait, some time after the reload.
  std::shared_ptr<BlockingJournal::Appended> appended;
  std::uint64_t last = 1;
  repeatUntil([&] {
    if (!appended || appended->rank != 0) {
      ++last;
      appended = journal.submit({{ada, events(last, last)}});
    }
    return server.sql(
               "select pg_cancel_backend(pid) from pg_stat_activity "
               "where wait_event = 'SyncRep'") == "t";
  });
  const auto failures = journal.await(appended);
  const auto reading = journal.start(journal->head(ada));
  journal.scheduler().tick();
  server.awaitSql("select count(*) from pg_stat_activity where wait_event = 'SyncRep'", "1");
  journal.scheduler().tick();
  CHECK(!reading->has_value());
  server.set("synchronous_standby_names", "");

  REQUIRE(failures.size() == 1);
  CHECK(failures[0].error.code == ErrorCode::OutcomeUnknown);
  CHECK(must(journal.await(reading)).last.events == last);
}

}  // namespace
}  // namespace perdure::test
