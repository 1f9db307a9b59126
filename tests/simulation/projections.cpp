// A projection's state has each event once and in order, and never goes back. A handler hears each
// at least once. Both hold through pauses and rebuilds.
#include <set>

#include "perdure/projection/projection.hpp"
#include "simulation/workload.hpp"

namespace perdure::simulated::projections {

using namespace std::chrono_literals;

struct Entry {
  std::uint64_t token = 0;
  static std::vector<std::string> tags() { return {"entries"}; }
  PERDURE_RECORD("projections.entry", token);
};
struct Entries {
  using Events = perdure::Events<Entry>;
  std::vector<std::uint64_t> tokens;
  void apply(const Entry& entry) { tokens.push_back(entry.token); }
  PERDURE_RECORD("projections.entries", tokens);
};

class Projections final : public Workload {
 public:
  using Workload::Workload;
  void host(System& system) override;
  Task<void> act(System& system) override;
  Task<Result<void>> check(System& system) override;

 private:
  /// Each journal has projections of its own.
  struct Store {
    std::vector<std::uint64_t> longestShown;
    std::set<std::uint64_t> heard;
  };
  Store& storeOf(const System& system) { return stores_[trial.shared ? 0 : trial.nodeOf(system)]; }
  projection::View<Entries> viewOf(System& system) const {
    return projection::View<Entries>({system, "state"}).withTimeout(trial.timeout);
  }
  Task<Result<void>> hear(Store* store, const perdure::Stored<Entry>& stored);
  Task<Result<std::vector<std::uint64_t>>> show(System& system);
  Task<Result<void>> checkStore(System& system, std::vector<std::uint64_t>& stored);

  const projection::Options options_{.batch = 1 + trial.below(8),
                                     .retryAfter = 1ms,
                                     .maxRetryAfter = 500ms,
                                     .checkpointEvery = 1ms * (1 << trial.below(10))};
  std::map<std::size_t, Store> stores_;
  Requests requests_;
};

class Diary : public Subject<Projections, Entries, Messages<Entry>> {
 public:
  using Subject::Subject;
  /// A rebuild needs every event.
  PersistenceOptions options() const override { return {}; }
  Task<void> handle(Entry entry) { co_await persist(entry); }
};

Task<Result<void>> Projections::hear(Store* store, const perdure::Stored<Entry>& stored) {
  if (trial.oneIn(4)) co_await sleep(1ms);
  if (trial.stormy && trial.oneIn(10)) co_return fail(ErrorCode::Unavailable, "busy");
  store->heard.insert(std::get<Entry>(stored.event).token);
  co_return {};
}

void Projections::host(System& system) {
  trial.host<Diary>(system, "diary", this);
  valueOrThrow(projection::intoState<Entries>(system, "state", "entries", options_));
  valueOrThrow(projection::forEach<Entry>(
      system, "handler", "entries", std::bind_front(&Projections::hear, this, &storeOf(system)),
      options_));
}

Task<Result<std::vector<std::uint64_t>>> Projections::show(System& system) {
  std::vector<std::uint64_t>& longest = storeOf(system).longestShown;
  const std::size_t shownBefore = longest.size();
  PERDURE_TRY(const Entries entries, co_await viewOf(system).read());
  trial.expect(entries.tokens.size() >= shownBefore, "a state that was shown is not taken back");
  const auto [shown, now] = std::ranges::mismatch(longest, entries.tokens);
  trial.expect(shown == longest.end() || now == entries.tokens.end(), "a state has one history");
  if (entries.tokens.size() > longest.size()) longest = entries.tokens;
  co_return entries.tokens;
}

Task<void> Projections::act(System& system) {
  const projection::View<Entries> view = viewOf(system);
  if (trial.oneIn(6)) {
    const std::uint64_t which = trial.below(6);
    auto command = which == 0   ? view.pause()
                   : which == 1 ? view.cancelRebuild()
                   : which < 4  ? view.rebuild()
                                : view.resume();
    [[maybe_unused]] const Result<void> mayFail = co_await command;
    co_return;
  }
  const std::uint64_t token = requests_.begin();
  const auto diary = system.entities<Diary>("diary")[std::to_string(trial.below(4))];
  const Result<void> written = co_await diary.withTimeout(trial.timeout).ask<Entry>(token);
  requests_.answered(token, written);
  if (!written || trial.oneIn(2)) co_return;
  const Result<void> seen = co_await view.caughtUp();
  const auto tokens = co_await show(system);
  trial.expect(!seen || !tokens || std::ranges::count(*tokens, token) == 1,
               "a projection that has caught up shows the writes before");
}

Task<Result<void>> Projections::checkStore(System& system, std::vector<std::uint64_t>& stored) {
  const projection::View<Entries> view = viewOf(system);
  const projection::Projection handler(system, "handler");
  PERDURE_CHECK(co_await view.resume());
  PERDURE_CHECK(co_await view.caughtUp());
  PERDURE_CHECK(co_await handler.caughtUp());
  PERDURE_TRY(const auto shown, co_await show(system));

  std::vector<std::uint64_t> tagged;
  for (auto stream = system.eventsByTag<Entry>("entries", {});;) {
    PERDURE_TRY(const auto page, co_await stream.poll());
    if (page.empty()) break;
    for (const auto& each : page) tagged.push_back(std::get<Entry>(each.event).token);
  }
  trial.expect(shown == tagged, "a state has each event once, in order");
  trial.expect(storeOf(system).heard == std::set(tagged.begin(), tagged.end()),
               "a handler hears each event, and none that was undone");
  stored.insert(stored.end(), tagged.begin(), tagged.end());
  co_return {};
}

Task<Result<void>> Projections::check(System&) {
  std::vector<std::uint64_t> stored;
  for (Simulation::Node* node : trial.nodes) {
    PERDURE_CHECK(co_await checkStore(node->system(), stored));
    if (trial.shared) break;
  }
  requests_.check(trial, stored);
  co_return {};
}

const Registered<Projections> registered("projections");
const RegisteredShared<Projections> registeredShared("projections");

}  // namespace perdure::simulated::projections
