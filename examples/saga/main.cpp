// Places four orders, one for each way that the workflow in checkout.hpp can end.
#include <iostream>

#include "checkout.hpp"

namespace {

using namespace saga;

class PretendGateway : public Gateway {
 public:
  Task<Result<std::string>> charge(std::string key, std::int64_t cents) override {
    co_await perdure::sleep(10ms);
    if (cents == 13) co_return fail("card declined");
    std::cout << "  the gateway charges " << cents << " cents\n";
    co_return "payment " + key.substr(0, 8);
  }
  Task<Result<void>> refund(std::string, std::string payment) override {
    std::cout << "  the gateway refunds " << payment << '\n';
    co_return {};
  }
};

Task<Result<void>> buyLamp(Run<Checkout> order, std::int64_t cents, bool approved) {
  std::cout << order.id() << " orders the lamp\n";
  PERDURE_CHECK(co_await order.start<Order>("lamp", cents));
  const Result<void> signalled = co_await order.signal<Approval>(approved);
  // Invalid says that the run has ended without it.
  if (!signalled && signalled.error().code != ErrorCode::Invalid) co_return signalled;
  const Result<std::string> payment = co_await order.result();
  std::cout << (payment ? "  completed: " + *payment : "  failed: " + payment.error().message)
            << '\n';
  co_return {};
}

Task<Result<void>> sellOneLamp(System& system, Gateway& gateway) {
  const auto checkouts = openShop(system, gateway);
  const auto stock = system.entities<Stock>("stock");
  PERDURE_TRY(const auto items, co_await stock.ids());
  if (items.empty()) PERDURE_CHECK(co_await stock["lamp"].ask<Restock>(1));

  PERDURE_CHECK(co_await buyLamp(checkouts["ada"], 13, true));
  PERDURE_CHECK(co_await buyLamp(checkouts["bob"], 99'000, false));
  PERDURE_CHECK(co_await buyLamp(checkouts["cleo"], 2500, true));
  co_return co_await buyLamp(checkouts["dan"], 2500, true);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2 || argv[1][0] == '-') {
    std::cerr << "usage: saga JOURNAL\n";
    return 2;
  }
  PretendGateway gateway;
  const auto app = [&](System& system) { return sellOneLamp(system, gateway); };
  return run({.journal = argv[1]}, app) ? 0 : 1;
}
