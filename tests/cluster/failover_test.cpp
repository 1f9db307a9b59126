// Processes that share a real PostgreSQL server.
#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <future>
#include <map>
#include <random>
#include <set>
#include <thread>

#include "cluster/bank.hpp"
#include "support/catch.hpp"
#include "support/postgres_server.hpp"

namespace perdure::test::bank {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t accountCount = 24;

/// Bank nodes in processes of their own.
class Branches {
 public:
  Branches(std::string journal, std::initializer_list<const char*> names,
           std::chrono::milliseconds lease = shortLease)
      : journal_(std::move(journal)), lease_(std::to_string(lease.count())) {
    for (const char* name : names) start(name);
  }

  void start(const std::string& name) {
    nodes_[name] =
        std::make_unique<Process>(std::vector<std::string>{BANK_NODE, journal_, name, lease_});
    if (nodes_[name]->readLine() != "ready") FAIL(nodes_[name]->wait().errors);
  }
  Process& operator[](const std::string& name) { return *nodes_.at(name); }

 private:
  std::string journal_;
  std::string lease_;
  std::map<std::string, std::unique_ptr<Process>> nodes_;
};

/// A member that does not listen, and so holds nothing. It keeps transferring from every account.
class Teller {
 public:
  explicit Teller(const std::string& journal) {
    Options options = memberOptions(journal, "teller");
    options.logLevel = LogLevel::Error;
    system_ = must(System::start(std::move(options)));
    accounts_ = system_->host<Account>("account");
    system_->launch(transferAll(), [this](const Result<void>&) { ended_.set_value(); });
  }

  void awaitTransfersFromEveryAccount() {
    for (std::atomic<int>& count : counts_) count = 0;
    pollUntil("every account works again",
              [&] { return std::ranges::all_of(counts_, [](const auto& n) { return n >= 5; }); });
  }

  void stopAndAudit() {
    stopping_ = true;
    ended_.get_future().wait();
    // Asking an account would load it, and so hide that nobody else has.
    Book all;
    pollUntil("every debit is credited", [&] {
      all = must(system_->blockOn(readJournal()));
      return all.credits.size() >= all.debits.size();
    });
    CHECK(all.cents == 0);
    CHECK(all.credits == all.debits);
    CHECK(std::ranges::adjacent_find(all.debits) == all.debits.end());
    CHECK(std::ranges::includes(all.debits, acknowledged_));
    CHECK(std::ranges::none_of(all.debits, [&](auto token) { return refused_.contains(token); }));

    std::size_t recovered = 0;
    for (std::size_t number = 0; number < accountCount; ++number) {
      const auto account = accounts_[std::to_string(number)];
      recovered += must(system_->blockOn(account.ask<ShowBook>())).debits.size();
    }
    CHECK(recovered == all.debits.size());
  }

 private:
  Task<Result<void>> transferAll() {
    TaskGroup tasks;
    for (std::size_t from = 0; from < accountCount; ++from) tasks.spawn(transferFrom(from));
    co_return co_await tasks.join();
  }

  Task<Result<void>> transferFrom(std::size_t from) {
    const auto account = accounts_[std::to_string(from)];
    while (!stopping_) {
      const std::uint64_t token = ++lastToken_;
      const Transfer transfer{token, std::to_string(random_() % accountCount),
                              static_cast<std::int64_t>(1 + random_() % 100)};
      const Result<void> done = co_await account.ask(transfer);
      if (done) {
        acknowledged_.insert(token);
        ++counts_.at(from);
      } else if (const ErrorCode code = done.error().code;
                 code != ErrorCode::OutcomeUnknown && code != ErrorCode::TimedOut) {
        refused_.insert(token);
      }
      co_await sleep(10ms);
    }
    co_return {};
  }

  Task<Result<Book>> readJournal() {
    Book all;
    for (std::size_t number = 0; number < accountCount; ++number) {
      auto events = system_->eventsById<Entry>("account", std::to_string(number));
      for (bool more = true; more;) {
        PERDURE_TRY(const auto page, co_await events.poll());
        for (const auto& stored : page) all.apply(std::get<Entry>(stored.event));
        more = !page.empty();
      }
    }
    std::ranges::sort(all.debits);
    std::ranges::sort(all.credits);
    co_return all;
  }

  std::mt19937 random_{1};  // NOLINT(cert-msc*): the same transfers in every run
  std::uint64_t lastToken_ = 0;
  std::set<std::uint64_t> acknowledged_;
  std::set<std::uint64_t> refused_;
  std::array<std::atomic<int>, accountCount> counts_{};
  std::atomic<bool> stopping_ = false;
  std::promise<void> ended_;
  Entities<Account> accounts_;
  std::unique_ptr<System> system_;  // last, so that its tasks end first
};

void awaitHolders(const PostgresServer& server, const std::string& schema, std::string_view held) {
  server.awaitSql("set search_path = " + schema + R"(;
                  select string_agg(encode(name, 'escape') || '=' || held, ' ' order by name) from (
                    select name, count(*) held from partitions join live_nodes using (holder)
                    group by name) shares)",
                  held);
}

TEST_CASE("three nodes lose no transfer while one at a time is killed, paused or stopped") {
  PostgresServer& server = PostgresServer::shared();
  const std::string schema = server.freshSchema();
  Branches branches(server.address(schema), {"a", "b", "c"});
  Teller teller(server.address(schema));
  const auto awaitBalance = [&] {
    awaitHolders(server, schema, "a=22 b=21 c=21");
    teller.awaitTransfersFromEveryAccount();
  };
  awaitBalance();

  branches["a"].signal(SIGKILL);
  teller.awaitTransfersFromEveryAccount();
  branches.start("a");
  awaitBalance();

  branches["b"].pause();
  teller.awaitTransfersFromEveryAccount();
  awaitHolders(server, schema, "a=32 c=32");
  branches["b"].signal(SIGCONT);
  awaitBalance();

  branches["c"].signal(SIGTERM);
  CHECK(branches["c"].wait().status == 0);
  teller.awaitTransfersFromEveryAccount();

  // What it had not delivered is left to the last node.
  branches["b"].signal(SIGKILL);
  teller.stopAndAudit();
}

TEST_CASE("on its own machine, nobody waits for the lease of a process that was killed") {
  PostgresServer& server = PostgresServer::shared();
  const std::string schema = server.freshSchema();
  Branches branches(server.address(schema), {"a"}, 1h);
  branches["a"].signal(SIGKILL);
  branches.start("a");
  awaitHolders(server, schema, "a=64");

  branches.start("b");
  awaitHolders(server, schema, "a=32 b=32");
  branches["a"].signal(SIGKILL);
  awaitHolders(server, schema, "b=64");
}

TEST_CASE("nodes follow a promoted standby, and lose nothing that was acknowledged") {
  PostgresServer primary;
  PostgresServer standby(PostgresServer::StandbyOf{primary});
  const std::string journal = primary.address("bank", {primary.port(), standby.port()});
  Branches branches(journal, {"a", "b"});
  Teller teller(journal);
  awaitHolders(primary, "bank", "a=32 b=32");
  teller.awaitTransfersFromEveryAccount();

  primary.crash();
  standby.promote();
  teller.awaitTransfersFromEveryAccount();
  teller.stopAndAudit();
  CHECK(branches["a"].running());
  CHECK(branches["b"].running());
}

TEST_CASE("a node without a name has its journal to itself") {
  PostgresServer& server = PostgresServer::shared();
  const Options options{.journal = server.address(server.freshSchema()),
                        .cluster = {.lease = 1s},
                        .log = [](LogLevel, std::string_view) {}};
  const auto first = must(System::start(options));
  CHECK(first->metrics().partitions == 64);
  REQUIRE(first->blockOn(first->host<Account>("account")["ada"].ask<Entry>(1U, 500)));

  SECTION("so another replaces it, and it stops") {
    const auto second = must(System::start(options));
    const auto ada = second->host<Account>("account")["ada"];
    CHECK(must(second->blockOn(ada.ask<ShowBook>())).cents == 500);
    pollUntil("the first notices", [&] { return first->metrics().partitions == 0; });
    CHECK(failsWith(first->shutdown(5s), ErrorCode::Fenced, "give each node a `name`"));
  }
  SECTION("so it cannot join named ones") {
    REQUIRE(first->shutdown(5s));
    const Branches branches(options.journal, {"a"});
    CHECK(failsWith(System::start(options), ErrorCode::Fenced, "the node a uses this journal"));
  }
}

}  // namespace
}  // namespace perdure::test::bank
