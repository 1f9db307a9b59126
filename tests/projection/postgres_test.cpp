// Projections into a real PostgreSQL database.
#include <fmt/format.h>

#include <filesystem>
#include <perdure/projection/postgres.hpp>

#include "projection/shops.hpp"
#include "support/postgres_server.hpp"
#include "support/temp_dir.hpp"

#ifdef PERDURE_POSTGRES_BIN
namespace perdure::test::shops {
namespace {

using projection::Transaction;

/// "x" breaks a check, "y" a constraint that is deferred, and "z" a statement whose error is
/// caught.
void addRow(Transaction& transaction, const Stored<Sold>& stored) {
  const std::string& item = std::get<Sold>(stored.event).item;
  transaction.execute("insert into sold values ($1, $2, $3, $4, $5)", transaction.generation(),
                      stored.offset.position(), item, stored.time,
                      item == "y" ? std::optional(1) : std::nullopt);
  if (item != "z") return;
  try {
    transaction.execute("select 1 / 0");
  } catch (const BadResult&) {  // NOLINT(bugprone-empty-catch): the mistake under test
  }
}

class Warehouse {
 public:
  Warehouse() {
    server.sql("create schema " + schema);
    database.address = server.address(schema);
    database.onBuild = [](Transaction& transaction) {
      transaction.execute("create table if not exists parents (id int primary key)");
      transaction.execute(R"(
          create table if not exists sold (
            generation int, position int, item text check (item <> 'x'), time timestamptz,
            parent int references parents deferrable initially deferred))");
    };
    database.onRebuilt = [](Transaction& transaction) {
      const auto rows = transaction.execute(
          "delete from sold where generation < $1 returning item, null", transaction.generation());
      if (rows.at(0) != Transaction::Row{"a", std::nullopt}) throw std::logic_error("wrong rows");
    };
  }

  /// Closes the last system, and opens that journal.
  Projection open(const std::string& journal = "store") {
    system.reset();
    system = must(
        System::start({.journal = directory / journal, .log = [](LogLevel, std::string_view) {}}));
    system->host<Shop>("shop");
    return must(projection::intoPostgres<Sold>(*system, "sold", "sales", database, addRow,
                                               {.retryAfter = 5ms, .maxRetryAfter = 50ms}));
  }
  template <class T>
  T get(Task<Result<T>> task) {
    return must(system->blockOn(timeout(2min, std::move(task))));
  }
  std::string sql(std::string_view statement) const {
    return server.sql(fmt::format(fmt::runtime(statement), schema));
  }
  std::string items() const {
    return sql("select string_agg(item, '' order by generation, position) from {}.sold");
  }

  PostgresServer& server = PostgresServer::shared();
  const std::string schema = server.freshSchema();
  projection::Database database;
  TempDir directory;
  std::unique_ptr<System> system;
};

TEST_CASE("rows are written once, though the journal forgets its progress and connections break") {
  Warehouse house;
  Projection sold = house.open();
  house.get(sold.pause());
  house.get(sell(*house.system, "a'c"));
  house.system.reset();
  std::filesystem::copy(house.directory / "store", house.directory / "earlier");

  sold = house.open();
  house.get(sold.resume());
  house.get(sold.caughtUp());
  CHECK(house.items() == "a'c");

  sold = house.open("earlier");
  house.get(sold.resume());
  house.get(sold.caughtUp());
  house.server.sql(
      "select pg_terminate_backend(pid, 60000) from pg_stat_activity where application_name = "
      "'perdure'");
  house.get(sell(*house.system, "d"));
  house.get(sold.caughtUp());
  CHECK(house.items() == "a'cd");
  CHECK(house.sql("select bool_and(time between now() - interval '1h' and now()) from {}.sold") ==
        "t");
}

TEST_CASE(
    "the offset in the database decides, when it is not the one that the projection expects") {
  Warehouse house;
  const Projection sold = house.open();
  house.get(sell(*house.system, "a"));
  house.get(sold.caughtUp());
  house.sql("delete from {0}.sold; update {0}.perdure_projections set position = ''");
  house.get(sell(*house.system, "b"));
  house.get(sold.caughtUp());
  CHECK(house.items() == "ab");
}

TEST_CASE("a statement that fails stops the projection at its event, with those before it stored") {
  Warehouse house;
  const Projection sold = house.open();
  house.get(sell(*house.system, "abxcydze"));
  for (const auto& [position, stored] : {std::pair(3U, "ab"), {5U, "abc"}, {7U, "abcd"}}) {
    const projection::Problem problem = problemOf(house.get(statusWhen(sold, isStopped)).live);
    CHECK(problem.position == position);
    CHECK(problem.reason.find("SQLSTATE") != std::string::npos);
    CHECK(house.items() == stored);
    house.get(sold.skip(position));
  }
  house.get(sold.caughtUp());
  CHECK(house.items() == "abcde");
}

TEST_CASE("a rebuild writes its own generation of rows, and then the old ones go") {
  Warehouse house;
  const Projection sold = house.open();
  house.get(sell(*house.system, "ab"));
  house.get(sold.caughtUp());
  house.get(sold.rebuild());
  house.get(sell(*house.system, "c"));
  house.get(statusWhen(sold, isRebuilt));
  house.get(sold.caughtUp());
  CHECK(house.items() == "abc");
  CHECK(house.sql("select distinct generation from {}.sold") == "2");
}

TEST_CASE("a database that is away is retried, and no error shows its password") {
  Warehouse house;
  house.database.address = house.server.address(house.schema, {freePort()});
  const Status status = house.get(statusWhen(house.open(), isRetrying));
  CHECK(problemOf(status.live).reason.find(house.server.password()) == std::string::npos);

  house.database.address = "host=db password=secret";
  const auto refused =
      projection::intoPostgres<Sold>(*house.system, "other", "sales", house.database, addRow);
  REQUIRE(failsWith(refused, ErrorCode::Invalid, "postgresql://"));
  CHECK(refused.error().message.find("secret") == std::string::npos);
}

}  // namespace
}  // namespace perdure::test::shops
#endif
