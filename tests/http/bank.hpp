// What the tests of HTTP serve.
#pragma once

#include "perdure/http/http.hpp"
#include "perdure/perdure.hpp"

namespace perdure::test {

struct Deposit {
  using Reply = std::int64_t;
  std::int64_t cents = 0;
  std::string note;
  PERDURE_RECORD("deposit", cents, note);
};
struct Balance {
  using Reply = std::int64_t;
  PERDURE_RECORD("balance");
};
/// It is never exposed.
struct Audit {
  PERDURE_RECORD("audit");
};
/// The handler fails with this code, and with a message that names a file.
struct Break {
  ErrorCode code = ErrorCode::Rejected;
  PERDURE_RECORD("break", code);
};

struct Deposited {
  std::int64_t cents = 0;
  std::string note;
  std::vector<std::string> tags() const { return {"money"}; }
  PERDURE_RECORD("deposited", cents, note);
};
struct Audited {
  std::vector<std::string> tags() const { return {"money"}; }
  PERDURE_RECORD("audited");
};

struct Ledger {
  using Events = perdure::Events<Deposited, Audited>;
  std::int64_t cents = 0;
  void apply(const Deposited& event) { cents += event.cents; }
  void apply(const Audited&) {}
};

class Account : public PersistentActor<Ledger, Messages<Deposit, Balance, Audit, Break>> {
 public:
  Task<Result<std::int64_t>> handle(Deposit deposit) {
    if (deposit.cents <= 0) co_return fail("a deposit must be above 0");
    co_await persist<Deposited>(deposit.cents, deposit.note);
    co_return state().cents;
  }
  Task<std::int64_t> handle(Balance) { co_return state().cents; }
  Task<void> handle(Audit) { co_await persist<Audited>(); }
  Task<Result<void>> handle(Break message) {
    co_return fail(message.code, "cannot open /var/lib/secret");
  }
};

inline http::Routes bankRoutes(System& system) {
  system.host<Account>("account");
  http::Routes routes;
  routes.expose(system.entities<Messages<Deposit, Balance, Break>>("account"));
  routes.exposeTag<Deposited>("money");
  return routes;
}

}  // namespace perdure::test
