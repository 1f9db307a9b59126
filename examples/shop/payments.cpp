// Stands in for a payment provider on a bad day. One call in five is refused, and one in five is
// carried out and then answered with an error, but none more than three times over. It declines the
// card "stolen", and an outage makes it answer one path with an error, until that is given the
// status 0.
//
//     payments payments.db 127.0.0.1:8081
//     curl localhost:8081/card/ada/statement --json '{}'
//     curl localhost:8081/outage --json '{"path": "/card/ada/charge", "status": 503}'
#include "payments.hpp"

#include <iostream>
#include <perdure/http/http.hpp>
#include <set>

using namespace perdure;

struct Line {
  std::string order;
  /// Below zero for a refund.
  std::int64_t cents = 0;
  PERDURE_RECORD("line", order, cents);
};
struct GetStatement {
  using Reply = std::vector<Line>;
  PERDURE_RECORD("statement");
};

struct Account {
  using Events = perdure::Events<Charge, Refund>;
  std::vector<Line> lines;
  std::map<std::string, Line> charges;
  std::set<std::string> refunded;

  void apply(const Charge& charge) {
    lines.push_back(charges[charge.payment] = {charge.order, charge.cents});
  }
  void apply(const Refund& refund) {
    refunded.insert(refund.payment);
    const auto charge = charges.find(refund.payment);
    if (charge != charges.end()) lines.push_back({charge->second.order, -charge->second.cents});
  }
};

/// Only the callers' idempotency keys keep it from charging or refunding twice.
struct Card : PersistentActor<Account, Messages<Charge, Refund, GetStatement>> {
  Task<Result<void>> handle(Charge charge) {
    if (id() == "stolen") co_return fail("card declined");
    if (state().refunded.contains(charge.payment)) co_return fail("already refunded");
    co_await persist(charge);
    co_return {};
  }
  Task<void> handle(Refund refund) { co_await persist(refund); }
  Task<std::vector<Line>> handle(GetStatement) { co_return state().lines; }
};

struct Outage {
  std::string path;
  int status = 0;
  std::string reason;
  PERDURE_RECORD("outage", path, status, reason);
};
using Outages = std::map<std::string, Outage, std::less<>>;

Task<Result<http::Response>> setOutage(const http::Request& request, Outages& outages) {
  PERDURE_TRY(const Outage outage, request.json<Outage>());
  if (outage.status == 0) {
    outages.erase(outage.path);
  } else if (outage.status >= 400 && outage.status < 600) {
    outages[outage.path] = outage;
  } else {
    co_return http::problem(400, "the status must be 0, or from 400 to 599");
  }
  co_return http::Response(204);
}

/// By idempotency key, for the calls that have not succeeded yet.
using Mishaps = std::map<std::string, int>;

template <class M>
Task<Result<http::Response>> flaky(const http::Request& request, const Outages& outages,
                                   Mishaps& mishaps) {
  if (const auto outage = outages.find(request.path()); outage != outages.end()) {
    co_return http::problem(outage->second.status, outage->second.reason);
  }
  PERDURE_TRY(const auto key, request.idempotencyKey());
  if (!key) co_return http::problem(400, "send an Idempotency-Key");
  PERDURE_TRY(const M message, request.json<M>());
  const std::uint64_t luck = ++mishaps[*key] > 3 ? 2 : randomNumber() % 5;
  if (luck > 1) mishaps.erase(*key);
  if (luck == 0) co_return http::problem(503, "too busy");
  const auto card = request.system().entities<Card>("card")[request.parameter("card")];
  PERDURE_CHECK(co_await card.withKey(*key).ask(message));
  co_return luck == 1 ? http::problem(500, "something went wrong") : http::Response(204);
}

Task<Result<void>> app(System& system, std::string address) {
  Outages outages;
  Mishaps mishaps;
  http::Routes routes;
  routes.expose(Entities<Messages<GetStatement>>(system.host<Card>("card")));
  routes.post("/card/{card}/charge",
              [&](const auto& call) { return flaky<Charge>(call, outages, mishaps); });
  routes.post("/card/{card}/refund",
              [&](const auto& call) { return flaky<Refund>(call, outages, mishaps); });
  routes.post("/outage", [&](const auto& call) { return setOutage(call, outages); });
  const http::ServerOptions options{.listen = address};
  PERDURE_TRY(const auto server, co_await http::Server::listen(system, options, std::move(routes)));
  std::cout << "listening on " << server.address() << std::endl;
  co_return co_await server.run();
}

int main(int argc, char** argv) {
  if (argc != 3 || argv[1][0] == '-') {
    std::cerr << "usage: payments JOURNAL ADDRESS\n";
    return 2;
  }
  return run({.journal = argv[1]}, [&](System& system) { return app(system, argv[2]); }) ? 0 : 1;
}
