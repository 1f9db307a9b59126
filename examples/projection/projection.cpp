// A read model. Each shop stores its own sales, and a projection keeps the totals of them all. No
// crash makes it miss or repeat a sale.
//
//     projection shops.db north apples south apples south pears
#include <iostream>
#include <perdure/perdure.hpp>
#include <perdure/projection/projection.hpp>

using namespace perdure;

struct Sell {
  std::string item;
};
struct Sold {
  std::string item;
  std::vector<std::string> tags() const { return {"sales"}; }
  PERDURE_RECORD("shop.sold", item);
};
struct Till {
  using Events = perdure::Events<Sold>;
  void apply(const Sold&) {}
};

class Shop : public PersistentActor<Till, Messages<Sell>> {
 public:
  Task<void> handle(Sell sell) { co_await persist<Sold>(std::move(sell.item)); }
};

struct Totals {
  using Events = perdure::Events<Sold>;
  std::map<std::string, std::int64_t> sold;
  void apply(const Sold& sale) { ++sold[sale.item]; }
  PERDURE_RECORD("totals", sold);
};

Task<Result<void>> sellAndReport(System& system, std::span<char*> sales) {
  const auto shops = system.host<Shop>("shop");
  PERDURE_TRY(const auto report, projection::intoState<Totals>(system, "totals", "sales"));

  for (std::size_t i = 0; i < sales.size(); i += 2) {
    PERDURE_CHECK(co_await shops[sales[i]].ask<Sell>(sales[i + 1]));
  }
  PERDURE_CHECK(co_await report.caughtUp());
  PERDURE_TRY(const Totals totals, co_await report.read());
  for (const auto& [item, quantity] : totals.sold) std::cout << quantity << ' ' << item << '\n';
  co_return {};
}

int main(int argc, char** argv) {
  if (argc < 2 || argc % 2 != 0 || argv[1][0] == '-') {
    std::cerr << "usage: projection JOURNAL [SHOP ITEM]...\n";
    return 2;
  }
  const std::span<char*> sales(argv + 2, argv + argc);
  const auto app = [&](System& system) { return sellAndReport(system, sales); };
  return run({.journal = argv[1]}, app) ? 0 : 1;
}
