// Nodes under load while their operator works on them, on their server and on its pool.
#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <set>

#include "cluster/bank.hpp"
#include "support/catch.hpp"
#include "support/pgbouncer.hpp"
#include "support/postgres_server.hpp"

namespace perdure::test::bank {
namespace {

using namespace std::chrono_literals;

constexpr const char* endAllSessions =
    "select pg_terminate_backend(pid) from pg_stat_activity where application_name = 'perdure'";

/// Nodes in this process. Through each of them, every account is read all the time and credited now
/// and then, so a node that went on serving an account after another had would be caught.
class BusyNodes {
 public:
  explicit BusyNodes(std::string journal) : journal_(std::move(journal)) {
    start("a");
    start("b");
    awaitService();
  }

  /// An earlier node of that name is left running, with its clients.
  System& start(const std::string& name) {
    Options options = memberOptions(journal_, name);
    options.listen = "127.0.0.1:0";
    options.threads = 2;
    options.cluster.lease = 3s;
    options.log = [](LogLevel, std::string_view) {};
    System& system = *systems_.emplace_back(must(System::start(std::move(options))));
    const Entities<Account> accounts = system.host<Account>("account");
    for (std::size_t number = 0; number < accounts_.size(); ++number) {
      const auto account = accounts[std::to_string(number)].withTimeout(2s);
      system.launch(visit(account, accounts_.at(number)), [](const Result<void>&) {});
    }
    return *(current_[name] = &system);
  }
  System& operator[](const std::string& name) { return *current_.at(name); }

  /// Until both nodes have their shares, and every account has been credited and read again.
  void awaitService() {
    pollUntil("equal shares", [&] {
      return std::ranges::all_of(
          current_, [](const auto& node) { return node.second->metrics().partitions == 32; });
    });
    for (Expected& account : accounts_) {
      const std::size_t before = acknowledgedFor(account);
      pollUntil("writes", [&] { return acknowledgedFor(account) >= before + 2; });
    }
  }

  void audit() {
    awaitService();
    stopping_ = true;
    CHECK(staleReads_ == 0);
    CHECK(reads_ > 0);
    System& system = (*this)["a"];
    for (std::size_t number = 0; number < accounts_.size(); ++number) {
      std::unique_lock lock(mutex_);
      const Expected expected = accounts_.at(number);
      lock.unlock();
      auto events = system.eventsById<Entry>("account", std::to_string(number));
      std::vector<std::uint64_t> stored;
      for (bool more = true; more;) {
        const auto page = must(system.blockOn(events.poll()));
        for (const auto& each : page) stored.push_back(std::get<Entry>(each.event).token);
        more = !page.empty();
      }
      std::ranges::sort(stored);
      CHECK(std::ranges::adjacent_find(stored) == stored.end());
      CHECK(std::ranges::includes(stored, expected.acknowledged));
      CHECK(std::ranges::none_of(stored,
                                 [&](auto token) { return expected.refused.contains(token); }));
    }
  }

 private:
  struct Expected {
    std::set<std::uint64_t> acknowledged;
    std::set<std::uint64_t> refused;
  };

  std::size_t acknowledgedFor(const Expected& account) {
    const std::scoped_lock lock(mutex_);
    return account.acknowledged.size();
  }

  Task<Result<void>> visit(ActorRef<Account> account, Expected& expected) {
    for (int round = 0; !stopping_; ++round) {
      const std::size_t known = acknowledgedFor(expected);
      const Result<Book> book = co_await account.ask<ShowBook>();
      if (book) ++(book->credits.size() >= known ? reads_ : staleReads_);
      co_await sleep(20ms);
      if (round % 4 != 0) continue;

      const std::uint64_t token = ++lastToken_;
      const Result<void> done = co_await account.ask<Entry>(token, 1);
      const std::scoped_lock lock(mutex_);
      if (done) {
        expected.acknowledged.insert(token);
      } else if (const ErrorCode code = done.error().code; code != ErrorCode::OutcomeUnknown &&
                                                           code != ErrorCode::TimedOut &&
                                                           code != ErrorCode::Cancelled) {
        expected.refused.insert(token);
      }
    }
    co_return {};
  }

  std::string journal_;
  std::mutex mutex_;  // guards the accounts
  std::array<Expected, 8> accounts_;
  std::atomic<std::uint64_t> lastToken_ = 0;
  std::atomic<int> reads_ = 0;
  std::atomic<int> staleReads_ = 0;
  std::atomic<bool> stopping_ = false;
  std::map<std::string, System*> current_;
  std::vector<std::unique_ptr<System>> systems_;  // last, so that their tasks end first
};

TEST_CASE("a rolling restart loses no write, doubles none and shows no old state") {
  PostgresServer& server = PostgresServer::shared();
  BusyNodes nodes(server.address(server.freshSchema()));
  const bool overlapping = GENERATE(true, false);
  for (const char* name : {"a", "b"}) {
    System& old = nodes[name];
    if (!overlapping) CHECK(old.shutdown(10s));
    nodes.start(name);
    CHECK(old.metrics().partitions == 0);
    if (overlapping) {
      pollUntil("the end of the old actors", [&] { return old.metrics().loadedActors == 0; });
      CHECK(failsWith(old.shutdown(10s), ErrorCode::Fenced, "has joined as node"));
    }
    nodes.awaitService();
  }
  nodes.audit();
}

TEST_CASE("a switchover loses no write, doubles none and shows no old state") {
  PostgresServer primary;
  const PostgresServer standby(PostgresServer::StandbyOf{primary});
  BusyNodes nodes(primary.address("bank", {primary.port(), standby.port()}));
  primary.switchOverTo(standby);
  nodes.audit();
}

TEST_CASE("a backend's crash loses no write, doubles none and shows no old state") {
  PostgresServer& server = PostgresServer::shared();
  BusyNodes nodes(server.address(server.freshSchema()));
  server.crashBackend();
  nodes.audit();
}

TEST_CASE("a publication loses no write, doubles none and shows no old state") {
  PostgresServer server;
  server.sql("create publication capture for all tables");
  BusyNodes nodes(server.address("bank"));
  server.sql(endAllSessions);
  nodes.audit();
}

#ifdef PERDURE_PGBOUNCER
TEST_CASE("a restart of PgBouncer loses no write, doubles none and shows no old state") {
  PostgresServer& server = PostgresServer::shared();
  PgBouncer pool(server, "pool_mode = session");
  BusyNodes nodes(pool.address(server.freshSchema()));
  pool.restart();
  nodes.audit();
}
#endif

TEST_CASE("a node without a name answers no read once another can have taken its journal") {
  PostgresServer& server = PostgresServer::shared();
  const std::string schema = server.freshSchema();
  server.sql("create role " + schema + " superuser login password 'pw'");
  const std::string address = server.address(schema);
  Options options{.journal = "postgresql://" + schema + ":pw" + address.substr(address.find('@')),
                  .cluster = {.lease = 1s},
                  .log = [](LogLevel, std::string_view) {}};
  const auto first = must(System::start(options));
  const auto ada = first->host<Account>("account")["ada"];
  REQUIRE(first->blockOn(ada.ask<Entry>(1U, 500)));
  server.sql("alter role " + schema + " nologin");
  server.sql(endAllSessions);

  SECTION("and stops if one has") {
    options.journal = address;
    const auto second = must(System::start(options));
    REQUIRE(second->blockOn(second->host<Account>("account")["ada"].ask<Entry>(2U, -500)));
    CHECK_FALSE(first->blockOn(ada.withTimeout(200ms).ask<ShowBook>()));
    server.sql("alter role " + schema + " login");
    pollUntil("the end of the first", [&] { return first->metrics().partitions == 0; });
  }
  SECTION("and goes on with its loaded actors if none has") {
    server.awaitSql("select count(*) from " + schema + ".live_nodes", "0");
    CHECK_FALSE(first->blockOn(ada.withTimeout(200ms).ask<ShowBook>()));
    server.sql("alter role " + schema + " login");
    CHECK(must(first->blockOn(ada.ask<ShowBook>())).cents == 500);
    CHECK(first->metrics().recoveries == 1);
  }
}

}  // namespace
}  // namespace perdure::test::bank
