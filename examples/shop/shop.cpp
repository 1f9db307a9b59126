// A whole service: stock, a checkout that pays through another server, a report of sales, and a
// nightly job. Kill it at any moment, and each order is still charged once or refunded.
//
//     shop shop.db 127.0.0.1:8080 http://127.0.0.1:8081 127.0.0.1:7070
//     curl localhost:8080/stock/lamp/restock -H 'Idempotency-Key: "r1"' --json '{"units": 5}'
//     curl localhost:8080/checkout/o1/start --json '{"item": "lamp", "card": "ada", "cents": 500}'
//     curl localhost:8080/checkout/o1/result
//     curl localhost:8080/sales
//     perdure admin --at shop.db link
//
// `./dev shop` starts it with customers, some of whose orders get stuck.
#include <iostream>
#include <perdure/http/http.hpp>
#include <perdure/projection/projection.hpp>
#include <perdure/schedule/schedule.hpp>
#include <perdure/system/check.hpp>
#include <perdure/workflow/workflow.hpp>

#include "payments.hpp"

using namespace perdure;
using namespace std::chrono_literals;

// The stock: one entity for each item.

struct Restock {
  using Reply = std::int64_t;
  std::uint32_t units = 0;
  PERDURE_RECORD("restock", units);
};
struct GetAvailable {
  using Reply = std::int64_t;
  PERDURE_RECORD("available");
};
struct Reserve {
  PERDURE_RECORD("reserve");
};
struct Release {
  PERDURE_RECORD("release");
};
struct Ship {
  std::string order;
  std::int64_t cents = 0;
  std::vector<std::string> tags() const { return {"sales"}; }
  PERDURE_RECORD("ship", order, cents);
};

struct Recall {
  std::string order;
  std::int64_t cents = 0;
  std::vector<std::string> tags() const { return {"sales"}; }
  PERDURE_RECORD("recall", order, cents);
};

struct Shelf {
  using Events = perdure::Events<Restock, Reserve, Release, Ship, Recall>;
  std::int64_t available = 0;
  void apply(const Restock& event) { available += event.units; }
  void apply(const Reserve&) { --available; }
  void apply(const Release&) { ++available; }
  void apply(const Ship&) {}
  void apply(const Recall&) {}
  PERDURE_RECORD("shelf", available);
};

struct Stock
    : PersistentActor<Shelf, Messages<Restock, GetAvailable, Reserve, Release, Ship, Recall>> {
  Task<std::int64_t> handle(Restock restock) {
    co_await persist(restock);
    co_return state().available;
  }
  Task<std::int64_t> handle(GetAvailable) { co_return state().available; }
  Task<Result<void>> handle(Reserve reserve) {
    if (state().available == 0) co_return fail("sold out");
    co_await persist(reserve);
    co_return {};
  }
  Task<void> handle(Release release) { co_await persist(release); }
  Task<void> handle(Ship ship) { co_await persist(ship); }
  Task<void> handle(Recall recall) { co_await persist(recall); }
};

// The checkout: one run for each order. If it fails or is cancelled, it refunds and releases.

struct Order {
  std::string item;
  std::string card;
  std::int64_t cents = 0;
  PERDURE_RECORD("order", item, card, cents);
};
struct Approval {
  bool granted = false;
  PERDURE_RECORD("approval", granted);
};

class Checkout : public Workflow<Order, Signals<Approval>> {
 public:
  Checkout(Entities<Stock> stock, http::Client client, std::string payments)
      : stock_(std::move(stock)), client_(std::move(client)), payments_(std::move(payments)) {}

  Flow<Result<void>> run(Order order) {
    const ActorRef<Stock> item = stock_[order.item];
    if (item.id().empty() || order.card.empty() || order.cents <= 0) {
      co_return fail("an order needs an item, a card and a price");
    }
    PERDURE_CHECK(co_await call<Reserve>("reserve", item));
    compensate<Release>("release", item);

    const std::string card = payments_ + "/card/" + http::percentEncode(order.card);
    const auto charge = [&](Attempt attempt) {
      const Charge request{attempt.key, std::string(id()), order.cents};
      return client_.call(card + "/charge", request, attempt.key);
    };
    const auto refund = [this, card](Attempt attempt) {
      const Refund request{attempt.coveredKey};
      return client_.call(card + "/refund", request, attempt.key);
    };
    const StepOptions patiently{.timeout = 10s, .retryAfter = 50ms};
    compensate("refund", Covers{"charge"}, refund, patiently);
    PERDURE_CHECK(co_await step("charge", charge, patiently));

    if (order.cents > 10'000) {
      const auto approval = co_await receive<Approval>(72h);
      if (!approval || !approval->granted) co_return fail("not approved");
    }
    PERDURE_CHECK(co_await call<Ship>("ship", item, id(), order.cents));
    // A cancel can come during the last step too.
    compensate<Recall>("recall", item, id(), order.cents);
    co_return {};
  }

 private:
  Entities<Stock> stock_;
  http::Client client_;
  std::string payments_;
};

// The sales: a projection of what all items have shipped, and a copy of it that is kept each night.

struct Sales {
  using Events = perdure::Events<Ship, Recall>;
  std::map<std::string, std::int64_t> units;
  std::int64_t cents = 0;
  void apply(const Ship& sale, const projection::Origin& origin) {
    ++units[std::string(origin.id)];
    cents += sale.cents;
  }
  void apply(const Recall& recall, const projection::Origin& origin) {
    if (--units[std::string(origin.id)] == 0) units.erase(std::string(origin.id));
    cents -= recall.cents;
  }
  PERDURE_RECORD("sales", units, cents);
};

Task<Result<Sales>> salesSoFar(projection::View<Sales> sales) {
  PERDURE_CHECK(co_await sales.caughtUp());
  co_return co_await sales.read();
}

Task<Result<http::Response>> showSales(projection::View<Sales> sales) {
  PERDURE_TRY(const Sales totals, co_await salesSoFar(sales));
  co_return http::json(totals);
}

struct CloseDay {
  using Reply = Sales;
  PERDURE_RECORD("closeDay");
};

class Report : public Workflow<CloseDay> {
 public:
  explicit Report(projection::View<Sales> sales) : sales_(std::move(sales)) {}
  Flow<Result<Sales>> run(CloseDay) {
    co_return co_await step("add up", [&](Attempt) { return salesSoFar(sales_); });
  }

 private:
  projection::View<Sales> sales_;
};

// The service.

struct Settings {
  std::string listen;
  std::string payments;
  std::string nightly;
};

struct Shop {
  Entities<Stock> stock;
  Workflows<Checkout> checkouts;
  projection::View<Sales> sales;
  Workflows<Report> reports;
  Schedules schedules;
};

/// It only declares, so that `--check` can call it too.
Result<Shop> hostShop(System& system, const std::string& payments) {
  const auto stock = system.host<Stock>("stock");
  const auto checkouts =
      hostWorkflow<Checkout>(system, "checkout", stock, http::Client(), payments);
  const auto sales = projection::intoState<Sales>(system, "sales", "sales");
  if (!sales) return fail(sales.error());
  const auto reports = hostWorkflow<Report>(system, "report", *sales);
  return Shop{stock, checkouts, *sales, reports, hostSchedules(system)};
}

Task<Result<void>> app(System& system, const Settings& settings) {
  PERDURE_TRY(const Shop shop, hostShop(system, settings.payments));
  const Schedule nightly = shop.schedules["nightly"];
  PERDURE_CHECK(co_await nightly.declare(Timing::cron(settings.nightly),
                                         ScheduleAction::start<CloseDay>(shop.reports)));

  http::Routes routes;
  routes.expose(Entities<Messages<Restock, GetAvailable>>(shop.stock));
  routes.expose(shop.checkouts);
  routes.expose(shop.reports);
  routes.get("/sales", [sales = shop.sales](const http::Request&) { return showSales(sales); });
  const http::ServerOptions options{.listen = settings.listen, .metrics = true};
  co_return co_await http::serve(system, options, std::move(routes));
}

int main(int argc, char** argv) {
  const auto hosting = [](System& system) { hostShop(system, "").value(); };
  if (const auto status = checkIfAsked(argc, argv, {.journal = "shop.db"}, hosting)) return *status;
  if (argc < 4 || argc > 6 || argv[1][0] == '-') {
    std::cerr << "usage: shop JOURNAL ADDRESS PAYMENTS_URL [CONSOLE_ADDRESS [NIGHTLY_CRON]]\n"
                 "       shop --check [JOURNAL]\n";
    return 2;
  }
  const Settings settings{argv[2], argv[3], argc > 5 ? argv[5] : "0 2 * * *"};
  const Options options{.journal = argv[1], .admin = {.listen = argc > 4 ? argv[4] : ""}};
  return run(options, [&](System& system) { return app(system, settings); }) ? 0 : 1;
}
