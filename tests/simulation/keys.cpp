// A request with an idempotency key takes effect once while its key is kept, however often and from
// wherever it is sent, and all who hear a final answer hear the same.
#include "simulation/workload.hpp"

namespace perdure::simulated::keys {

using namespace std::chrono_literals;

enum class Way : std::uint8_t {
  Held,
  Async,
  TwoWrites,
  Responder,
  Refuse,
  /// The only one whose answer a crash can part from its write.
  WaitAfter,
  Count,
};

/// Its token is its key.
struct Charge {
  /// A number that is drawn for each handling.
  using Reply = std::uint64_t;
  std::uint64_t token = 0;
  Way way = Way::Held;
  PERDURE_RECORD("keys.charge", token, way);
};
struct Charged {
  std::uint64_t token = 0;
  std::uint64_t serial = 0;
  Timestamp time{};
  PERDURE_RECORD("keys.charged", token, serial, time);
};
struct Noted {
  PERDURE_RECORD("keys.noted");
};
struct Charges {
  using Events = perdure::Events<Charged, Noted>;
  std::vector<Charged> all;
  void apply(const Charged& event) { all.push_back(event); }
  void apply(const Noted&) {}
  PERDURE_RECORD("keys.charges", all);
};
struct ShowCharges {
  using Reply = Charges;
  PERDURE_RECORD("keys.showCharges");
};

class Keys final : public Workload {
 public:
  using Workload::Workload;
  /// Keys expire by the wall clock, so the oracle needs it to be true.
  Faults faults() const override { return {.clock = false}; }
  void host(System& system) override;
  Task<void> act(System& system) override;
  Task<Result<void>> check(System& system) override;

  const Duration keptFor = trial.oneIn(3) ? 1s : 30s;
  std::uint64_t serials = 0;

 private:
  struct Request {
    std::size_t card = 0;
    Way way = Way::Held;
    Timestamp firstSent;
    /// The first final answer, if it came before the key could expire.
    std::optional<Result<std::uint64_t>> answer{};
  };
  void heard(Request& request, const Result<std::uint64_t>& answer);

  std::size_t cards_ = 1 + trial.below(4);
  std::vector<Request> requests_;
};

class Card : public Subject<Keys, Charges, Messages<Charge, ShowCharges>> {
 public:
  using Subject::Subject;
  PersistenceOptions options() const override {
    PersistenceOptions options = trial_.persistence;
    options.keepKeysFor = workload_.keptFor;
    return options;
  }

  Task<void> handle(Charge charge, Responder<std::uint64_t> responder) {
    if (charge.way == Way::Responder) {
      background(work(charge, std::move(responder)));
    } else {
      co_await trial_.misbehave();
      responder.reply(co_await carryOut(charge));
    }
  }

  Task<Charges> handle(ShowCharges) { co_return state(); }

 private:
  Task<Result<void>> work(Charge charge, Responder<std::uint64_t> responder) {
    co_await trial_.misbehave();
    responder.reply(co_await carryOut(charge));
    co_return {};
  }

  Task<Result<std::uint64_t>> carryOut(Charge charge) {
    const Charged charged{charge.token, ++workload_.serials, now()};
    if (charge.way == Way::Refuse) co_return fail(std::to_string(charged.serial));
    if (trial_.oneIn(8)) co_await persist(event<Noted>(), keepPending());
    if (trial_.stormy && trial_.oneIn(20)) co_return fail(ErrorCode::Unavailable, "busy");
    if (charge.way == Way::Async) {
      co_await persistAsync(charged);
    } else {
      co_await persist(charged);
    }
    if (charge.way == Way::TwoWrites) co_await persist<Noted>();
    if (charge.way == Way::WaitAfter) co_await flush();
    co_return charged.serial;
  }
};

void Keys::host(System& system) { trial.host<Card>(system, "card", this); }

void Keys::heard(Request& request, const Result<std::uint64_t>& answer) {
  if (!answer) {
    const Error& error = answer.error();
    trial.expect(!isKeyReused(error), "a repeat is never taken for another message");
    // A full store may refuse the second of two writes.
    trial.expect(!isPartlyDone(error) || request.way == Way::WaitAfter ||
                     (request.way == Way::TwoWrites && trial.faulty),
                 "an answer is atomic with the write unless the handler waits in between");
    if (error.code != ErrorCode::Rejected && !isPartlyDone(error)) return;
  }
  if (!request.answer) request.answer = answer;
  const Result<std::uint64_t>& first = *request.answer;
  trial.expect(answer ? first && *first == *answer
                      : !first && first.error().message == answer.error().message,
               "a repeat gets the first answer");
}

Task<void> Keys::act(System& system) {
  if (requests_.empty() || trial.oneIn(2)) {
    const auto way = static_cast<Way>(trial.below(static_cast<std::uint64_t>(Way::Count)));
    requests_.push_back({trial.below(cards_), way, trial.trueTime()});
  }
  const std::size_t back = trial.oneIn(4) ? requests_.size() : std::min(requests_.size(), 2UL);
  const std::uint64_t token = requests_.size() - 1 - trial.below(back);
  const Request request = requests_[token];
  const auto card = trial.entity<Card>(system, "card", request.card).withKey(std::to_string(token));
  if (request.answer && trial.oneIn(4)) {
    const Result<std::uint64_t> other = co_await card.ask<Charge>(~token, Way::Refuse);
    const bool mayBeNew = trial.trueTime() >= request.firstSent + keptFor;
    trial.expect(mayBeNew || (!other && other.error().code != ErrorCode::Rejected),
                 "another message with the same key is not handled");
    co_return;
  }
  const Result<std::uint64_t> answer = co_await card.ask<Charge>(token, request.way);
  if (trial.trueTime() < request.firstSent + keptFor) heard(requests_[token], answer);
}

Task<Result<void>> Keys::check(System& system) {
  std::map<std::uint64_t, std::vector<Charged>> effects;
  for (std::size_t number = 0; number < cards_; ++number) {
    const auto card = trial.entity<Card>(system, "card", number);
    PERDURE_TRY(const Charges charges, co_await card.ask<ShowCharges>());
    for (const Charged& charged : charges.all) effects[charged.token].push_back(charged);
  }
  for (std::uint64_t token = 0; token < requests_.size(); ++token) {
    const Request& request = requests_[token];
    const std::vector<Charged>& stored = effects[token];
    trial.expect(stored.size() < 2 || stored[1].time >= request.firstSent + keptFor,
                 "a request takes effect once while its key is kept");
    if (!request.answer || request.way == Way::Refuse) continue;
    const Result<std::uint64_t>& answer = *request.answer;
    trial.expect(!stored.empty() && (!answer || *answer == stored.front().serial),
                 "a final answer is that of the handling which was stored");
  }
  co_return {};
}

const Registered<Keys> registered("keys");
const RegisteredShared<Keys> registeredShared("keys");

}  // namespace perdure::simulated::keys
