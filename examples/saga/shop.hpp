// A saga: an order reserves stock, pays through a slow call, and undoes both if either is refused
// or its deadline passes. Each step is stored in the same write as the message that starts the
// next, so a crash anywhere only delays it.
#pragma once

#include <chrono>
#include <perdure/perdure.hpp>
#include <set>

namespace saga {

using perdure::ActorRef;
using perdure::Entities;
using perdure::Messages;
using perdure::PersistentActor;
using perdure::Result;
using perdure::Task;

// What an order hears back.

struct InStock {
  PERDURE_RECORD("order.inStock");
};
struct Paid {
  PERDURE_RECORD("order.paid");
};
using OrderRef = ActorRef<Messages<InStock, Paid>>;

// The stock of one item.

struct Restock {
  std::int64_t units = 0;
};
struct Reserve {
  OrderRef order;
  PERDURE_RECORD("stock.reserve", order);
};
struct Release {
  std::string order;
  PERDURE_RECORD("stock.release", order);
};
struct GetAvailable {
  using Reply = std::int64_t;
};

struct Restocked {
  std::int64_t units = 0;
  PERDURE_RECORD("stock.restocked", units);
};
struct Reserved {
  std::string order;
  PERDURE_RECORD("stock.reserved", order);
};
struct Released {
  std::string order;
  PERDURE_RECORD("stock.released", order);
};
struct Shelf {
  using Events = perdure::Events<Restocked, Reserved, Released>;
  std::int64_t units = 0;
  std::set<std::string> holders;
  std::int64_t available() const { return units - std::ssize(holders); }
  void apply(const Restocked& event) { units += event.units; }
  void apply(const Reserved& event) { holders.insert(event.order); }
  void apply(const Released& event) { holders.erase(event.order); }
};

class Stock : public PersistentActor<Shelf, Messages<Restock, Reserve, Release, GetAvailable>> {
 public:
  Task<void> handle(Restock restock) { co_await persist<Restocked>(restock.units); }

  Task<Result<void>> handle(Reserve reserve) {
    const std::string order(reserve.order.id());
    if (state().available() <= 0 && !state().holders.contains(order)) {
      co_return perdure::fail("sold out");
    }
    co_await persist(perdure::event<Reserved>(order), deliver<InStock>(reserve.order));
    co_return {};
  }

  Task<void> handle(Release release) {
    if (state().holders.contains(release.order)) co_await persist<Released>(release.order);
  }

  Task<std::int64_t> handle(GetAvailable) { co_return state().available(); }
};

// The payment for one order.

/// Somebody else's system. A crash or a restore can repeat a call, so it must act only once for
/// each key.
class Gateway {
 public:
  virtual ~Gateway() = default;
  /// `fail("reason")` declines. Any other error means "try again".
  virtual Task<Result<void>> charge(std::string key, std::int64_t cents) = 0;
  /// Of the charge with that key.
  virtual Task<Result<void>> refund(std::string key) = 0;
};

struct Charge {
  OrderRef order;
  std::int64_t cents = 0;
  PERDURE_RECORD("payment.charge", order, cents);
};
struct Refund {
  PERDURE_RECORD("payment.refund");
};

struct Charged {
  std::string key;
  PERDURE_RECORD("payment.charged", key);
};
struct Refunded {
  PERDURE_RECORD("payment.refunded");
};
struct Receipt {
  using Events = perdure::Events<Charged, Refunded>;
  std::optional<std::string> key;
  void apply(const Charged& event) { key = event.key; }
  void apply(const Refunded&) { key.reset(); }
};

class Payment : public PersistentActor<Receipt, Messages<Charge, Refund>> {
 public:
  explicit Payment(Gateway* gateway) : gateway_(gateway) {}

  Task<Result<void>> handle(Charge charge) {
    // The key names the order, so it is the same however the charge comes to be repeated. An order
    // that is placed again after a restore sends a new delivery, with a new deliveryId().
    const std::string key = "order/" + std::string(charge.order.id());
    PERDURE_CHECK(co_await gateway_->charge(key, charge.cents));
    co_await persist(perdure::event<Charged>(key), deliver<Paid>(charge.order));
    co_return {};
  }

  /// The money is owed whatever the gateway says, so its refusal must not become a rejection, which
  /// is final. Any other error keeps the delivery: it is retried, logged, counted in the metrics
  /// and listed by `perdure journal pending` until the refund is made.
  Task<Result<void>> handle(Refund) {
    const auto key = state().key;
    if (!key) co_return {};
    const Result<void> refunded = co_await gateway_->refund(*key);
    if (!refunded) {
      co_return perdure::fail(perdure::ErrorCode::Unavailable,
                              "cannot refund " + *key + ": " + refunded.error().message);
    }
    co_await persist<Refunded>();
    co_return {};
  }

 private:
  Gateway* gateway_;
};

// The order.

enum class Stage { New, Reserving, Paying, Completed, Cancelled };

struct Place {
  std::string item;
  std::int64_t cents = 0;
  perdure::Duration patience{};
};
struct Expire {
  PERDURE_RECORD("order.expire");
};
/// Answered once the order has no step left under way, undoing included.
struct Settle {};

struct Placed {
  std::string item;
  std::int64_t cents = 0;
  PERDURE_RECORD("order.placed", item, cents);
};
struct Moved {
  Stage stage = Stage::New;
  std::string why;
  PERDURE_RECORD("order.moved", stage, why);
};
struct Progress {
  using Events = perdure::Events<Placed, Moved>;
  Placed order;
  Stage stage = Stage::New;
  void apply(const Placed& event) {
    order = event;
    stage = Stage::Reserving;
  }
  void apply(const Moved& event) { stage = event.stage; }
};

class Order : public PersistentActor<Progress, Messages<Place, InStock, Paid, Expire, Settle>> {
 public:
  Order(Entities<Stock> stock, Entities<Payment> payments)
      : stock_(std::move(stock)), payments_(std::move(payments)) {}

  /// Placing it again does nothing, so a caller who got no answer can simply retry.
  Task<void> handle(Place place) {
    if (state().stage != Stage::New) co_return;
    co_await persist(perdure::event<Placed>(place.item, place.cents),
                     deliver<Reserve>(stock_[place.item], self()),
                     schedule<Expire>("deadline", now() + place.patience));
  }

  Task<void> handle(InStock) {
    if (state().stage != Stage::Reserving) co_return;
    co_await persist(perdure::event<Moved>(Stage::Paying, "reserved"),
                     deliver<Charge>(payments_[id()], self(), state().order.cents));
  }

  Task<void> handle(Paid) {
    if (state().stage != Stage::Paying) co_return;
    co_await persist(perdure::event<Moved>(Stage::Completed, "paid"), unschedule("deadline"));
  }

  Task<void> handle(Expire) { co_await cancel("timed out"); }

  /// Only `Reserve` and `Charge` are ever rejected: an undoing is retried until it succeeds.
  Task<Result<void>> onRejected(perdure::Unconfirmed step) override {
    const auto& error = step.lastError();
    const std::string why = error ? error->message : "refused";
    co_await cancel(why);
    co_return {};
  }

  Task<void> handle(Settle) { co_await unconfirmedAtMost(0); }

 private:
  /// Deliveries to one actor are handled in order, so each undoing comes after the step that it
  /// undoes, even if that step is still under way.
  Task<void> cancel(std::string why) {
    if (state().stage == Stage::Completed || state().stage == Stage::Cancelled) co_return;
    co_await persist(perdure::event<Moved>(Stage::Cancelled, why),
                     deliver<Release>(stock_[state().order.item], std::string(id())),
                     deliver<Refund>(payments_[id()]), unschedule("deadline"));
  }

  Entities<Stock> stock_;
  Entities<Payment> payments_;
};

/// Hosts the three kinds. `gateway` outlives the system.
inline void openShop(perdure::System& system, Gateway& gateway) {
  system.host<Order>("order", system.host<Stock>("stock"),
                     system.host<Payment>("payment", &gateway));
}

/// Follows an order's events until it is completed or cancelled.
inline Task<Result<Moved>> outcomeOf(perdure::System& system, std::string order) {
  auto events = system.eventsById<Placed, Moved>("order", order);
  for (;;) {
    PERDURE_TRY(const auto page, co_await events.next());
    const Moved* last = std::get_if<Moved>(&page.back().event);
    if (last != nullptr && last->stage != Stage::Paying) co_return *last;
  }
}

}  // namespace saga
