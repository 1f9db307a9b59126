// The code of docs/indexes.md and docs/deletion.md.
#include <iostream>

#include "perdure/perdure.hpp"

namespace retention_page {

using namespace perdure;

struct Placed {
  std::string customer;
  std::vector<std::string> tags() const { return {"orders"}; }
  PERDURE_RECORD("order.placed", customer);
};
struct Paid {
  PERDURE_RECORD("order.paid");
};
struct Forgotten {
  std::vector<std::string> tags() const { return {"orders"}; }
  PERDURE_RECORD("order.forgotten");
};
struct OrderState {
  using Events = perdure::Events<Placed, Paid, Forgotten>;
  void apply(const Placed&) {}
  void apply(const Paid&) {}
  void apply(const Forgotten&) {}
};

struct Place {
  std::string customer;
};
struct Pay {};
struct Forget {};

class Order : public PersistentActor<OrderState, Messages<Place, Pay, Forget>> {
 public:
  Task<void> handle(Place place) {
    co_await persist(event<Placed>(place.customer), indexAs("orders", "unpaid", place.customer));
  }
  Task<void> handle(Pay) { co_await persist(event<Paid>(), indexAs("orders", "paid")); }

  Task<void> handle(Forget) { co_await persist(purge(), event<Forgotten>()); }
};

Task<Result<void>> printUnpaid(System& system) {
  IndexQuery unpaid = system.index("orders").withKey("unpaid");
  for (;;) {
    PERDURE_TRY(const auto page, co_await unpaid.read(100));
    if (page.empty()) break;
    for (const IndexEntry& entry : page) std::cout << entry.id << ' ' << entry.value << '\n';
    unpaid = unpaid.after(page.back());
  }
  co_return {};
}

Task<Result<void>> project(System& system) {
  const RegisteredReader reader = system.tagReader("sales", "orders");
  PERDURE_TRY(const Offset offset, co_await reader.open());
  auto stream = system.eventsByTag<Placed, Forgotten>("orders", offset);
  for (;;) {
    PERDURE_TRY(const auto page, co_await stream.next());
    for (const auto& stored : page) std::cout << stored.id << '\n';
    PERDURE_CHECK(co_await reader.save(page.back().offset));
  }
}

}  // namespace retention_page
