// The code of docs/workflows.md that is not in examples/saga or its test.
#include <iostream>

#include "../../examples/saga/checkout.hpp"

namespace workflows_page {

using namespace saga;

Task<Result<void>> placeOrder(System& system, Gateway& gateway, Entities<Stock> stock) {
  const auto checkouts = hostWorkflow<Checkout>(system, "checkout", &gateway, stock);
  PERDURE_CHECK(co_await checkouts["o-17"].start<Order>("lamp", 500));
  PERDURE_CHECK(co_await checkouts["o-17"].signal<Approval>(true));
  PERDURE_TRY(const auto payment, co_await checkouts["o-17"].result());
  std::cout << payment << '\n';

  PERDURE_TRY(const auto paused, co_await checkouts.list(RunState::Paused));
  for (const RunSummary& run : paused) {
    std::cout << run.id << ": " << run.reason << '\n';
    PERDURE_CHECK(co_await checkouts[run.id].resume());
  }
  co_return {};
}

void hostWithLimits(System& system, Gateway& gateway, const Entities<Stock>& stock) {
  const WorkflowOptions options{.resources = {StepResource("gateway", 20)}, .retention = 24h};
  hostWorkflow<Checkout>(system, "checkout", options, &gateway, stock);
}

struct Travel {
  virtual ~Travel() = default;
  virtual Task<Result<std::string>> book(std::string key, std::string what) = 0;
  virtual Task<Result<void>> cancel(std::string key, std::string booking) = 0;
  virtual Task<Result<void>> cancelByKey(std::string key, std::string bookingKey) = 0;
  virtual Task<Result<void>> bill(std::string key) = 0;
};

struct Plan {
  int months = 0;
  PERDURE_RECORD("page.plan", months);
};
struct Quit {
  PERDURE_RECORD("page.quit");
};

class Trip : public Workflow<Plan> {
 public:
  explicit Trip(Travel* travel) : travel_(travel) {}

  Flow<Result<void>> book(std::string what) {
    PERDURE_TRY(const auto booking, co_await step("book", [&](Attempt attempt) {
                  return travel_->book(attempt.key, what);
                }));
    compensate("cancel",
               [this, booking](Attempt attempt) { return travel_->cancel(attempt.key, booking); });
    co_return {};
  }

  Flow<Result<void>> run(Plan) {
    const auto bookings = co_await all(book("flight"), book("hotel"));
    PERDURE_CHECK(std::get<0>(bookings));
    co_return std::get<1>(bookings);
  }

  Flow<Result<std::string>> bookCovered() {
    compensate("cancel", Covers{"book"}, [this](Attempt attempt) {
      return travel_->cancelByKey(attempt.key, attempt.coveredKey);
    });
    const auto booking = co_await step(
        "book", [&](Attempt attempt) { return travel_->book(attempt.key, "flight"); },
        StepOptions{.maxAttempts = 5, .timeout = 10s});
    if (patched("insurance")) PERDURE_CHECK(co_await book("insurance"));
    co_return booking;
  }

 private:
  Travel* travel_;
};

class Subscription : public Workflow<Plan, Signals<Quit>> {
 public:
  explicit Subscription(Travel* billing) : billing_(billing) {}

  Flow<Result<void>> run(Plan plan) {
    PERDURE_CHECK(
        co_await step("bill", [&](Attempt attempt) { return billing_->bill(attempt.key); }));
    const auto quit = co_await receive<Quit>(std::chrono::days(30));
    if (quit) co_return {};
    co_return continueAsNew<Plan>(plan.months + 1);
  }

 private:
  Travel* billing_;
};

void hostOthers(System& system, Travel* travel) {
  hostWorkflow<Trip>(system, "trip", travel);
  hostWorkflow<Subscription>(system, "subscription", travel);
}

}  // namespace workflows_page
