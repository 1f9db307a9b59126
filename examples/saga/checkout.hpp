// A saga: an order reserves stock, pays through a slow call and waits for an approval. If any of
// that fails, or the order is cancelled, it undoes the rest. A crash anywhere only delays it.
#pragma once

#include <perdure/workflow/workflow.hpp>

#include "stock.hpp"

namespace saga {

using namespace std::chrono_literals;

/// Somebody else's system. A crash or a restore can repeat a call, so it must act only once for
/// each key. `fail("reason")` declines, and any other error means "try again".
class Gateway {
 public:
  virtual ~Gateway() = default;
  /// Gives the payment's id.
  virtual Task<Result<std::string>> charge(std::string key, std::int64_t cents) = 0;
  virtual Task<Result<void>> refund(std::string key, std::string payment) = 0;
};

struct Order {
  using Reply = std::string;  // what a run returns; void without it
  std::string item;
  std::int64_t cents = 0;
  PERDURE_RECORD("checkout.order", item, cents);
};
struct Approval {
  bool granted = false;
  PERDURE_RECORD("checkout.approval", granted);
};

class Checkout : public Workflow<Order, Signals<Approval>> {
 public:
  Checkout(Gateway* gateway, Entities<Stock> stock) : gateway_(gateway), stock_(std::move(stock)) {}

  Flow<Result<std::string>> run(Order order) {
    PERDURE_CHECK(co_await call<Reserve>("reserve", stock_[order.item], id()));
    compensate<Release>("release", stock_[order.item], id());

    PERDURE_TRY(const auto payment, co_await step("charge", [&](Attempt attempt) {
                  return gateway_->charge(attempt.key, order.cents);
                }));
    compensate("refund",
               [this, payment](Attempt attempt) { return gateway_->refund(attempt.key, payment); });

    const auto approval = co_await receive<Approval>(72h);
    if (!approval || !approval->granted) co_return fail("not approved");  // refunds, then releases
    co_return payment;
  }

 private:
  Gateway* gateway_;
  Entities<Stock> stock_;
};

/// `gateway` outlives the system.
inline Workflows<Checkout> openShop(System& system, Gateway& gateway) {
  return hostWorkflow<Checkout>(system, "checkout", &gateway, system.host<Stock>("stock"));
}

}  // namespace saga
