// The README's example.
#include <iostream>
#include <perdure/perdure.hpp>

using namespace perdure;

struct Deposit {
  using Reply = std::int64_t;
  std::int64_t cents = 0;
  PERDURE_RECORD("account.deposit", cents);
};
struct Balance {
  using Events = perdure::Events<Deposit>;
  std::int64_t cents = 0;
  void apply(const Deposit& event) { cents += event.cents; }
};

struct Account : PersistentActor<Balance, Messages<Deposit>> {
  Task<Result<std::int64_t>> handle(Deposit deposit) {
    if (deposit.cents <= 0) co_return fail("the amount must be positive");
    co_await persist(deposit);  // resumes once it would survive a power cut
    co_return state().cents;
  }
};

Task<Result<void>> app(System& system) {
  const auto accounts = system.host<Account>("account");  // each loads on its first message
  PERDURE_TRY(const auto cents, co_await accounts["ada"].ask<Deposit>(500));
  std::cout << "ada has " << cents << " cents\n";  // 500 more on each run
  co_return {};
}

int main() { return run({.journal = "bank.db"}, app) ? 0 : 1; }
