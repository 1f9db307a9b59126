// Upgrades apply wherever a stored value is read, and a value that could mean two things is
// refused.
#include "rig.hpp"

namespace perdure::test::upgrades {
namespace {

struct Dollars {
  std::int64_t dollars = 0;
  std::int64_t worth() const { return dollars * 100; }
  Lines tags() const { return {"money"}; }
  PERDURE_RECORD("deposit", dollars);
};
struct NotedDollars {
  std::int64_t dollars = 0;
  std::string note{};
  std::int64_t worth() const { return dollars * 100; }
  Lines tags() const { return {"money"}; }
  PERDURE_RECORD("deposit", dollars, note);
};
struct Cents {
  std::int64_t cents = 0;
  std::string note{};
  std::int64_t worth() const { return cents; }
  PERDURE_RECORD("deposit", cents, note);
};

template <class E>
struct Sum {
  using Events = perdure::Events<E>;
  std::int64_t total = 0;
  void apply(const E& event) { total += event.worth(); }
};
struct SumOfCents : Sum<Cents> {
  using Upgrades = perdure::Upgrades<NotedDollars>;
  static Cents upgrade(NotedDollars old) {
    if (old.dollars == 13) throw std::runtime_error("unlucky");
    return {old.worth(), std::move(old.note)};
  }
};

struct Balance {
  using Reply = std::int64_t;
  PERDURE_RECORD("balance");
};
/// Schedules a deposit of 5 in an hour.
struct Later {};
/// Delivers a deposit of 5 to the entity "to" of this kind.
struct Pay {
  std::string kind;
};

Lines seen;

template <class State, class E>
class Account : public PersistentActor<State, Messages<E, Balance, Later, Pay>> {
 public:
  Task<void> handle(E deposit) { co_await this->persist(deposit); }
  Task<std::int64_t> handle(Balance) { co_return this->state().total; }
  Task<void> handle(Later) {
    co_await this->persist(this->template schedule<E>("later", this->now() + 1h, five));
  }
  Task<void> handle(Pay pay) {
    const auto to = this->system().template entities<Messages<E>>(pay.kind)["to"];
    co_await this->persist(this->deliver(to, five));
  }
  Done onUnconfirmed(Unconfirmed delivery) override {
    const std::optional<Cents> message = delivery.message<Cents>();
    seen.push_back(message ? std::to_string(message->cents) : "something else");
    co_return {};
  }

 private:
  static inline const E five{5};
};

template <class E, class State = Sum<E>>
Entities<Account<State, E>> release(Rig& rig) {
  rig.restart();
  return rig.system().host<Account<State, E>>("account");
}

Result<std::int64_t> balanceOf(Rig& rig, std::string_view name = "a") {
  return rig.await(rig.system().entities<Messages<Balance>>("account")[name].ask<Balance>());
}

template <class E>
void deposit(Rig& rig, const E& event) {
  must(rig.await(rig.system().entities<Messages<E>>("account")["a"].ask(event)));
}

TEST_CASE("an event from before the upgraded type goes through the upgrade") {
  RealRig rig;
  release<Dollars>(rig);
  deposit(rig, Dollars{5});
  release<NotedDollars>(rig);
  deposit(rig, NotedDollars{2});
  release<Cents, SumOfCents>(rig);
  deposit(rig, Cents{3});
  release<Cents, SumOfCents>(rig);
  CHECK(balanceOf(rig) == 703);

  release<Cents>(rig);
  CHECK(failsWith(balanceOf(rig), ErrorCode::Invalid, "'dollars' of deposit has given way"));
}

struct Taxed {
  std::int64_t dollars = 0;
  std::string note{};
  std::int64_t tax = 0;
  std::int64_t worth() const { return dollars * 100 - tax; }
  PERDURE_RECORD("deposit", dollars, note, tax);
};
template <class... Old>
struct SumOfTaxed : Sum<Taxed> {
  using Upgrades = perdure::Upgrades<Old...>;
  static NotedDollars upgrade(Dollars old) { return {old.dollars}; }
  static Taxed upgrade(const NotedDollars& old) { return {old.dollars, old.note, 1}; }
};

TEST_CASE("an event that two types can read is refused with both names, until its own is listed") {
  SimRig rig;
  release<Dollars>(rig);
  deposit(rig, Dollars{5});
  release<Taxed, SumOfTaxed<NotedDollars>>(rig);
  const auto balance = balanceOf(rig);
  CHECK(failsWith(balance, ErrorCode::Invalid, "::Taxed and as "));
  CHECK(failsWith(balance, ErrorCode::Invalid, "::NotedDollars;"));
  auto query = rig.system().eventsById<Taxed>("account", "a");
  CHECK(failsWith(rig.await(query.poll()), ErrorCode::Invalid, "::NotedDollars;"));

  release<Taxed, SumOfTaxed<NotedDollars, Dollars>>(rig);
  CHECK(balanceOf(rig) == 499);
}

template <std::uint32_t Version>
struct Thousands {
  std::int64_t dollars = 0;
  std::int64_t worth() const { return dollars / 10; }
  PERDURE_RECORD("deposit", dollars);
  PERDURE_VERSION(Version);
};
template <std::uint32_t Version>
struct SumOfThousands : Sum<Thousands<Version>> {
  using Upgrades = perdure::Upgrades<Dollars>;
  static Thousands<Version> upgrade(Dollars old) { return {old.dollars * 1000}; }
};

TEST_CASE("an upgrade between types with one description is refused, until one has a version") {
  SimRig rig;
  release<Dollars>(rig);
  deposit(rig, Dollars{5});
  const auto refused = release<Thousands<1>, SumOfThousands<1>>(rig);
  CHECK(failsWith(rig.await(refused["a"].ask<Balance>()), ErrorCode::Invalid, "PERDURE_VERSION"));
  release<Thousands<2>, SumOfThousands<2>>(rig);
  CHECK(balanceOf(rig) == 500);
}

TEST_CASE("a pending timer and a stored delivery go through the state's upgrade") {
  SimRig rig;
  const auto accounts = release<Dollars>(rig);
  must(rig.await(accounts["a"].ask<Later>()));
  must(rig.await(accounts["a"].ask<Pay>("savings")));
  release<Cents, SumOfCents>(rig);
  seen.clear();
  rig.advance(2h);
  CHECK(balanceOf(rig) == 500);
  CHECK(seen == Lines{"500"});

  const auto savings = rig.system().host<Account<SumOfCents, Cents>>("savings");
  rig.advance(5min);
  CHECK(rig.await(savings["to"].ask<Balance>()) == 500);
}

struct OldReceipt {
  std::int64_t cents = 0;
  PERDURE_RECORD("receipt", cents);
};
struct Receipt {
  std::int64_t cents = 0;
  std::string clerk;
  PERDURE_RECORD("receipt", cents, clerk);
};
struct OldSale {
  using Reply = OldReceipt;
  std::int64_t dollars = 0;
  PERDURE_RECORD("sale", dollars);
};
struct Purchase {
  using Reply = Receipt;
  std::int64_t cents = 0;
  PERDURE_RECORD("purchase", cents);
};
class Clerk : public Actor<Messages<Purchase>> {
 public:
  using Upgrades = perdure::Upgrades<OldSale>;
  static Purchase upgrade(OldSale old) {
    if (old.dollars == 13) throw std::runtime_error("unlucky");
    return {old.dollars * 100};
  }
  Task<Receipt> handle(Purchase purchase) { co_return Receipt{purchase.cents, "ada"}; }
};

Done openShop(System& system) {
  system.expose(system.host<Clerk>("clerk"));
  co_return {};
}
Done doNothing(System&) { co_return {}; }

TEST_CASE(
    "an older peer's message goes through the actor's upgrade, and it reads the newer reply") {
  Simulation simulation(1);
  simulation.addNode("shop", openShop);
  auto& customer = simulation.addNode("customer", doNothing);
  const auto clerk = customer.system().entities<Messages<OldSale>>("shop/clerk")["c"];
  CHECK(must(simulation.blockOn(clerk.ask<OldSale>(5))).cents == 500);
  CHECK(failsWith(simulation.blockOn(clerk.ask<OldSale>(13)), ErrorCode::Invalid,
                  "the upgrade of sale threw: unlucky"));
}

template <class... E>
std::int64_t worthOf(const Stored<E...>& stored) {
  return std::get<0>(stored.event).worth();
}

/// As a projection might declare it for itself.
struct OwnCents {
  std::int64_t cents = 0;
  Retired note;
  std::int64_t worth() const { return cents; }
  PERDURE_RECORD("deposit", cents, note);
};

TEST_CASE("a query goes through the upgrades of the event's actor") {
  RealRig rig;
  release<Dollars>(rig);
  deposit(rig, Dollars{5});
  deposit(rig, Dollars{13});
  release<Cents, SumOfCents>(rig);
  const auto first = [&](auto query) { return worthOf(must(rig.await(query.poll())).at(0)); };
  CHECK(first(rig.system().eventsByTag<Cents>("money", {})) == 500);
  CHECK(first(rig.system().eventsById<OwnCents>("account", "a")) == 500);
  CHECK(first(rig.system().eventsById<Dollars, Cents>("account", "a")) == 500);
  CHECK(failsWith(rig.await(rig.system().eventsById<Cents>("account", "a", 1).poll()),
                  ErrorCode::Invalid, "event 2 of account/a: the upgrade of deposit threw"));

  rig.restart();
  auto elsewhere = rig.system().eventsByTag<Cents>("money", {});
  CHECK(failsWith(rig.await(elsewhere.poll()), ErrorCode::Invalid, "'dollars'"));
  elsewhere.useUpgradesOf<SumOfCents>();
  CHECK(first(elsewhere) == 500);
}

struct Coin {
  std::int64_t serial = 0;
  std::int64_t worth() const { return serial; }
  PERDURE_RECORD("coin", serial);
};
struct Purse : Sum<Coin> {
  using Upgrades = perdure::Upgrades<Dollars>;
  static std::vector<Coin> upgrade(Dollars old) {
    std::vector<Coin> coins;
    for (std::int64_t serial = 1; serial <= old.dollars; ++serial) coins.push_back({serial});
    return coins;
  }
};

TEST_CASE("a query resumes exactly after any of the events that an upgrade made of one") {
  SimRig rig;
  release<Dollars>(rig);
  for (const int dollars : {0, 0, 3, 0, 2, 0}) deposit(rig, Dollars{dollars});
  release<Coin, Purse>(rig);
  std::string serials;
  for (Offset offset;;) {
    const auto page = must(rig.await(rig.system().eventsByTag<Coin>("money", offset).poll(1)));
    if (page.empty()) break;
    serials += std::to_string(worthOf(page.front()));
    offset = page.front().offset;
  }
  CHECK(serials == "12312");
}

/// With no enumerators, it is described as release 0.1 described every enum.
enum class Unnamed {};
enum class Side { Credit, Debit };
enum class WithBonus { Bonus, Credit, Debit };
enum class WithFee { Credit, Debit, Fee };

template <class S>
struct Posting {
  std::int64_t cents = 0;
  S side{};
  std::int64_t worth() const {
    if constexpr (requires { S::Debit; }) return side == S::Debit ? -cents : cents;
    return 0;
  }
  PERDURE_RECORD("posting", cents, side);
};

TEST_CASE("stored events keep their meaning when an enumerator is inserted") {
  RealRig rig;
  release<Posting<Side>>(rig);
  deposit(rig, Posting<Side>{500, Side::Credit});
  deposit(rig, Posting<Side>{200, Side::Debit});
  release<Posting<WithBonus>>(rig);
  deposit(rig, Posting<WithBonus>{7, WithBonus::Bonus});
  release<Posting<WithBonus>>(rig);
  CHECK(balanceOf(rig) == 307);
  release<Posting<Side>>(rig);
  CHECK(
      failsWith(balanceOf(rig), ErrorCode::Invalid, "event 3: posting has changed: field 'side'"));
}

TEST_CASE("events without names keep the meaning that their first reader gave them") {
  RealRig rig;
  release<Posting<Unnamed>>(rig);
  deposit(rig, Posting<Unnamed>{500, Unnamed{0}});
  deposit(rig, Posting<Unnamed>{200, Unnamed{1}});
  release<Posting<Side>>(rig);
  CHECK(balanceOf(rig) == 300);
  release<Posting<WithBonus>>(rig);
  CHECK(balanceOf(rig) == 300);
  auto query = rig.system().eventsById<Posting<WithBonus>>("account", "a");
  CHECK(worthOf(must(rig.await(query.poll())).at(1)) == -200);
}

template <class S>
struct Postings {
  std::int64_t cents = 0;
  std::tuple<S, S, S, S, S, S, S, S> others{};
  S side{};
  std::int64_t worth() const { return Posting<S>{cents, side}.worth(); }
  PERDURE_RECORD("postings", cents, others, side);
};

TEST_CASE("names are pinned for a description that takes several pieces") {
  REQUIRE(detail::schemaOf<Postings<Side>>().description().size() > 500);
  RealRig rig;
  release<Postings<Unnamed>>(rig);
  deposit(rig, Postings<Unnamed>{.cents = 200, .side = Unnamed{1}});
  release<Postings<Side>>(rig);
  CHECK(balanceOf(rig) == -200);
  release<Postings<WithBonus>>(rig);
  CHECK(balanceOf(rig) == -200);
}

struct Reason {
  std::int64_t cents = 0;
  WithFee side{};
  std::string why{};
  std::int64_t worth() const { return why.empty() ? 0 : cents; }
  PERDURE_RECORD("posting", cents, side, why);
};
struct SumOfReasons : Sum<Reason> {
  using Upgrades = perdure::Upgrades<Posting<WithFee>>;
  static Reason upgrade(Posting<WithFee> old) { return {old.cents, old.side, "unknown"}; }
};

TEST_CASE("an upgrade still applies once its type's enum has gained names or enumerators") {
  SimRig rig;
  release<Posting<Unnamed>>(rig);
  deposit(rig, Posting<Unnamed>{1});
  release<Posting<Side>>(rig);
  deposit(rig, Posting<Side>{2});
  release<Reason, SumOfReasons>(rig);
  CHECK(balanceOf(rig) == 3);
}

class Guarded {
 public:
  Guarded(std::int64_t cents = 0) : cents_(cents), cache_{cents} {}  // NOLINT(*-explicit-*)
  Guarded(const Guarded&) = default;
  Guarded& operator=(const Guarded&) = default;
  virtual ~Guarded() = default;
  std::int64_t worth() const { return valid_ ? cents_ : 0; }
  PERDURE_RECORD("guarded", valid_, cents_);

 private:
  bool valid_ = true;
  std::int64_t cents_;
  Transient<std::int64_t> cache_;
};

TEST_CASE("a class with private members, padding and a Transient is stored") {
  SimRig rig;
  release<Guarded>(rig);
  deposit(rig, Guarded(5));
  release<Guarded>(rig);
  CHECK(balanceOf(rig) == 5);
}

// On clang this is a compile error, which tests/compile/record_mistakes.cpp expects.
#ifndef __clang__
class Leaky {
 public:
  Leaky(std::int64_t cents = 0) : cents_(cents) {}
  std::int64_t worth() const { return refund_ ? -cents_ : cents_; }
  PERDURE_RECORD("leaky", cents_, valid_);

 private:
  std::int64_t cents_;
  bool valid_ = true;
  bool refund_ = false;
};

TEST_CASE("a class with a member that is not listed is refused when its actor is hosted") {
  SimRig rig;
  const auto accounts = release<Leaky>(rig);
  CHECK(rig.logged("a member of leaky is missing from PERDURE_RECORD"));
  CHECK(failsWith(rig.await(accounts["a"].ask<Balance>()), ErrorCode::Invalid, "leaky"));
  CHECK_THROWS_AS(encode(Leaky()), std::invalid_argument);
}
#endif

}  // namespace
}  // namespace perdure::test::upgrades
