// The course of a trial: load under faults, calm, a check, a crash of every node, the same check.
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "perdure/core/detail/actor_key.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/delivery/detail/ledger.hpp"
#include "perdure/journal/detail/journal.hpp"
#include "perdure/system/detail/node.hpp"
#include "perdure/testkit/detail/simulation_parts.hpp"
#include "simulation/shared_store.hpp"
#include "simulation/workload.hpp"

namespace perdure::simulated {
namespace {

using namespace std::chrono_literals;
using detail::SimulationParts;

/// Longer than a lost packet, a silent connection or a back-off can hold anything up.
constexpr Duration quietTime = 15s;
constexpr Duration failedEntityRest = 1min;
constexpr Duration longestLease = 1800ms;
constexpr Duration timeToSettle = 20min;
/// No workload has a timer that is due so late.
constexpr std::chrono::minutes postponement = 30min;
constexpr std::uint64_t mostStepsPerPhase = 300'000;

Task<Result<void>> sleepFor(Duration duration) {
  co_await sleep(duration);
  co_return {};
}

/// A peer's actor keeps one fence for each partition of a shared journal that has delivered to it.
Task<Result<bool>> holdsOnlyFences(detail::Journal& journal, std::string key, detail::Head head) {
  detail::Ledger ledger(head.trimmed.ledger);
  std::set<std::uint64_t> partitions;
  while (ledger.log.last() < head.last.ledger) {
    auto reading =
        journal.read(key, detail::Stream::Ledger, ledger.log.last() + 1, head.last.ledger, 1 << 20);
    PERDURE_TRY(const detail::Chunk chunk, co_await reading);
    detail::RecordView record;
    for (std::string_view frames = chunk.frames; takeRecord(frames, record);) {
      PERDURE_CHECK(ledger.replay(record.payload));
      detail::LedgerReader reader(record.payload);
      if (reader.varint() != static_cast<std::uint64_t>(detail::LedgerTag::Receipt)) continue;
      if (const detail::Token token = reader.id().token; token[1] == 0) partitions.insert(token[0]);
    }
  }
  co_return ledger.inbox.size() == partitions.size() && ledger.outbox.lanes().empty() &&
      ledger.timers.all().empty();
}

class Director {
 public:
  Director(const MakeWorkload& make, std::uint64_t seed) : trial_(seed) {
    parts_.world.limits.steps = mostStepsPerPhase;
    chooseLimits();
    workload_ = make(trial_);
    trial_.faulty = !trial_.oneIn(workload_->calmOneIn());
    if (trial_.shared) {
      trial_.store = &store_.emplace(simulation_, 2 + trial_.below(7));
      store_->seesProcessesEnd = trial_.oneIn(2);
      // Slow enough for leases to run out, and for partitions to move, while the load lasts.
      thinking_ = std::uint64_t{20'000} << trial_.below(6);
    }
  }
  Director(const Director&) = delete;
  Director& operator=(const Director&) = delete;
  /// Tasks and actors refer to the workload.
  ~Director() {
    parts_.tester.crash();
    for (Simulation::Node* node : trial_.nodes) node->crash();
  }

  Result<std::uint64_t> run() {
    const Result<void> ran = runPhases();
    if (!ran) trial_.expect(false, ran.error().message);
    if (trial_.violation()) return fail(*trial_.violation());
    return simulation_.traceHash();
  }

 private:
  /// The default, or else a small number from `least`.
  template <class T>
  void shrink(T& limit, T least, std::uint64_t choices) {
    if (trial_.oneIn(2)) limit = least * static_cast<std::int64_t>(1 + trial_.below(choices));
  }

  void chooseLimits() {
    PersistenceOptions& persistence = trial_.persistence;
    shrink<std::uint64_t>(persistence.snapshotEvery, 1, 12);
    persistence.deleteEventsOnSnapshot = trial_.oneIn(2);
    shrink<Duration>(persistence.redeliverAfter, 3ms, 20);
    persistence.maxRedeliverAfter = std::max<Duration>(persistence.redeliverAfter, 2s);
    shrink(persistence.warnAfterAttempts, 1, 3);
    shrink<std::size_t>(persistence.window, 1, 6);
    shrink<std::size_t>(persistence.maxUnconfirmed, 4, 8);
    trial_.timeout = 2s;
    shrink<Duration>(trial_.timeout, 10ms, 30);
  }

  Options chooseOptions() {
    Options options;
    options.threads = 1 + trial_.below(3);
    Limits& limits = options.limits;
    shrink<std::size_t>(limits.mailbox, 1, 6);
    shrink<std::size_t>(limits.loadedEntities, 1, 6);
    shrink<std::size_t>(limits.recoveries, 1, 3);
    shrink<Duration>(limits.unloadAfter, 1ms, 20);
    shrink<Duration>(limits.restartAfter, 100us, 10);
    limits.maxRestartAfter = 1s;
    if (trial_.oneIn(8)) limits.maxRestarts = trial_.below(2);
    shrink<Duration>(options.network.reconnectAfter, 1ms, 10);
    if (trial_.shared) {
      options.cluster.lease = longestLease / 3 * static_cast<std::int64_t>(1 + trial_.below(3));
      shrink<Duration>(options.cluster.waitForOwner, 100ms, 20);
    }
    if (simulation_.seed() % 4 == 3) {
      limits.memory = options.threads * (std::size_t{64} << 10);
      limits.overloadAfter = 200us * (1 + trial_.below(10));
    }
    workload_->adjust(options);
    return options;
  }

  Result<void> runPhases() {
    const std::size_t nodes = trial_.shared || trial_.needsPeers || trial_.oneIn(2) ? 3 : 1;
    const App app = [this](System& system) { return runNode(system); };
    for (std::size_t index = 0; index < nodes; ++index) {
      const std::string name = fmt::format("node{}", index);
      trial_.nodes.push_back(store_ ? &store_->declareNode(name, chooseOptions(), app)
                                    : &parts_.declareNode(name, chooseOptions(), app));
    }
    for (Simulation::Node* node : trial_.nodes) node->restart();

    PERDURE_DO(load());
    PERDURE_DO(settle());
    // Before any actor is touched, but reported after the workload's own promises, which say more.
    PERDURE_GET(const std::optional<std::string> leaking, simulation_.blockOn(findLedgerInUse()));
    trial_.checking = true;
    trial_.timeout = 1min;
    PERDURE_DO(check());
    if (leaking) trial_.expect(false, *leaking + " has released its receipts");
    for (Simulation::Node* node : trial_.nodes) node->crash();
    for (Simulation::Node* node : trial_.nodes) node->restart();
    if (store_) simulation_.advance(2s);  // for the partitions to come to rest
    return check();
  }

  Result<void> load() {
    const bool faulty = trial_.faulty;
    Faults faults = workload_->faults();
    faults.network = faults.network && trial_.nodes.size() > 1;
    // Some seeds have a fast disk and some a slow one, so the faults keep pace with the load.
    constexpr std::int64_t sample = 10;
    const std::uint64_t rest = std::exchange(operations_, operations_ + sample);
    PERDURE_DO(simulation_.runUntil([&] { return operations_ <= rest; }));
    faults.every =
        std::max<Duration>(simulation_.elapsed() / sample, 50us) * (2 << trial_.below(5));
    trial_.stormy = faulty;
    if (store_) store_->faulty = faulty;
    if (faulty && store_ && trial_.oneIn(2)) PERDURE_DO(outlastALease(faults));
    if (faulty) simulation_.startFaults(faults);
    const Duration end = simulation_.elapsed() + 1000 * faults.every;
    const auto over = [&] { return trial_.violation() || (faulty && simulation_.elapsed() > end); };
    while (operations_ > 0 && !over()) {
      const std::uint64_t left = operations_ - std::min(operations_, 1 + trial_.below(40));
      PERDURE_DO(simulation_.runUntil([&] { return operations_ <= left || over(); }));
      workload_->intervene();
    }
    operations_ = 0;
    PERDURE_DO(pass(faults.every * static_cast<std::int64_t>(trial_.below(8))));
    trial_.stormy = trial_.loading = false;
    if (store_) store_->calm();
    simulation_.stopFaults();
    workload_->conclude();
    return simulation_.runUntil([&] { return clients_.use_count() == 1; });
  }

  /// One node loses the store, and the load goes on until after the others have taken over. Other
  /// faults are rare, since a crash would end the old owner before it could do any harm.
  Result<void> outlastALease(Faults& faults) {
    thinking_ = 600'000;
    operations_ += 80;
    faults.every = 200ms * (1 << trial_.below(5));
    PERDURE_DO(pass(500ms));  // for actors to load where they will stay
    const Simulation::Node& node = *trial_.nodes[trial_.below(trial_.nodes.size())];
    store_->cutOff(node.name(), simulation_.elapsed() + 2 * longestLease);
    return {};
  }

  Result<void> settle() {
    const Duration end = simulation_.elapsed() + timeToSettle;
    // Never without a quiet time, even if nothing was handled: a dead connection may be unnoticed.
    for (std::optional<std::uint64_t> handled; !trial_.violation();) {
      if (simulation_.elapsed() > end) return fail("everything settles once the faults stop");
      PERDURE_GET(const Timestamp due, simulation_.blockOn(nextPendingWork()));
      const bool busy = due < trial_.trueTime() + postponement ||
                        total(&Metrics::queuedMessages) + total(&Metrics::heldDeliveries) != 0;
      const auto before = std::exchange(handled, total(&Metrics::handledMessages));
      if (!busy && handled == before) {
        if (due != Timestamp::max()) PERDURE_DO(skipToPostponedReleases());
        break;
      }
      if (before) PERDURE_DO(operate());
      PERDURE_DO(pass(quietTime));
    }
    if (total(&Metrics::failures) != 0) PERDURE_DO(pass(failedEntityRest));
    trial_.expect(total(&Metrics::unsettledDeliveries) == 0, "no delivery counts as unsettled");
    return {};
  }

  Result<void> operate() {
    for (Simulation::Node* node : trial_.nodes) {
      PERDURE_DO(simulation_.blockOn(workload_->operate(node->system())));
    }
    return {};
  }

  /// A sender whose releases fail for long tries again much later. Waiting for that would be slow,
  /// so the wall clocks jump, further than any fault can have moved them.
  Result<void> skipToPostponedReleases() {
    trial_.checking = true;
    PERDURE_DO(operate());
    const std::uint64_t handled = total(&Metrics::handledMessages);
    for (Simulation::Node* node : trial_.nodes) node->jumpClock(std::chrono::years(1));
    PERDURE_DO(pass(2 * quietTime));
    trial_.expect(total(&Metrics::handledMessages) == handled, "only releases are postponed");
    PERDURE_GET(const Timestamp due, simulation_.blockOn(nextPendingWork()));
    trial_.expect(due == Timestamp::max(), "a release that was postponed gets through in the end");
    return {};
  }

  /// Unlike `advance`, it gives up on a system that spins.
  Result<void> pass(Duration duration) { return simulation_.blockOn(sleepFor(duration)); }

  Result<void> check() {
    if (trial_.violation()) return {};
    return simulation_.blockOn(workload_->check(trial_.nodes.front()->system()));
  }

  std::uint64_t total(std::uint64_t Metrics::* metric) const {
    std::uint64_t sum = 0;
    for (Simulation::Node* node : trial_.nodes) sum += node->system().metrics().*metric;
    return sum;
  }

  static std::shared_ptr<detail::Journal> journalOf(Simulation::Node& node) {
    return SimulationParts::of(node).node()->journal();
  }

  /// Asks the journals, since asking an actor would load it and so hide a lost wake-up.
  Task<Result<Timestamp>> nextPendingWork() {
    Timestamp due = Timestamp::max();
    for (Simulation::Node* node : trial_.nodes) {
      for (const std::string& kind : trial_.kinds) {
        auto reading = journalOf(*node)->wakeEntries(kind, std::nullopt, 1);
        PERDURE_TRY(const auto entries, co_await reading);
        if (!entries.empty()) due = std::min(due, entries.front().due);
      }
    }
    co_return due;
  }

  /// Names an actor whose ledger is not empty, though all has settled.
  Task<Result<std::optional<std::string>>> findLedgerInUse() {
    for (Simulation::Node* node : trial_.nodes) {
      const auto journal = journalOf(*node);
      for (const std::string& kind : trial_.kinds) {
        auto listing = journal->names(kind, {}, 1000);
        PERDURE_TRY(const auto names, co_await listing);
        for (const std::string& name : names) {
          auto reading = journal->head(detail::ActorKey::make(kind, name));
          PERDURE_TRY(const detail::Head head, co_await reading);
          if (head.last.ledger == head.trimmed.ledger || workload_->mayKeepReceipts(kind, name)) {
            continue;
          }
          const std::string key = detail::ActorKey::make(kind, name);
          PERDURE_TRY(const bool fences, co_await holdsOnlyFences(*journal, key, head));
          if (!trial_.shared || !fences) co_return fmt::format("{}/{}", kind, name);
        }
      }
    }
    co_return std::nullopt;
  }

  Task<Result<void>> runNode(System& system) {
    workload_->host(system);
    TaskGroup tasks;
    tasks.spawn(workload_->serve(system));
    for (auto count = 1 + trial_.below(8); count > 0; --count) {
      tasks.spawn(runClient(system, clients_));
    }
    co_return co_await tasks.join();
  }

  Task<Result<void>> runClient(System& system, std::shared_ptr<int> counted) {
    while (operations_ > 0) {
      --operations_;
      co_await workload_->act(system);
      co_await sleep(std::chrono::microseconds(trial_.below(thinking_)));
    }
    counted.reset();
    co_return {};
  }

  Trial trial_;
  Simulation& simulation_ = trial_.simulation();
  SimulationParts& parts_ = SimulationParts::of(simulation_);
  std::optional<SharedStore> store_;
  std::unique_ptr<Workload> workload_;
  std::uint64_t operations_ = 20 + trial_.below(120);
  /// The longest pause between a client's operations, in microseconds.
  std::uint64_t thinking_ = std::uint64_t{100} << trial_.below(8);
  /// Each client that is at work shares it.
  std::shared_ptr<int> clients_ = std::make_shared<int>();
};

}  // namespace

Result<std::uint64_t> runTrial(const std::string& workload, std::uint64_t seed) {
  return Director(workloads().at(workload), seed).run();
}

}  // namespace perdure::simulated
