// The code of docs/http.md.
#include <functional>
#include <perdure/http/http.hpp>
#include <perdure/perdure.hpp>
#include <perdure/workflow/workflow.hpp>

namespace http_page {

using namespace perdure;
using namespace std::chrono_literals;

struct Deposit {
  std::int64_t cents = 0;
  PERDURE_RECORD("deposit", cents);
};
struct Balance {
  using Reply = std::int64_t;
  PERDURE_RECORD("balance");
};
struct Savings {
  using Events = perdure::Events<Deposit>;
  std::int64_t cents = 0;
  void apply(const Deposit& deposit) { cents += deposit.cents; }
};
class Account : public PersistentActor<Savings, Messages<Deposit, Balance>> {
 public:
  Task<void> handle(Deposit deposit) { co_await persist(deposit); }
  Task<std::int64_t> handle(Balance) { co_return state().cents; }
};

struct Order {
  PERDURE_RECORD("order");
};
class Checkout : public Workflow<Order> {
 public:
  Flow<Result<void>> run(Order) { co_return {}; }
};

struct Paid {
  std::string id;
  std::int64_t cents = 0;
  PERDURE_RECORD("paid", id, cents);
};
struct Receipt {
  std::string id;
  PERDURE_RECORD("receipt", id);
};
struct Charge {
  using Reply = Receipt;
  std::int64_t cents = 0;
  PERDURE_RECORD("charge", cents);
};

Task<Result<void>> serveBank(System& system) {
  system.host<Account>("account");
  const auto checkouts = hostWorkflow<Checkout>(system, "checkout");

  http::Routes routes;
  routes.expose(system.entities<Messages<Deposit, Balance>>("account"));  // these two, no others
  routes.expose(checkouts);
  const http::ServerOptions options{.listen = "127.0.0.1:8080"};
  co_return co_await http::serve(system, options, std::move(routes));  // until the system stops
}

Task<Result<http::Response>> onPayment(Entities<Account> accounts, const http::Request& request) {
  PERDURE_TRY(const auto paid, request.json<Paid>(UnknownFields::Ignore));
  const auto account = accounts[request.parameter("account")].withKey(paid.id);
  PERDURE_CHECK(co_await account.ask<Deposit>(paid.cents));
  co_return http::Response(204);
}

void addRoutes(http::Routes& routes, Entities<Account> accounts) {
  routes.post("/hooks/payment/{account}", std::bind_front(onPayment, accounts));
  routes.get("/hello", [](const http::Request& request) {
    return http::text("hello, " + request.query("name").value_or("you"));
  });
}

class Gateway {
 public:
  Task<Result<Receipt>> charge(const std::string& key, std::int64_t cents) const {
    const Charge charge{cents};  // its Reply is Receipt
    return client_.call("https://pay.example/charges", charge, key);
  }

 private:
  http::Client client_{{.timeout = 10s, .headers = {{"Authorization", "Bearer sk-123"}}}};
};

}  // namespace http_page
