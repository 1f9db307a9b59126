// The code of docs/actors.md.
#include <iostream>

#include "perdure/perdure.hpp"

namespace actors_page {

using namespace perdure;

struct Increment {
  using Reply = int;
  int by = 1;
};

class Counter : public Actor<Messages<Increment>> {
 public:
  Task<Result<int>> handle(Increment increment) {
    if (increment.by < 0) co_return fail("it only counts up");
    co_return count_ += increment.by;
  }

 private:
  int count_ = 0;
};

Task<Result<void>> spawnAndHost(System& system) {
  const auto single = system.spawn<Counter>("visits");
  const auto counters = system.host<Counter>("counter");
  PERDURE_TRY(const int count, co_await counters["ada"].ask<Increment>(5));
  PERDURE_CHECK(single.tell<Increment>(count));
  co_return {};
}

struct Stocked {
  std::string sku;
  PERDURE_RECORD("stocked", sku);
};
struct StockedMany {
  std::string sku;
  std::size_t count = 0;
  PERDURE_RECORD("stockedMany", sku, count);
};
struct OldShelf {
  std::vector<std::string> skus;
  PERDURE_RECORD("shelf", skus);
};

struct Shelf {
  using Events = perdure::Events<Stocked>;
  using Upgrades = perdure::Upgrades<StockedMany, OldShelf>;
  std::map<std::string, int> quantities;
  void apply(const Stocked& event) { ++quantities[event.sku]; }

  static std::vector<Stocked> upgrade(StockedMany old) { return {old.count, Stocked{old.sku}}; }
  static Shelf upgrade(const OldShelf& old) {
    Shelf shelf;
    for (const std::string& sku : old.skus) ++shelf.quantities[sku];
    return shelf;
  }
  PERDURE_RECORD("shelf", quantities);
};

struct PickOne {
  std::string sku;
  PERDURE_RECORD("pick", sku);
};
struct Pick {
  std::vector<std::string> skus;
  PERDURE_RECORD("pick", skus);
};

class Picker : public Actor<Messages<Pick>> {
 public:
  using Upgrades = perdure::Upgrades<PickOne>;
  static Pick upgrade(PickOne old) { return {{old.sku}}; }
  Task<void> handle(Pick pick);
};

Task<void> Picker::handle(Pick pick) {
  std::cout << pick.skus.size() << '\n';
  co_return;
}

void hostPickers(System& system) { system.host<Picker>("picker"); }

struct Restock {
  std::vector<std::string> skus;
};
struct Reserve {
  std::string sku;
};
struct Expire {
  std::string sku;
  PERDURE_RECORD("expire", sku);
};

class Store : public PersistentActor<Shelf, Messages<Restock, Reserve, Expire>> {
 public:
  PersistenceOptions options() const override {
    return {.snapshotEvery = 1000, .deleteEventsOnSnapshot = true};
  }

  Task<void> handle(Restock restock) {
    Batch batch;
    for (const std::string& sku : restock.skus) batch.add(event<Stocked>(sku));
    co_await persist(batch);
  }

  Task<void> handle(Reserve reserve) {
    co_await persist(event<Stocked>(reserve.sku),
                     schedule<Expire>(reserve.sku, now() + std::chrono::hours(24), reserve.sku));
  }

  Task<void> handle(Expire) { co_return; }
};

Task<Result<void>> follow(System& system, Offset offset) {
  system.host<Store>("store");
  auto stream = system.eventsByTag<Stocked>("stock", offset);
  for (;;) {
    PERDURE_TRY(const auto page, co_await stream.next());
    for (const auto& stored : page) std::cout << std::get<Stocked>(stored.event).sku << '\n';
    offset = page.back().offset;
  }
}

Result<int> withOwnMainLoop() {
  auto started = System::start({.journal = "counters.db", .threads = 4});
  if (!started) return fail(started.error());
  System& system = **started;
  const auto counters = system.host<Counter>("counter");
  return system.blockOn(counters["ada"].ask<Increment>(1));
}

}  // namespace actors_page

namespace calling_other_systems {

using namespace perdure;

struct Gateway {
  virtual ~Gateway() = default;
  virtual Task<Result<void>> charge(std::string key, std::int64_t cents) = 0;
};
struct Paid {
  PERDURE_RECORD("page.paid");
};
struct Charge {
  ActorRef<Messages<Paid>> order;
  std::int64_t cents = 0;
};
struct Charged {
  std::string key;
  PERDURE_RECORD("page.charged", key);
};
struct Receipt {
  using Events = perdure::Events<Charged>;
  void apply(const Charged&) {}
};

class Payment : public PersistentActor<Receipt, Messages<Charge>> {
 public:
  Task<Result<void>> handle(Charge charge) {
    const std::string key = "order/" + std::string(charge.order.id());
    PERDURE_CHECK(co_await gateway_->charge(key, charge.cents));
    co_await persist(perdure::event<Charged>(key), deliver<Paid>(charge.order));
    co_return {};
  }

 private:
  Gateway* gateway_ = nullptr;
};

}  // namespace calling_other_systems
