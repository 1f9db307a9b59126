#include <iostream>

#include "protocol.hpp"

using namespace perdure;

struct Order {
  using Reply = int;
  std::string item;
};
struct Drain {};

struct Ordered {
  PERDURE_RECORD("shop.ordered");
};
struct Refunded {
  PERDURE_RECORD("shop.refunded");
};
struct Book {
  using Events = perdure::Events<Ordered, Refunded>;
  int orders = 0;
  int refunds = 0;
  void apply(const Ordered&) { ++orders; }
  void apply(const Refunded&) { ++refunds; }
  PERDURE_RECORD("shop.book", orders, refunds);
};

class Shop : public PersistentActor<Book, Messages<Order, Drain>> {
 public:
  explicit Shop(ActorRef<Shipping> warehouse) : warehouse_(std::move(warehouse)) {}

  Task<int> handle(Order order) {
    co_await persist(Ordered{}, deliver<Ship>(warehouse_, order.item));
    co_return state().orders;
  }

  Task<Result<void>> onRejected(Unconfirmed delivery) override {
    co_await persist(Refunded{});
    std::cout << "refund " << state().refunds << ": " << delivery.lastError()->message << std::endl;
    co_return {};
  }

  Task<void> handle(Drain) { co_await unconfirmedAtMost(0); }

 private:
  ActorRef<Shipping> warehouse_;
};

Task<Result<void>> app(System& system, std::span<char*> items) {
  const auto shop = system.spawn<Shop>("shop", system.remote<Shipping>("warehouse/stock"));
  for (const char* item : items) {
    PERDURE_TRY(const int number, co_await shop.ask<Order>(item));
    std::cout << "order " << number << ": " << item << std::endl;
  }
  co_return co_await shop.withTimeout(Duration::max()).ask<Drain>();
}

int main(int argc, char** argv) {
  if (argc < 3) {
    std::cerr << "usage: shop JOURNAL WAREHOUSE_ADDRESS [ITEM...]\n";
    return 2;
  }
  const Options options{.journal = argv[1], .peers = {{"warehouse", argv[2]}}, .name = "shop"};
  const std::span items(argv + 3, argv + argc);
  return run(options, [&](System& system) { return app(system, items); }) ? 0 : 1;
}
