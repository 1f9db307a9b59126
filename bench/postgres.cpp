// The work of persist-many on a PostgreSQL server that the benchmark starts for itself.
#include "recorder.hpp"

#ifdef PERDURE_POSTGRES_BIN
#include <libpq-fe.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "failover.hpp"
#include "support/postgres_server.hpp"
#endif

namespace perdure::bench {
namespace {

#ifdef PERDURE_POSTGRES_BIN
class CopyClient {
 public:
  explicit CopyClient(const std::string& address)
      : connection_(PQconnectdb(address.c_str()), PQfinish) {
    check(PQstatus(connection_.get()) == CONNECTION_OK);
  }

  /// Gives the first value of the answer, if it has one.
  std::string execute(const char* statement) { return take(PQexec(connection_.get(), statement)); }

  /// One transaction. `rows` are in the binary format, without its header and trailer.
  void copy(const char* statement, std::string_view rows) {
    using namespace std::string_view_literals;
    execute(statement);
    for (const auto part : {"PGCOPY\n\377\r\n\0\0\0\0\0\0\0\0\0"sv, rows, "\377\377"sv}) {
      check(PQputCopyData(connection_.get(), part.data(), static_cast<int>(part.size())) == 1);
    }
    check(PQputCopyEnd(connection_.get(), nullptr) == 1);
    while (PGresult* result = PQgetResult(connection_.get())) take(result);
  }

 private:
  void check(bool succeeded) const {
    if (!succeeded) throw std::runtime_error(PQerrorMessage(connection_.get()));
  }
  std::string take(PGresult* result) const {
    const std::unique_ptr<PGresult, void (*)(PGresult*)> owner(result, PQclear);
    check(PQresultStatus(result) != PGRES_FATAL_ERROR);
    return PQntuples(result) > 0 ? PQgetvalue(result, 0, 0) : "";
  }

  std::unique_ptr<PGconn, void (*)(PGconn*)> connection_;
};

Sample bareCopy(const std::string& address, const Job& job) {
  CopyClient client(address);
  client.execute(
      "create table events (actor bigint, number bigint, bytes bytea, primary key (actor, "
      "number))");
  const std::string event = encode(Noted::ofSize(job.eventSize));
  std::string rows;
  Sample sample = timeCommits(job, [&](std::size_t first, std::size_t count) {
    rows.clear();
    for (std::uint64_t actor = 0; actor < count; ++actor) {
      appendBigEndian<std::uint16_t>(rows, 3);
      for (const std::uint64_t number : {actor, std::uint64_t{first / job.width + 1}}) {
        appendBigEndian<std::uint32_t>(rows, sizeof number);
        appendBigEndian(rows, number);
      }
      appendBigEndian(rows, static_cast<std::uint32_t>(event.size()));
      rows += event;
    }
    client.copy("copy events from stdin (format binary)", rows);
  });
  expect(client.execute("select count(*) from events") == std::to_string(job.events),
         "the table to hold every event");
  return sample;
}

/// Each run has a fresh server, with its files on the disk being measured.
template <class Work>
Measure withServer(Work work) {
  return [work](const std::string& directory) {
    // The server makes its directory there, and runs as another user if this is root.
    ::setenv("TMPDIR", directory.c_str(), 1);  // NOLINT(concurrency-mt-unsafe): one thread so far
    for (const std::string& path : {directory, directory + "/.."}) {
      std::filesystem::permissions(path, std::filesystem::perms::others_exec,
                                   std::filesystem::perm_options::add);
    }
    test::PostgresServer server(16);
    server.sql("alter system set shared_buffers = '512MB'");
    server.sql("alter system set max_wal_size = '4GB'");
    server.crash();
    server.start();
    expect(server.sql("show fsync") == "on", "the server to sync");
    return work(server);
  };
}
#endif

void postgres([[maybe_unused]] Bench& bench) {
#ifdef PERDURE_POSTGRES_BIN
  const Job job{.events = bench.scaled(500'000, 100), .width = bench.scaled(10'000)};
  const auto ours = withServer([&](const test::PostgresServer& server) {
    return persistMany({.journal = server.address("bench")}, job);
  });
  const auto copy = withServer([&](const test::PostgresServer& server) {
    // Without its query, the address is one that libpq takes as it is.
    const std::string address = server.address("bench");
    return bareCopy(address.substr(0, address.find('?')), job);
  });
  bench.compare({.unit = "events/s", .ours = ours, .baselines = {{"binary COPY", copy}}});

  for (const auto& fault : {std::pair("failover-kill", SIGKILL), {"failover-pause", SIGSTOP}}) {
    const auto failover = withServer([&](const test::PostgresServer& server) {
      return failOver(server.address("bench"), bench.scaled(1000, 100), fault.second);
    });
    bench.compare({.variant = fault.first, .unit = "ms", .lowerIsBetter = true, .ours = failover});
  }
#else
  bench.reportMissing("libpq-dev and postgresql");
#endif
}

const Benchmark postgresBenchmark("postgres", "persist-many on PostgreSQL, and failover", postgres);

}  // namespace
}  // namespace perdure::bench
