// The shorter pieces of code in the manual, each with what it needs around it.
#include <filesystem>
#include <set>

#include "perdure/perdure.hpp"

namespace records_page {

struct Sold {
  std::string sku;
  std::int64_t cents = 0;
  std::optional<std::string> coupon;
  PERDURE_RECORD("shop.sold", sku, cents, coupon);
};

struct Catalogue {
  std::vector<std::string> skus;
  perdure::Transient<std::set<std::string>> index;
  void onLoaded() { index.value = {skus.begin(), skus.end()}; }
  PERDURE_RECORD("shop.catalogue", skus);
};

namespace later {
struct Sold {
  std::string sku;
  std::int64_t cents = 0;
  perdure::Retired oldCoupon;
  std::vector<std::string> coupons;
  PERDURE_RECORD("shop.sold", sku, cents, oldCoupon, coupons);
};
}  // namespace later

namespace renamed {
struct Sold {
  std::string article;
  std::int64_t price = 0;
  PERDURE_RECORD("shop.sold", article, price);
  PERDURE_RENAMED(sku -> article, cents -> price);
};
}  // namespace renamed

struct Weighed {
  std::int64_t weight = 0;  // in grams; it was in ounces
  PERDURE_RECORD("shop.weighed", weight);
  PERDURE_VERSION(2);
};

enum class Stage { Open, Settled, Disputed = 47113 };
PERDURE_ENUMERATORS(Stage, Disputed);
PERDURE_RENAMED_ENUMERATORS(Stage, Paid -> Settled);

}  // namespace records_page

template <>
struct perdure::Codec<std::filesystem::path> {
  static constexpr std::string_view name = "path";
  using Stored = std::string;
  static Stored toStored(const std::filesystem::path& path) { return path.string(); }
  static Result<std::filesystem::path> fromStored(Stored text) { return text; }
};

namespace other_pages {

using namespace perdure;

std::string encodeEach() {
  return encode(records_page::Sold()) + encode(records_page::later::Sold()) +
         encode(records_page::Catalogue()) + encode(records_page::renamed::Sold()) +
         encode(records_page::Weighed());
}

struct Sensor {
  void onNextReading(std::function<void(int)> callback);
};

Task<Result<int>> nextReading(Sensor& sensor) {
  Channel<int> readings(1);
  sensor.onNextReading([readings](int value) { (void)readings.trySend(value); });
  co_return co_await readings.receive();
}

struct Deposit {
  std::int64_t cents = 0;
  PERDURE_RECORD("deposit", cents);
};
struct Withdraw {
  using Reply = std::int64_t;
  std::int64_t cents = 0;
  PERDURE_RECORD("withdraw", cents);
};
struct Transfer {
  std::string to;
  std::int64_t cents = 0;
};
struct Withdrawn {
  std::int64_t cents = 0;
  PERDURE_RECORD("withdrawn", cents);
};
struct Balance {
  using Events = perdure::Events<Withdrawn>;
  std::int64_t cents = 0;
  void apply(const Withdrawn& event) { cents -= event.cents; }
};

struct Account : PersistentActor<Balance, Messages<Deposit, Withdraw, Transfer>> {
  Task<void> handle(Deposit);
  Task<std::int64_t> handle(Withdraw);
  Task<Result<void>> handle(Transfer request) {
    if (request.cents > state().cents) co_return fail("insufficient funds");
    co_await persist(Withdrawn{request.cents},
                     deliver(sibling(request.to), Deposit{request.cents}));
    co_return {};
  }
};
struct Auditor : Actor<Messages<>> {};

Task<Result<std::int64_t>> betweenProcesses(System& system) {
  // One process, with {.journal = "bank.db", .listen = "127.0.0.1:7700", .name = "bank"}:
  system.expose(system.spawn<Auditor>("auditor"));
  system.expose(system.host<Account>("account"));

  // Another, with {.peers = {{"bank", "127.0.0.1:7700"}}, .name = "shop"}:
  auto auditor = system.remote<Auditor>("bank/auditor");
  auto accounts = system.entities<Account>("bank/account");
  PERDURE_TRY(auto balance, co_await accounts["ada"].ask(Withdraw{500}));
  auditor.stop();
  co_return balance;
}

Options withTls() {
  perdure::Options options{.journal = "bank.db", .listen = "0.0.0.0:7700", .name = "bank"};
  options.network.tls = {
      .certificate = "certs/bank.pem", .key = "certs/bank.key", .authority = "certs/authority.pem"};
  return options;
}

Result<void> onPostgres(const App& app) {
  return perdure::run({.journal = "postgresql://bank@db1,db2/bank?schema=ledger"}, app);
}

Result<void> asOneOfSeveral(const App& app) {
  return perdure::run({.journal = "postgresql://bank@db1,db2/bank",
                       .listen = "10.0.0.1:7411",
                       .name = "bank-1",
                       .network = {.tls = {"bank-1.pem", "bank-1.key", "authority.pem"}}},
                      app);
}

}  // namespace other_pages
