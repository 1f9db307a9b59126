#include "peers/peers.hpp"

#ifdef PERDURE_BENCH_SQLITE
#include <sqlite3.h>

#include <memory>
#endif

namespace perdure::bench {

Baseline sqlite([[maybe_unused]] const Job& job, [[maybe_unused]] const std::string& event) {
  Baseline baseline{.name = "SQLite", .package = "libsqlite3-dev"};
#ifdef PERDURE_BENCH_SQLITE
  baseline.measure = [=](const std::string& directory) {
    sqlite3* db = nullptr;
    const auto check = [&](int code, int expected = SQLITE_OK) {
      if (code != expected) throw std::runtime_error(std::string("SQLite: ") + sqlite3_errmsg(db));
    };
    check(sqlite3_open((directory + "/events.db").c_str(), &db));
    const std::unique_ptr<sqlite3, int (*)(sqlite3*)> closer(db, sqlite3_close);
    check(sqlite3_exec(db,
                       "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL;"
                       "CREATE TABLE events (number INTEGER PRIMARY KEY, bytes BLOB)",
                       nullptr, nullptr, nullptr));
    sqlite3_stmt* insert = nullptr;
    check(sqlite3_prepare_v2(db, "INSERT INTO events (bytes) VALUES (?)", -1, &insert, nullptr));
    const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> finalizer(insert, sqlite3_finalize);
    check(sqlite3_bind_blob64(insert, 1, event.data(), event.size(), SQLITE_STATIC));

    Sample sample = timeCommits({.events = job.events}, [&](std::size_t, std::size_t) {
      check(sqlite3_step(insert), SQLITE_DONE);
      check(sqlite3_reset(insert));
    });
    expect(std::cmp_equal(sqlite3_last_insert_rowid(db), job.events), "SQLite to hold every event");
    return sample;
  };
#endif
  return baseline;
}

}  // namespace perdure::bench
