#include <iostream>

#include "protocol.hpp"

using namespace perdure;

struct Shipped {
  std::string item;
  PERDURE_RECORD("warehouse.shipped", item);
};
struct Stock {
  using Events = perdure::Events<Shipped>;
  std::map<std::string, int> left{{"apple", 3}, {"pear", 1}};
  void apply(const Shipped& event) { --left[event.item]; }
  PERDURE_RECORD("warehouse.stock", left);
};

class Warehouse : public PersistentActor<Stock, Shipping> {
 public:
  Task<Result<void>> handle(Ship ship) {
    const auto stock = state().left.find(ship.item);
    if (stock == state().left.end() || stock->second == 0) co_return fail("out of " + ship.item);
    co_await persist<Shipped>(ship.item);
    std::cout << "shipped " << ship.item << ", " << stock->second << " left" << std::endl;
    co_return {};
  }
};

Task<Result<void>> app(System& system) {
  system.expose(system.spawn<Warehouse>("stock"));
  std::cout << "listening on " << system.address() << std::endl;
  co_await system.stopRequested();
  co_return {};
}

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: warehouse JOURNAL ADDRESS\n";
    return 2;
  }
  return run({.journal = argv[1], .listen = argv[2], .name = "warehouse"}, app) ? 0 : 1;
}
