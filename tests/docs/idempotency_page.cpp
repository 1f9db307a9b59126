// The code of docs/idempotency.md.
#include "perdure/perdure.hpp"

namespace idempotency_page {

using namespace perdure;
using namespace std::chrono_literals;

struct Deposit {
  using Reply = std::int64_t;
  std::int64_t cents = 0;
  PERDURE_RECORD("deposit", cents);
};
using Account = Messages<Deposit>;

Task<Result<std::int64_t>> depositOnce(Entities<Account> accounts) {
  const KeyedRef<Account> deposit = accounts["ada"].withKey("transfer-17");
  Result<std::int64_t> balance = co_await deposit.ask<Deposit>(500);
  for (int retries = 0; retries < 5 && !balance && balance.error().code != ErrorCode::Rejected;
       ++retries) {
    co_await sleep(1s);
    balance = co_await deposit.ask<Deposit>(500);
  }
  co_return balance;
}

}  // namespace idempotency_page
