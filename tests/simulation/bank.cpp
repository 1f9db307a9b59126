// Money is conserved: each debit is credited or, if the credit is rejected, refunded, exactly once.
// An operator looks on, and retries, compensates, restarts and takes snapshots at random.
#include <algorithm>
#include <set>

#include "perdure/system/detail/inspection/inspection.hpp"
#include "simulation/workload.hpp"

namespace perdure::simulated::bank {

constexpr std::int64_t openingBalance = 100;

struct Debited {
  std::uint64_t token = 0;
  std::int64_t cents = 0;
  PERDURE_RECORD("bank.debited", token, cents);
};
struct Credited {
  std::uint64_t token = 0;
  std::int64_t cents = 0;
  PERDURE_RECORD("bank.credited", token, cents);
};
struct Refunded {
  std::uint64_t token = 0;
  std::int64_t cents = 0;
  PERDURE_RECORD("bank.refunded", token, cents);
};
struct Audited {
  std::uint64_t token = 0;
  PERDURE_RECORD("bank.audited", token);
};

struct Book {
  using Events = perdure::Events<Debited, Credited, Refunded, Audited>;
  std::int64_t gained = 0;
  std::vector<std::uint64_t> debits;
  std::vector<std::uint64_t> creditsAndRefunds;

  void apply(const Debited& event) {
    gained -= event.cents;
    debits.push_back(event.token);
  }
  void apply(const Credited& event) {
    gained += event.cents;
    creditsAndRefunds.push_back(event.token);
  }
  void apply(const Refunded& event) { apply(Credited{event.token, event.cents}); }
  void apply(const Audited&) {}
  PERDURE_RECORD("bank.book", gained, debits, creditsAndRefunds);
};

struct Transfer {
  std::uint64_t token = 0;
  std::uint32_t to = 0;
  std::int64_t cents = 0;
  PERDURE_RECORD("bank.transfer", token, to, cents);
};
struct Credit {
  std::uint64_t token = 0;
  std::int64_t cents = 0;
  PERDURE_RECORD("bank.credit", token, cents);
};
struct ShowBook {
  using Reply = Book;
  PERDURE_RECORD("bank.showBook");
};

class Bank final : public Workload {
 public:
  using Workload::Workload;
  void host(System& system) override;
  Task<void> act(System& system) override;
  Task<Result<void>> check(System& system) override;

 private:
  Task<void> meddle(System& system);

  std::uint32_t accounts_ = 2 + trial.below(6);
  bool hasOperator_ = trial.oneIn(2);
  /// The debits that the operator has seen.
  std::set<std::uint64_t> shown_;
  Requests transfers_;
};

class Account : public Subject<Bank, Book, Messages<Transfer, Credit, ShowBook>> {
 public:
  using Subject::Subject;

  Task<Result<void>> handle(Transfer request) {
    co_await trial_.misbehave();
    if (request.cents > openingBalance + state().gained) co_return fail("insufficient funds");
    Batch batch;
    batch.add(event<Debited>(request.token, request.cents));
    batch.add(deliver<Credit>(trial_.entity<Account>(system(), "account", request.to),
                              request.token, request.cents));
    if (trial_.oneIn(2)) {
      co_await persist(std::move(batch));
    } else {
      co_await persistAsync(std::move(batch));
    }
    co_await trial_.misbehave();
    co_return {};
  }

  Task<Result<void>> handle(Credit credit) {
    trial_.expectUnprompted();
    co_await trial_.misbehave();
    // By chance, so that a rejection that is forgotten shows as a credit and a refund.
    if (trial_.oneIn(4)) co_return fail("this account takes no money today");
    if (trial_.stormy && trial_.oneIn(20)) co_return fail(ErrorCode::Unavailable, "busy");
    co_await record(Credited{credit.token, credit.cents});
    co_return {};
  }

  Task<Result<void>> onRejected(Unconfirmed rejected) override {
    trial_.expectUnprompted();
    co_await trial_.misbehave();
    const Credit credit = rejected.message<Credit>().value();
    co_await record(Refunded{credit.token, credit.cents});
    co_return {};
  }

  /// The credit or the refund is the first write of its handler, so it is stored.
  Task<Result<void>> onHeld(Unconfirmed held) override {
    trial_.expect(trial_.faulty, "a write that may be lost holds no delivery");
    co_await persist(abandonDelivery(held.id()));
    co_return {};
  }

  Task<Book> handle(ShowBook) { co_return state(); }

 private:
  template <class E>
  Task<void> record(E happened) {
    switch (trial_.below(3)) {
      case 0:
        persistAsync(happened);
        co_return;
      case 1:
        co_await persistAsync(happened);
        break;
      default:
        co_await persist(happened);
    }
    // Nothing after the first write may bring the delivery back.
    co_await trial_.misbehave();
    if (trial_.oneIn(4)) co_await persist(event<Audited>(happened.token), mayBeLost());
  }
};

void Bank::host(System& system) { trial.host<Account>(system, "account", this); }

Task<void> Bank::meddle(System& system) {
  namespace inspection = detail::inspection;
  const std::string id = std::to_string(trial.below(accounts_));
  const auto view = co_await inspection::viewActor(system, "account", id);
  if (!view) co_return;
  if (const Result<Book> book = view->state.as<Book>())
    shown_.insert(book->debits.begin(), book->debits.end());
  if (trial.oneIn(8)) (void)co_await inspection::restart(system, "account", id);
  if (trial.oneIn(8)) (void)co_await inspection::snapshot(system, "account", id);
  if (trial.oneIn(4)) {
    auto finding = inspection::findStuck(system, inspection::StuckQuery());
    const Result<inspection::StuckPage> page = co_await finding;
    const auto isRepeat = [](const auto& one, const auto& next) { return one.item == next.item; };
    trial.expect(!page || std::ranges::adjacent_find(page->items, isRepeat) == page->items.end(),
                 "what is stuck is listed once");
  }
  if (view->deliveries.empty()) co_return;
  const inspection::DeliveryView& delivery = view->deliveries[trial.below(view->deliveries.size())];
  const inspection::Item item{inspection::Subject::Delivery, "account", id, delivery.id};
  // Nobody can know whether a peer has handled it.
  if (trial.oneIn(4) || !delivery.destination.peer.empty()) {
    (void)co_await inspection::retryNow(system, item);
  } else {
    (void)co_await inspection::decide(system, item, Decision::Compensate,
                                      inspection::Trouble::Retrying);
  }
}

Task<void> Bank::act(System& system) {
  if (hasOperator_ && trial.oneIn(4)) co_return co_await meddle(system);
  const auto from = trial.entity<Account>(system, "account", trial.below(accounts_));
  Transfer transfer;
  transfer.token = transfers_.begin();
  transfer.to = trial.below(accounts_);
  transfer.cents = static_cast<std::int64_t>(1 + trial.below(30));
  const Result<void> answer = co_await from.ask(transfer);
  transfers_.answered(transfer.token, answer);
}

Task<Result<void>> Bank::check(System& system) {
  std::int64_t gained = 0;
  std::vector<std::uint64_t> debits;
  std::vector<std::uint64_t> returns;
  for (std::uint32_t number = 0; number < accounts_; ++number) {
    const auto account = trial.entity<Account>(system, "account", number);
    PERDURE_TRY(const Book book, co_await account.ask<ShowBook>());
    trial.expect(openingBalance + book.gained >= 0, "no account is overdrawn");
    gained += book.gained;
    std::ranges::copy(book.debits, std::back_inserter(debits));
    std::ranges::copy(book.creditsAndRefunds, std::back_inserter(returns));
  }
  transfers_.check(trial, debits);
  trial.expect(gained == 0, "money is conserved");
  std::ranges::sort(debits);
  std::ranges::sort(returns);
  trial.expect(std::ranges::includes(debits, shown_), "an operator sees only what is durable");
  trial.expect(debits == returns, "each debit is credited or refunded, once");
  co_return {};
}

const Registered<Bank> registered("bank");
const RegisteredShared<Bank> registeredShared("bank");

}  // namespace perdure::simulated::bank
