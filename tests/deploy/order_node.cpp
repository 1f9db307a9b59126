// A program with workflows, for the tests to kill and to check.
//
//     order-node JOURNAL NAME PROVIDER    runs the orders, prints how they ended, and waits
//     order-node JOURNAL BUILD PROVIDER --check
//
// PROVIDER is a directory. Each attempt adds a line to its file `effects`, and then waits until
// there is a file with the number of its stage. The BUILD "swapped" has two steps in another order.
#include <filesystem>
#include <fstream>
#include <iostream>

#include "perdure/system/check.hpp"
#include "perdure/workflow/workflow.hpp"

using namespace perdure;
using namespace std::chrono_literals;

namespace {

constexpr int orderCount = 20;

struct Sale {
  PERDURE_RECORD("orders.sale");
};
struct Sales {
  using Events = perdure::Events<Sale>;
  int count = 0;
  void apply(const Sale&) { ++count; }
};
struct Count {
  using Reply = int;
  PERDURE_RECORD("orders.count");
};
struct Till : PersistentActor<Sales, Messages<Sale, Count>> {
  Task<void> handle(Sale sale) { co_await persistAsync(sale); }
  Task<int> handle(Count) { co_return state().count; }
};

struct Order {
  bool deliverable = false;
  PERDURE_RECORD("orders.order", deliverable);
};

class Checkout : public Workflow<Order> {
 public:
  Checkout(std::filesystem::path provider, ActorRef<Till> till, bool swapped)
      : provider_(std::move(provider)), till_(std::move(till)), swapped_(swapped) {}

  Flow<Result<void>> run(Order order) {
    PERDURE_CHECK(co_await stage(swapped_ ? "charge" : "reserve", 0));
    PERDURE_CHECK(co_await stage(swapped_ ? "reserve" : "charge", 1));
    compensate("refund", [this](Attempt attempt) { return provide(3, std::move(attempt.key)); });
    PERDURE_CHECK(co_await call<Sale>("book", till_));
    co_await sleepFor(10ms);
    PERDURE_CHECK(co_await stage("ship", 2));
    if (!order.deliverable) co_return fail("undeliverable");
    co_return {};
  }

 private:
  Flow<Result<void>> stage(std::string_view name, int number) {
    return step(
        name, [this, number](Attempt attempt) { return provide(number, std::move(attempt.key)); });
  }

  Task<Result<void>> provide(int stage, std::string key) {
    std::ofstream(provider_ / "effects", std::ios::app)
        << id() + ' ' + std::to_string(stage) + ' ' + key + '\n';
    while (!std::filesystem::exists(provider_ / std::to_string(stage))) co_await sleep(5ms);
    co_return {};
  }

  std::filesystem::path provider_;
  ActorRef<Till> till_;
  bool swapped_;
};

Task<Result<void>> runOrders(System& system) {
  const auto orders = workflows<Checkout>(system, "order");
  for (int number = 0; number < orderCount; ++number) {
    const auto order = orders[std::to_string(number)];
    while (!co_await order.start<Order>(number % 2 == 0)) co_await sleep(20ms);
  }
  int completed = 0;
  for (int number = 0; number < orderCount; ++number) {
    const auto order = orders[std::to_string(number)];
    const Result<void> result = co_await order.result();
    if (!result && result.error().code != ErrorCode::Rejected) co_return result;
    completed += result ? 1 : 0;
  }
  const auto till = system.entities<Till>("till")["1"];
  PERDURE_TRY(const int sales, co_await till.ask<Count>());
  std::cout << completed << " completed, " << sales << " sales\n" << std::flush;
  co_await system.stopRequested();
  co_return {};
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 4) return 2;
  const Options options{.journal = argv[1],
                        .listen = "127.0.0.1:0",
                        .threads = 2,
                        .name = argv[2],
                        .cluster = {.lease = 3s},
                        .limits = {.maxRestartAfter = 200ms},
                        .logLevel = LogLevel::Error};  // nobody reads its pipe meanwhile
  const auto hostOrders = [&](System& system) {
    hostWorkflow<Checkout>(system, "order", std::filesystem::path(argv[3]),
                           system.host<Till>("till")["1"], options.name == "swapped");
  };
  if (const auto status = checkIfAsked(argc, argv, options, hostOrders)) return *status;
  const auto app = [&](System& system) {
    hostOrders(system);
    return runOrders(system);
  };
  return run(options, app) ? 0 : 1;
}
