// The code of delivery.md that is in no example.
#include "perdure/perdure.hpp"

namespace delivery_page {

using namespace perdure;

struct Gateway {
  Task<Result<void>> charge(std::string key, std::int64_t cents);
};
struct Charge {
  std::string order;
  std::int64_t cents = 0;
  PERDURE_RECORD("charge", order, cents);
};
struct Attempted {
  std::string order;
  PERDURE_RECORD("attempted", order);
};
struct Charged {
  std::string order;
  PERDURE_RECORD("charged", order);
};
struct Declined {
  std::string order;
  PERDURE_RECORD("declined", order);
};
struct Charges {
  using Events = perdure::Events<Attempted, Charged, Declined>;
  void apply(const auto&) {}
};

class Payment : public PersistentActor<Charges, Messages<Charge>> {
 public:
  Task<Result<void>> handle(Charge charge) {
    co_await persist(event<Attempted>(charge.order), keepPending());
    const Result<void> charged = co_await gateway_->charge("charge-" + charge.order, charge.cents);
    if (!charged && charged.error().code != ErrorCode::Rejected) co_return charged;
    if (charged) {
      co_await persist(event<Charged>(charge.order));
    } else {
      co_await persist(event<Declined>(charge.order), reject(charged.error().message));
    }
    co_return {};
  }

 private:
  Gateway* gateway_ = nullptr;
};

Task<Result<void>> abandonRestored(System& system) {
  PERDURE_TRY(const auto held, co_await system.heldDeliveries());
  for (const Unconfirmed& each : held) {
    if (each.hold() == Hold::Restored)
      PERDURE_CHECK(co_await system.decide(each, Decision::Abandon));
  }
  co_return {};
}

}  // namespace delivery_page
