// A read model. Each shop stores its own sales; one actor follows them all and keeps the totals.
// It stores its offset in the same event as its sums, so no crash makes it miss or repeat a sale.
//
//     projection shops.db north apples south apples south pears
#include <iostream>
#include <perdure/perdure.hpp>

using namespace perdure;

// The write side.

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

// The read side.

using Quantities = std::map<std::string, std::int64_t>;

struct CatchUp {};
struct GetTotals {
  using Reply = Quantities;
};
struct Tallied {
  Quantities sold;
  Offset upTo;
  PERDURE_RECORD("report.tallied", sold, upTo);
};
struct Totals {
  using Events = perdure::Events<Tallied>;
  Quantities sold;
  Offset upTo;
  void apply(const Tallied& event) {
    for (const auto& [item, quantity] : event.sold) sold[item] += quantity;
    upTo = event.upTo;
  }
  PERDURE_RECORD("report.totals", sold, upTo);
};

class Report : public PersistentActor<Totals, Messages<CatchUp, GetTotals>> {
 public:
  Task<Result<void>> onStart() override {
    background(follow());
    co_return {};
  }

  Task<Result<void>> handle(CatchUp) {
    for (auto sales = unseenSales();;) {
      PERDURE_TRY(const auto page, co_await sales.poll());
      if (page.empty()) co_return {};
      Tallied tallied{.sold = {}, .upTo = page.back().offset};
      for (const auto& sale : page) ++tallied.sold[std::get<Sold>(sale.event).item];
      co_await persist(tallied);
    }
  }

  /// Catching up first means that the totals include every sale acknowledged before the question.
  Task<Result<Quantities>> handle(GetTotals) {
    PERDURE_CHECK(co_await handle(CatchUp{}));
    co_return state().sold;
  }

 private:
  EventStream<Sold> unseenSales() const {
    return system().eventsByTag<Sold>("sales", state().upTo);
  }

  /// Waits for sales in the background, where it holds up no question.
  Task<Result<void>> follow() {
    for (;;) {
      auto sales = unseenSales();
      PERDURE_CHECK(co_await sales.next(1));
      PERDURE_CHECK(co_await self().withTimeout(Duration::max()).ask<CatchUp>());
    }
  }
};

Task<Result<void>> sellAndReport(System& system, std::span<char*> sales) {
  const auto shops = system.host<Shop>("shop");
  const auto report = system.spawn<Report>("report");

  for (std::size_t i = 0; i < sales.size(); i += 2) {
    PERDURE_CHECK(co_await shops[sales[i]].ask<Sell>(sales[i + 1]));
  }
  PERDURE_TRY(const Quantities totals, co_await report.ask<GetTotals>());
  for (const auto& [item, quantity] : totals) std::cout << quantity << ' ' << item << '\n';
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
