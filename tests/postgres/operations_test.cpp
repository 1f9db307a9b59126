// What a server's operator, and its other users, do while a journal is open.
#include <fmt/format.h>

#include "postgres/fixture.hpp"
#include "postgres/relay.hpp"

namespace perdure::test {
namespace {

/// Runs one statement on the shared server now, and another when the test ends.
class Arrangement {
 public:
  Arrangement(const std::string& make, std::string undo) : undo_(std::move(undo)) {
    PostgresServer::shared().sql(make);
  }
  Arrangement(const Arrangement&) = delete;
  Arrangement& operator=(const Arrangement&) = delete;
  ~Arrangement() { CHECK_NOTHROW(PostgresServer::shared().sql(undo_)); }

 private:
  std::string undo_;
};

TEST_CASE_METHOD(InPostgres, "a publication of all tables stops nothing") {
  BlockingJournal journal = openBlocking(address);
  const Arrangement publication("create publication capture for all tables",
                                "drop publication capture");
  CHECK(server
            .sql(fmt::format(R"(
      select relname from pg_class c
      where relnamespace = '{}'::regnamespace and relkind = 'r' and relreplident <> 'f'
        and not exists (select from pg_index where indrelid = c.oid and indisprimary))",
                             schema))
            .empty());
  journal.write({ada, events(1, 1, {"t"})});
  server.sql(endSessions);
  journal.write({ada, events(2, 2, {"t"})});
  journal.get(journal->saveSnapshot(ada, 1, {1, &opaqueType(), "state"}));
  journal.get(journal->deleteEvents(ada, 1, 1));
  journal.get(journal->leases()->leave());
  journal.reopen();
  CHECK(journal.payloads(ada, Stream::Events, 2) == numbered(2, 2));
  CHECK(open(server.address(server.freshSchema())));
}

TEST_CASE_METHOD(InPostgres, "writes, reads and leases follow a switchover") {
  PostgresServer primary;
  const PostgresServer standby(PostgresServer::StandbyOf{primary});
  const std::string both = primary.address(schema, {primary.port(), standby.port()});
  BlockingJournal writer = openBlocking(both, "writer");
  BlockingJournal reader = openBlocking(both, "reader");
  BlockingJournal idler = openBlocking(both, "idler");
  writer.write({ada, events(1, 1)});
  CHECK(reader.payloads(ada) == numbered(1, 1));

  primary.switchOverTo(standby);
  writer.write({ada, events(2, 2), {}, Numbers{1, 0}, 1});
  // This one writes nothing, so no error tells it that its server has fallen behind.
  CHECK(reader.payloads(ada) == numbered(1, 2));
  CHECK(beat(idler, idler.claim()).partitions[0] == LeaseView::Partition{"writer", 1});
  CHECK(standby.sql(fmt::format("select last_event from {}.heads", schema)) == "2");
}

TEST_CASE_METHOD(InPostgres, "a node keeps its partitions when only its sessions end") {
  BlockingJournal one = openBlocking(address, "one");
  BlockingJournal two = openBlocking(address, "two");
  one.write({ada, events(1, 1)});
  SECTION("because a backend crashed") { server.crashBackend(); }
  SECTION("because an operator ended them") {
    server.sql(endSessions);
    server.awaitSql("select count(*) from pg_locks where locktype = 'advisory'", "0");
  }
  CHECK(beat(two, two.claim()).partitions[0] == LeaseView::Partition{"one", 1});
  CHECK(one.tryWrite({ada, events(2, 2), {}, Numbers{1, 0}, 1}));
  CHECK(two.payloads(ada) == numbered(1, 2));
}

TEST_CASE_METHOD(InPostgres, "a listener that does not read is cut off, and then catches up") {
  Relay relay(server.port());
  BlockingJournal writer = openBlocking(address, "writer");
  BlockingJournal paused = openBlocking(server.address(schema, {relay.port()}), "paused");
  relay.arm("listen perdure_", Relay::Fault::StallAfter);
  const auto waiting = paused.start(paused->waitForTag("t", 0));
  const std::string listening =
      "select substr(query, 8) from pg_stat_activity "
      "where query like 'listen perdure%' and state = 'idle'";
  repeatUntil([&] { return !server.sql(listening).empty(); });

  // As much as thousands of commits send, which is more than the sockets hold.
  server.sql(fmt::format(
      "select count(pg_notify('{}', lpad(n::text, 6000, '0'))) from generate_series(1, 4000) n",
      server.sql(listening)));
  server.awaitSql("select count(*) from pg_stat_activity where wait_event = 'ClientWrite'", "1");
  CHECK(server.sql("select pg_notification_queue_usage() > 0") == "t");
  repeatUntil([&] {
    beat(writer, writer.claim());
    return server.sql("select pg_notification_queue_usage()") == "0";
  });

  writer.write({ada, events(1, 1, {"t"})});
  relay.release();
  CHECK(paused.await(waiting));
  const auto next = paused.start(paused->waitForTag("t", 1));
  writer.write({ada, events(2, 2, {"t"})});
  CHECK(paused.await(next));
}

TEST_CASE_METHOD(InPostgres, "while others fill the queue of notifications, commits go round it") {
  // The real queue holds 8 GB, so the server's two functions are made to act as if it were full.
  const Arrangement full(R"(
      alter function pg_notification_queue_usage rename to real_usage;
      alter function pg_notify rename to real_notify;
      create function pg_catalog.pg_notification_queue_usage() returns float8 return 1;
      create function pg_catalog.pg_notify(text, text) returns void language plpgsql as
        'begin raise program_limit_exceeded; end')",
                         R"(
      drop function pg_notification_queue_usage, pg_notify;
      alter function real_usage rename to pg_notification_queue_usage;
      alter function real_notify rename to pg_notify)");
  BlockingJournal writer = openBlocking(address, "writer");
  BlockingJournal reader = openBlocking(address, "reader");
  for (std::uint64_t number = 1; number <= 2; ++number) {
    const auto waiting = reader.start(reader->waitForTag("t", number - 1));
    for (int trip = 0; trip < 5; ++trip) reader.head(ada);
    writer.write({ada, events(number, number, {"t"})});
    repeatUntil([&] { return waiting->has_value(); });
    CHECK(**waiting);
  }
}

TEST_CASE_METHOD(InPostgres, "an error of the server says whether trying again can help") {
  const auto [condition, code] = GENERATE(table<std::string, ErrorCode>({
      {"connection_failure", ErrorCode::Unavailable},
      {"deadlock_detected", ErrorCode::Unavailable},
      {"out_of_memory", ErrorCode::Unavailable},
      {"lock_not_available", ErrorCode::Unavailable},
      {"query_canceled", ErrorCode::Unavailable},
      {"io_error", ErrorCode::Unavailable},
      {"read_only_sql_transaction", ErrorCode::Unavailable},
      {"disk_full", ErrorCode::Full},
      {"program_limit_exceeded", ErrorCode::Full},
      {"data_corrupted", ErrorCode::Corrupt},
      {"feature_not_supported", ErrorCode::Invalid},
      {"numeric_value_out_of_range", ErrorCode::Invalid},
      {"check_violation", ErrorCode::Invalid},
      {"undefined_table", ErrorCode::Invalid},
      {"object_not_in_prerequisite_state", ErrorCode::Invalid},
      {"raise_exception", ErrorCode::Invalid},
  }));
  BlockingJournal journal = openBlocking(address);
  server.sql(fmt::format(R"(
      set search_path = {};
      create function refuse() returns trigger language plpgsql as 'begin raise {}; end';
      create trigger refuse before insert on runs execute function refuse())",
                         schema, condition));
  CHECK(failsWith(journal.tryWrite({ada, events(1, 1)}), code, condition));
  CHECK(journal.payloads(ada).empty());
}

TEST_CASE_METHOD(InPostgres, "a database that does not exist is no outage") {
  const auto opened = open(address + "&dbname=absent");
  CHECK(failsWith(opened, ErrorCode::Invalid, "database \"absent\" does not exist"));
}

TEST_CASE_METHOD(InPostgres, "no timeout that the server sets for its users ends a long write") {
  BlockingJournal journal = openBlocking(address);
  journal.close();
  // Each of them that this server has; transaction_timeout came with PostgreSQL 17.
  const std::string options = server.sql(R"(
      select string_agg('-c' || name || '%3D300', '%20') from pg_settings
      where name in ('statement_timeout', 'transaction_timeout', 'lock_timeout'))");
  server.sql(fmt::format(R"(
      set search_path = {};
      create function dawdle() returns trigger language plpgsql as
        'begin perform pg_sleep(0.4); return null; end';
      create trigger dawdle before insert on runs execute function dawdle())",
                         schema));
  CHECK(openBlocking(address + "&options=" + options).tryWrite({ada, events(1, 1)}));
}

}  // namespace
}  // namespace perdure::test
