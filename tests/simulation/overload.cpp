// Under floods that are shed, a refusal means that nothing was stored, no delivery is shed, and all
// of the memory budget comes back.
#include "simulation/workload.hpp"

namespace perdure::simulated::overload {

using namespace std::chrono_literals;

struct Parcel {
  std::uint64_t token = 0;
  std::string filling;
  PERDURE_RECORD("overload.parcel", token, filling);
};
struct Taken {
  std::uint64_t token = 0;
  PERDURE_RECORD("overload.taken", token);
};
struct Tokens {
  using Events = perdure::Events<Taken>;
  std::vector<std::uint64_t> all;
  void apply(const Taken& event) { all.push_back(event.token); }
  PERDURE_RECORD("overload.tokens", all);
};
struct ShowTokens {
  using Reply = Tokens;
  PERDURE_RECORD("overload.showTokens");
};

class Overload final : public Workload {
 public:
  using Workload::Workload;
  void adjust(Options& options) override {
    options.limits.memory = options.threads * (std::size_t{64} << 10 << trial.below(4));
    options.limits.overloadAfter = 400us * (1 << trial.below(6));
  }
  void host(System& system) override;
  Task<void> act(System& system) override;
  Task<Result<void>> check(System& system) override;

  const std::uint32_t entities = 1 + trial.below(4);

 private:
  Task<Result<void>> offer(System& system);

  Requests requests_;
  std::uint64_t floodsLeft_ = 1 + trial.below(3);
};

class Depot : public Subject<Overload, Tokens, Messages<Parcel, ShowTokens>> {
 public:
  using Subject::Subject;
  Task<void> handle(Parcel parcel) {
    trial_.expectUnprompted();
    co_await trial_.misbehave();
    co_await persistAsync<Taken>(parcel.token);
  }
  Task<Tokens> handle(ShowTokens) { co_return state(); }
};

class Counter : public Subject<Overload, Tokens, Messages<Parcel, ShowTokens>> {
 public:
  using Subject::Subject;
  Task<void> handle(Parcel parcel) {
    co_await sleep(std::chrono::microseconds(trial_.below(400)));
    const auto depot = trial_.entity<Depot>(system(), "depot", trial_.below(workload_.entities));
    persistAsync(event<Taken>(parcel.token), deliver(depot, parcel));
  }
  Task<Tokens> handle(ShowTokens) { co_return state(); }
};

void Overload::host(System& system) {
  trial.host<Counter>(system, "counter", this);
  trial.host<Depot>(system, "depot", this);
}

Task<Result<void>> Overload::offer(System& system) {
  const auto counter = trial.entity<Counter>(system, "counter", trial.below(entities));
  const Parcel parcel{requests_.begin(), std::string(trial.below(trial.oneIn(4) ? 8000 : 40), 'x')};
  const Result<void> answer = co_await counter.ask(parcel);
  requests_.answered(parcel.token, answer);
  co_return {};
}

Task<void> Overload::act(System& system) {
  const bool floods = floodsLeft_ != 0 && trial.oneIn(10);
  floodsLeft_ -= floods ? 1 : 0;
  TaskGroup offers;
  offers.spawn(offer(system));
  for (auto waves = floods ? trial.below(40) : 0; waves != 0; --waves) {
    for (auto count = trial.below(8); count != 0; --count) offers.spawn(offer(system));
    co_await sleep(200us);
  }
  [[maybe_unused]] const Result<void> ended = co_await offers.join();
}

Task<Result<void>> Overload::check(System& system) {
  constexpr std::uint64_t heartbeats = 200;
  for (Simulation::Node* node : trial.nodes) {
    trial.expect(
        node->system().metrics().memoryBytes <= heartbeats * node->system().metrics().connections,
        "the memory budget is free once all has settled");
  }
  std::vector<std::uint64_t> stored;
  std::vector<std::uint64_t> delivered;
  for (std::uint32_t number = 0; number < entities; ++number) {
    const auto counter = trial.entity<Counter>(system, "counter", number);
    PERDURE_TRY(const Tokens taken, co_await counter.ask<ShowTokens>());
    stored.insert(stored.end(), taken.all.begin(), taken.all.end());
    const auto depot = trial.entity<Depot>(system, "depot", number);
    PERDURE_TRY(const Tokens arrived, co_await depot.ask<ShowTokens>());
    delivered.insert(delivered.end(), arrived.all.begin(), arrived.all.end());
  }
  requests_.check(trial, stored);
  std::ranges::sort(stored);
  std::ranges::sort(delivered);
  trial.expect(stored == delivered, "each stored delivery takes effect once, whatever is shed");
  co_return {};
}

const Registered<Overload> registered("overload");
const RegisteredShared<Overload> registeredShared("overload");

}  // namespace perdure::simulated::overload
