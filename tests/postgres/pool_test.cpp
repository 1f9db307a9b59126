// The journal behind PgBouncer.
#ifdef PERDURE_PGBOUNCER
#include "perdure/journal/postgres/postgres_journal.hpp"
#include "postgres/fixture.hpp"
#include "support/pgbouncer.hpp"

namespace perdure::test {
namespace {

TEST_CASE_METHOD(InPostgres, "a journal works through a pool in session mode") {
  PgBouncer pool(server, "pool_mode = session");
  BlockingJournal journal = openBlocking(pool.address(schema));
  for (std::uint64_t number = 1; number <= 3; ++number) {
    const auto waiting = journal.start(journal->waitForTag("t", number - 1));
    repeatUntil([&] { return journal.run(journal->head(ada)).has_value(); });
    journal.write({ada, events(number, number, {"t"})});
    CHECK(journal.await(waiting));
    journal.get(journal->saveSnapshot(ada, journal.head(ada).epoch, {number, &opaqueType(), "s"}));
    if (number == 1) journal.reopen();  // and so gets sessions that the pool has used before
    if (number == 2) {
      pool.restart();
      repeatUntil([&] { return journal.run(journal->head(ada)).has_value(); });
    }
  }
  CHECK(journal.payloads(ada) == numbered(1, 3));
  CHECK(must(verifyPostgres(pool.address(schema), {})).problems.empty());
}

TEST_CASE_METHOD(InPostgres, "a pool that shares sessions is refused by name, before any harm") {
  const std::string settings =
      GENERATE("pool_mode = transaction", "pool_mode = transaction\nserver_round_robin = 1",
               "pool_mode = statement");
  CAPTURE(settings);
  const PgBouncer pool(server, settings);
  CHECK(failsWith(open(pool.address(schema)), ErrorCode::Invalid, "pool_mode = session"));
  CHECK(
      failsWith(verifyPostgres(pool.address(schema), {}), ErrorCode::Invalid, "transaction mode"));
  CHECK(server.sql("select count(*) from pg_namespace where nspname = '" + schema + "'") == "0");
  CHECK(server.sql("select count(*) from pg_locks where locktype = 'advisory'") == "0");
}

TEST_CASE_METHOD(InPostgres, "a reply whose end lies in the buffer of TLS is not waited for") {
  // The server's TLS records fit into libpq's buffer; those of a proxy can be twice as large.
  const PgBouncer pool(server, "pool_mode = session\npkt_buf = 65536", PgBouncer::Tls::On);
  BlockingJournal journal = openBlocking(pool.address(schema));
  constexpr std::size_t count = 24;
  for (std::size_t index = 0; index < count; ++index)
    journal.write({ada, {{std::string(4'000, 'e')}}});
  const std::size_t opened = pool.log().size();
  for (int round = 0; round < 10; ++round) {
    for (std::size_t last = 1; last <= count; ++last) {
      REQUIRE(journal.payloads(ada, Stream::Events, 1, last).size() == last);
    }
  }
  // A read that is given up is repeated in a new session, which only the pool notices.
  CHECK(pool.log().find("client close request", opened) == std::string::npos);
}

}  // namespace
}  // namespace perdure::test
#endif
