// Two durable accounts. Run it twice: the second run carries on from the first.
#include <iostream>
#include <perdure/perdure.hpp>

using namespace perdure;

// Messages ask for something, and may be refused.
struct Deposit {
  std::int64_t cents = 0;
  PERDURE_RECORD("account.deposit", cents);
};
struct Transfer {
  std::string to;
  std::int64_t cents = 0;
};
struct Settle {};
struct GetBalance {
  using Reply = std::int64_t;
};

// Events say what happened. They are stored, and only they change the state.
struct Changed {
  std::int64_t cents = 0;
  PERDURE_RECORD("account.changed", cents);
};
struct Balance {
  using Events = perdure::Events<Changed>;
  std::int64_t cents = 0;
  void apply(const Changed& event) { cents += event.cents; }
};

class Account : public PersistentActor<Balance, Messages<Deposit, Transfer, Settle, GetBalance>> {
 public:
  Task<Result<void>> handle(Deposit deposit) {
    if (deposit.cents <= 0) co_return fail("the amount must be positive");
    co_await persist(Changed{deposit.cents});  // resumes once it would survive a power cut
    co_return {};
  }

  Task<Result<void>> handle(Transfer transfer) {
    if (transfer.cents <= 0) co_return fail("the amount must be positive");
    if (transfer.cents > state().cents) co_return fail("insufficient funds");
    // One atomic write. Whatever crashes after it, the deposit takes effect exactly once.
    co_await persist(Changed{-transfer.cents},
                     deliver(sibling(transfer.to), Deposit{transfer.cents}));
    co_return {};
  }

  Task<void> handle(Settle) { co_await unconfirmedAtMost(0); }
  Task<std::int64_t> handle(GetBalance) { co_return state().cents; }
};

Task<Result<void>> app(System& system) {
  const auto accounts = system.host<Account>("account");  // each loads on its first message
  PERDURE_CHECK(co_await accounts["ada"].ask<Deposit>(1000));
  PERDURE_CHECK(co_await accounts["ada"].ask<Transfer>("bob", 300));
  PERDURE_CHECK(co_await accounts["ada"].ask<Settle>());  // until bob has it

  for (const char* name : {"ada", "bob"}) {
    PERDURE_TRY(const auto cents, co_await accounts[name].ask<GetBalance>());
    std::cout << name << " has " << cents << " cents\n";
  }
  co_return {};
}

int main() { return run({.journal = "transfers.db"}, app) ? 0 : 1; }
