// A program with every kind of trouble, for the browser tests in lib/console/test. It runs in its
// working directory. What fails works once a file "mended" is there, but nothing is tried again by
// itself within an hour, so only an operator's action can make it go on.
//
//     troubles JOURNAL CONSOLE_ADDRESS [NODE_NAME]    a name makes it a node of a cluster
//     troubles JOURNAL depot                          the peer "depot"
#include <filesystem>
#include <iostream>
#include <limits>
#include <perdure/perdure.hpp>
#include <perdure/projection/projection.hpp>
#include <perdure/queue/queue.hpp>
#include <perdure/schedule/schedule.hpp>
#include <perdure/workflow/workflow.hpp>

using namespace perdure;
using namespace std::chrono_literals;

namespace {

bool mended() { return std::filesystem::exists("mended"); }

constexpr std::string_view hostileText =
    "<img src=x onerror=alert(1)>\x1b[2J\xe2\x80\xae";  // NOLINT

struct Deposit {
  std::uint64_t cents = 0;
  std::string memo;
  std::vector<std::string> tags() const { return {memo == "poison" ? "audited" : "deposits"}; }
  PERDURE_RECORD("deposit", cents, memo);
};
struct Pay {
  std::string to;
  PERDURE_RECORD("pay", to);
};
struct Refunded {
  PERDURE_RECORD("refunded");
};
struct DepositLater {
  std::string key;
  Duration delay{};
  PERDURE_RECORD("depositLater", key, delay);
};

struct Balance {
  using Events = perdure::Events<Deposit, Pay, Refunded>;
  std::uint64_t cents = 0, refunds = 0;
  void apply(const Deposit& deposit) { cents += deposit.cents; }
  void apply(const Pay&) {}
  void apply(const Refunded&) { ++refunds; }
  PERDURE_RECORD("balance", cents, refunds);
};

struct Account : PersistentActor<Balance, Messages<Deposit, Pay, DepositLater>> {
  PersistenceOptions options() const override { return {.redeliverAfter = 1h}; }

  Task<Result<void>> handle(Deposit deposit) {
    if (id().starts_with("frozen") && !mended()) {
      co_return fail(ErrorCode::Unavailable, "the account is frozen");
    }
    if (id() == "rude") co_return fail(ErrorCode::Unavailable, std::string(hostileText) + "\xff");
    co_await persist(deposit);
    if (id() == "torn" && !mended()) co_return fail(ErrorCode::Unavailable, "the mail is down");
    co_return {};
  }
  Task<void> handle(Pay pay) {
    co_await persist(pay, deliver<Deposit>(sibling(pay.to), 500U, "rent"));
  }
  Task<void> handle(DepositLater later) {
    co_await persist(schedule<Deposit>(later.key, now() + later.delay, 7U, "interest"));
  }
  Task<Result<void>> onRejected(Unconfirmed) override {
    co_await persist<Refunded>();
    co_return {};
  }
};

struct Printer : Actor<Messages<Refunded>> {
  Task<Result<void>> onStart() override {
    if (!mended()) co_return fail("out of paper");
    co_return {};
  }
  Task<void> handle(Refunded) { co_return; }
};

struct Order {
  using Reply = std::string;
  std::string plan;
  std::uint64_t cents = 0;
  PERDURE_RECORD("order", plan, cents);
};
struct Approval {
  std::string by;
  std::uint64_t limit = 0;
  PERDURE_RECORD("approval", by, limit);
};

Task<Result<std::string>> charge(std::string plan) {
  if (plan == "flaky" && !mended()) co_return fail(ErrorCode::Unavailable, "the bank is away");
  if (plan == "declined") co_return fail("card declined");
  co_return "receipt-1";
}

class Checkout : public Workflow<Order, Signals<Approval>> {
 public:
  explicit Checkout(System* system) : system_(system) {}

  Flow<Result<std::string>> run(Order order) {
    const auto till = system_->entities<Account>("account")["till"];
    PERDURE_CHECK(co_await call<Deposit>("reserve", till, 1U, "reserve"));
    compensate<Deposit>("release", till, 1U, "release");
    const StepOptions hourly{.retryAfter = 1h, .maxRetryAfter = 1h};
    PERDURE_CHECK(co_await step("charge", [&](Attempt) { return charge(order.plan); }, hourly));
    if (order.plan == "broken" && !mended()) throw std::runtime_error("no tax rate for Atlantis");
    if (order.plan == "parent") {
      const auto checkouts = workflows<Checkout>(*system_, "checkout");
      co_return co_await child<Order>("gift", checkouts, "plain", 1U);
    }
    if (order.plan == "long") {
      for (int nap = 0; nap < 110; ++nap) co_await sleepFor(0s);
    }
    if (order.plan != "approval") co_return "shipped";
    const Approval approval = co_await receive<Approval>();
    co_return approval.by + " allows " + std::to_string(approval.limit);
  }

 private:
  System* system_;
};

struct Totals {
  using Events = perdure::Events<Deposit>;
  std::uint64_t deposits = 0;
  void apply(const Deposit& deposit) {
    if (deposit.memo == "poison" && !mended()) throw std::runtime_error("cannot add up poison");
    ++deposits;
  }
  PERDURE_RECORD("totals", deposits);
};

Task<Result<void>> seedAccounts(Entities<Account> accounts) {
  constexpr auto most = std::numeric_limits<std::uint64_t>::max();
  const std::vector<std::string> oddIds{std::string(hostileText), "..",    "a/b?c#d&e=%41 +",
                                        "caf\xc3\xa9\xff\xfe",    "plain", std::string(250, 'w')};
  for (const std::string& id : oddIds) PERDURE_CHECK(co_await accounts[id].ask<Deposit>(most, id));
  const std::string essay = std::string(5000, 'x') + "the end";
  PERDURE_CHECK(co_await accounts["plain"].ask<Deposit>(0U, essay));
  for (int number = 100; number < 160; ++number) {
    const auto account = accounts["bulk-" + std::to_string(number)];
    PERDURE_CHECK(co_await account.ask<Deposit>(1U, "opening"));
  }
  const std::map<std::string, std::string> payees{{"ada", "frozen-1"},
                                                  {"bob", "frozen-2"},
                                                  {"cyd", "frozen-3"},
                                                  {"dan", "torn"},
                                                  {"eve\xff", "rude"}};
  for (const auto& [from, to] : payees) PERDURE_CHECK(co_await accounts[from].ask<Pay>(to));
  PERDURE_CHECK(co_await accounts["frozen-saver"].ask<DepositLater>("interest", 0s));
  PERDURE_CHECK(co_await accounts["frozen-saver"].ask<DepositLater>("bonus", 48h));
  co_return co_await accounts["mallory"].ask<Deposit>(1U, "poison");
}

Task<Result<void>> seedRuns(Workflows<Checkout> checkouts) {
  for (const std::string plan : {"plain", "flaky", "broken", "declined", "parent", "long"}) {
    PERDURE_CHECK(co_await checkouts["o-" + plan].start<Order>(plan, 9'007'199'254'740'993U));
  }
  for (const std::string_view id : {"wait-1", "wait-2", "wait-3", "../\xff"}) {
    PERDURE_CHECK(co_await checkouts[id].start<Order>("approval", 1U));
  }
  co_return {};
}

Task<Result<void>> seedDeadLetters(queue::Broker broker) {
  queue::Receiver receiver({broker}, "mail");
  for (const std::string_view body : {"to ada", "to bob", "to cyd", "<b>\xff</b>"}) {
    PERDURE_CHECK(co_await broker.ask<queue::Enqueue>("mail", std::string(body)));
    PERDURE_TRY(const auto received, co_await receiver.receive());
    auto receipts = queue::receiptsOf(received);
    PERDURE_CHECK(co_await receiver.release(std::move(receipts)));
  }
  co_return {};
}

Task<Result<void>> troubles(System& system) {
  const auto accounts = system.host<Account>("account");
  const auto checkouts = hostWorkflow<Checkout>(system, "checkout", &system);
  system.spawn<Printer>("printer");
  PERDURE_CHECK(projection::intoState<Totals>(system, "totals", "deposits"));
  PERDURE_CHECK(projection::intoState<Totals>(system, "auditor", "audited"));
  PERDURE_TRY(const auto broker, queue::spawnBroker(system, "post", {.defaults{.maxAttempts = 1}}));

  const Schedules schedules = hostSchedules(system);
  const Timing leapDays = Timing::cron("0 0 29 2 *");
  const auto sweep = ScheduleAction::start<Order>(checkouts, "plain", 1U);
  PERDURE_CHECK(co_await schedules["sweep"].declare(leapDays, sweep));
  const auto stock = system.entities<Account>("depot/account")["stock"];
  const auto restock = ScheduleAction::deliver<Deposit>(stock, 1U, "restock");
  PERDURE_CHECK(co_await schedules["restock"].declare(leapDays, restock));

  const bool first = std::filesystem::create_directory("seeded");
  if (first) {
    PERDURE_CHECK(co_await seedAccounts(accounts));
    PERDURE_CHECK(co_await seedRuns(checkouts));
    PERDURE_CHECK(co_await seedDeadLetters(broker));
  }
  co_return {};
}

Task<Result<void>> serve(System& system, bool depot) {
  if (depot) {
    system.expose(system.host<Account>("account"));
  } else {
    PERDURE_CHECK(co_await troubles(system));
  }
  std::cout << "ready" << std::endl;
  co_await system.stopRequested();
  co_return {};
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  const bool depot = std::string_view(argv[2]) == "depot";
  Options options{.journal = argv[1], .limits = {.maxRestarts = 2}};
  if (depot || argc > 3) {
    options.name = argv[argc - 1];
    options.listen = "unix:" + options.name + ".sock";
  }
  if (!depot) {
    options.peers = {{"depot", "unix:depot.sock"}};
    options.admin.listen = argv[2];
    if (argc > 3) options.admin.directory = options.name;
  }
  return run(options, [&](System& system) { return serve(system, depot); }) ? 0 : 1;
}
