// Places four orders, one for each way that the saga in shop.hpp can end.
#include <iostream>

#include "shop.hpp"

namespace {

using namespace saga;
using namespace std::chrono_literals;

/// Declines 13 cents, and takes its time over a large sum.
class PretendGateway : public Gateway {
 public:
  Task<Result<void>> charge(std::string, std::int64_t cents) override {
    co_await perdure::sleep(cents < 10'000 ? 10ms : 1000ms);
    if (cents == 13) co_return perdure::fail("card declined");
    std::cout << "  the gateway charges " << cents << " cents\n";
    co_return {};
  }
  Task<Result<void>> refund(std::string) override {
    std::cout << "  the gateway refunds them\n";
    co_return {};
  }
};

Task<Result<void>> buyLamp(perdure::System& system, std::string customer, std::int64_t cents,
                           perdure::Duration patience) {
  const auto order = system.entities<Order>("order")[customer];
  std::cout << customer << " orders the lamp\n";
  PERDURE_CHECK(co_await order.ask<Place>("lamp", cents, patience));
  PERDURE_TRY(const Moved outcome, co_await outcomeOf(system, customer));
  PERDURE_CHECK(co_await order.ask<Settle>());
  std::cout << (outcome.stage == Stage::Completed ? "  completed: " : "  cancelled: ")
            << outcome.why << '\n';
  co_return {};
}

Task<Result<void>> sellOneLamp(perdure::System& system, Gateway& gateway) {
  openShop(system, gateway);
  const auto stock = system.entities<Stock>("stock");
  PERDURE_TRY(const auto items, co_await stock.ids());
  if (items.empty()) PERDURE_CHECK(co_await stock["lamp"].ask<Restock>(1));

  PERDURE_CHECK(co_await buyLamp(system, "ada", 13, 1min));
  PERDURE_CHECK(co_await buyLamp(system, "bob", 99'000, 300ms));
  PERDURE_CHECK(co_await buyLamp(system, "cleo", 2500, 1min));
  co_return co_await buyLamp(system, "dan", 2500, 1min);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2 || argv[1][0] == '-') {
    std::cerr << "usage: saga JOURNAL\n";
    return 2;
  }
  PretendGateway gateway;
  const auto app = [&](perdure::System& system) { return sellOneLamp(system, gateway); };
  return perdure::run({.journal = argv[1]}, app) ? 0 : 1;
}
