// What is stuck in a store at rest.
//
// No index orders that by age, so a scan reads the ledger of each actor that the wake index lists
// as due, and stops there at the present. With many such actors it takes longer than a request may.
// So it is a task of its own, and a request waits for it only briefly. After that the request gets
// the last whole scan, or else what this one has so far, and says so. Timers fall due and a program
// may start, so a scan is repeated, but never for more than a small share of the time.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "perdure/admin/detail/stored_values.hpp"
#include "perdure/persistence/detail/stored_actor.hpp"
#include "perdure/runtime/channel.hpp"
#include "perdure/runtime/clock.hpp"
#include "perdure/runtime/detail/scheduler.hpp"
#include "perdure/runtime/timeout.hpp"
#include "perdure/runtime/when.hpp"

namespace perdure::admin::stored {
namespace {

using Moment = std::chrono::steady_clock::time_point;

/// A week after a backup, all of its timers are overdue. The oldest are kept, and the rest counted.
constexpr std::size_t mostStuckKept = 100'000;
constexpr std::size_t mostUnreadableNamed = 10;
constexpr std::size_t wakeEntriesAtOnce = 1024;
constexpr std::size_t ledgersAtOnce = 16;
/// From the scan's beginning.
constexpr Duration patienceForFirstScan = std::chrono::seconds(2);
constexpr Duration patienceForRescan = std::chrono::milliseconds(100);
constexpr int restPerScanTime = 20;

/// With the fingerprint of its message, which stands for `what`.
struct Candidate {
  Stuck stuck;
  std::uint64_t type = 0;
};

struct OlderFirst {
  using is_transparent = void;
  static auto rank(const Candidate& one) { return std::tie(one.stuck.since, one.stuck.item); }
  static auto rank(const StuckPosition& one) { return std::tie(one.since, one.item); }
  bool operator()(const auto& one, const auto& other) const { return rank(one) < rank(other); }
};

/// Counts all that it is given, and keeps the oldest.
struct StuckSet {
  void add(Candidate candidate) {
    count({candidate.stuck.item.subject, 1, false, candidate.stuck.since});
    keep(std::move(candidate));
  }
  void count(const StuckCount& added) {
    const auto [known, isNew] = counts.try_emplace(added.subject, added);
    if (isNew) return;
    known->second.count += added.count;
    known->second.oldest = std::min(known->second.oldest, added.oldest);
  }
  void keep(Candidate candidate) {
    oldest.insert(std::move(candidate));
    if (oldest.size() > mostStuckKept) oldest.erase(std::prev(oldest.end()));
  }

  std::set<Candidate, OlderFirst> oldest;
  std::map<Subject, StuckCount> counts;
};

void findInLedger(const detail::Ledger& ledger, detail::ActorKey sender, std::uint64_t generation,
                  Timestamp now, StuckSet& found) {
  const auto itemOf = [sender](Subject subject, std::string_view part) {
    return Item{subject, std::string(sender.kind()), std::string(sender.name()), std::string(part)};
  };
  const auto& lanes = ledger.outbox.lanes();
  for (const detail::Lane* lane = lanes.front(); lane != nullptr; lane = lanes.after(*lane)) {
    std::uint64_t queued = 0;
    lane->forEach([&](const detail::Outgoing& each) { queued += each.isQueued() ? 1 : 0; });
    lane->forEach([&](const detail::Outgoing& each) {
      const std::uint64_t behind = each.isQueued() ? --queued : 0;
      const DeliveryState state = stateOfStored(each, generation);
      const std::optional<Trouble> hold = holdIn(state);
      if (!hold && state != DeliveryState::Sent) return;
      const DeliveryView view = viewOfStored(each, generation);
      found.add({{.item = itemOf(Subject::Delivery, view.id),
                  .trouble = hold.value_or(Trouble::Overdue),
                  .since = view.since,
                  .reason = hold ? view.reason : "it is not settled: its program has to run",
                  .destination = view.destination,
                  .count = behind},
                 each.type});
    });
  }
  for (const auto& [key, timer] : ledger.timers.all()) {
    if (timer.due > now) continue;
    found.add({{.item = itemOf(Subject::Timer, key),
                .trouble = Trouble::Overdue,
                .since = timer.due,
                .reason = "it is due: its program has to run"},
               timer.type});
  }
}

class StuckScan {
 public:
  static Task<void> run(std::shared_ptr<StuckScan> scan, std::shared_ptr<Journal> journal) {
    scan->outcome_ = co_await scan->readAll(*journal);
    const Moment now = monotonicNow();
    scan->freshUntil_ = now + restPerScanTime * (now - scan->began_);
    scan->ended_.close();
  }

  bool hasEnded() const { return outcome_.has_value(); }
  bool isWhole() const { return outcome_ && *outcome_; }
  bool isFresh() const { return !outcome_ || (*outcome_ && monotonicNow() < freshUntil_); }
  Duration age() const { return monotonicNow() - began_; }

  /// Fails if the scan has, but not if it merely goes on.
  Task<Result<void>> awaitFor(Duration patience) const {
    if (const Duration left = patience - age(); !outcome_ && left > Duration::zero()) {
      auto waiting = timeout(left, ended_.receive());
      const Result<bool> woken = co_await waiting;
      if (woken.error().code == ErrorCode::Cancelled) co_return fail(woken.error());
    }
    co_return outcome_.value_or(Result<void>());
  }

  StuckPage page(const StuckQuery& query) const {
    StuckPage page;
    const auto& kept = found_.oldest;
    for (auto each = query.after ? kept.upper_bound(*query.after) : kept.begin();
         each != kept.end() && page.items.size() < query.limit; ++each) {
      if (query.selects(each->stuck)) page.items.push_back(each->stuck);
    }
    std::uint64_t total = 0;
    for (const auto& [subject, count] : found_.counts) {
      page.counts.emplace_back(count).more = !isWhole();
      total += count.count;
    }
    page.gaps = unreadable_;
    if (unreadableCount_ > unreadable_.size()) {
      page.gaps.push_back(fmt::format("{} more actors cannot be read: run `perdure journal verify`",
                                      unreadableCount_ - unreadable_.size()));
    }
    if (total > kept.size()) {
      page.gaps.push_back(fmt::format(
          "only the oldest {} are listed: `perdure journal pending` prints all", kept.size()));
    }
    if (!isWhole()) {
      page.gaps.push_back(fmt::format("the store is still being read: {} actors so far", actors_));
    }
    return page;
  }

 private:
  Task<Result<void>> readAll(Journal& journal) {
    Descriptions descriptions(journal);
    PERDURE_TRY(const std::vector<std::string> kinds, co_await journal.kinds());
    for (const std::string& kind : kinds) {
      PERDURE_CHECK(co_await readKind(journal, descriptions, kind));
    }
    co_return {};
  }

  Task<Result<void>> readKind(Journal& journal, Descriptions& descriptions,
                              const std::string& kind) {
    for (std::optional<detail::WakeEntry> after;;) {
      auto listing = journal.wakeEntries(kind, after, wakeEntriesAtOnce);
      PERDURE_TRY(std::vector<detail::WakeEntry> due, co_await listing);
      std::erase_if(due, [this](const detail::WakeEntry& entry) { return entry.due > now_; });
      for (std::size_t next = 0; next < due.size();) {
        std::vector<Task<Result<void>>> reads;
        while (next < due.size() && reads.size() < ledgersAtOnce) {
          const std::string key = detail::ActorKey::make(kind, due[next++].name);
          reads.push_back(readActor(journal, descriptions, key));
        }
        auto reading = whenAll(std::move(reads));
        const std::vector<Result<void>> outcomes = co_await reading;
        for (const Result<void>& outcome : outcomes) {
          if (outcome) continue;
          if (++unreadableCount_ <= mostUnreadableNamed) {
            unreadable_.push_back(outcome.error().message);
          }
        }
      }
      if (due.size() < wakeEntriesAtOnce) co_return {};
      after = due.back();
    }
  }

  Task<Result<void>> readActor(Journal& journal, Descriptions& descriptions, std::string key) {
    auto finding = journal.head(key);
    PERDURE_TRY(const Head head, co_await finding);
    // Apart from `found_`, since a large ledger is looked at on another thread.
    StuckSet own;
    const std::function<void(detail::Ledger&)> look = [&](detail::Ledger& ledger) {
      findInLedger(ledger, detail::ActorKey(key), journal.generation().number, now_, own);
    };
    auto looking = lookAtLedger(journal, key, head, look);
    PERDURE_CHECK(co_await looking);
    for (const auto& entry : own.counts) found_.count(entry.second);
    while (!own.oldest.empty()) {
      Candidate candidate = std::move(own.oldest.extract(own.oldest.begin()).value());
      PERDURE_TRY(candidate.stuck.what, co_await descriptions.nameOf(candidate.type));
      found_.keep(std::move(candidate));
    }
    ++actors_;
    co_return {};
  }

  const Timestamp now_ = wallClock();
  const Moment began_ = monotonicNow();
  Moment freshUntil_;
  std::optional<Result<void>> outcome_;
  /// Never sent to, only closed.
  Channel<bool> ended_{1};
  StuckSet found_;
  std::uint64_t actors_ = 0;
  std::vector<std::string> unreadable_;
  std::uint64_t unreadableCount_ = 0;
};

}  // namespace

struct StuckScans {
  std::shared_ptr<StuckScan> newest, lastWhole;
};

Task<Result<StuckPage>> findStuck(System& system, StuckQuery query) {
  PERDURE_TRY(const auto journal, journalOf(system));
  const std::shared_ptr<Kept> kept = keptBy(system);
  if (kept->stuck == nullptr) kept->stuck = std::make_shared<StuckScans>();
  StuckScans& scans = *kept->stuck;
  if (scans.newest == nullptr || !scans.newest->isFresh()) {
    if (scans.newest != nullptr && scans.newest->isWhole()) scans.lastWhole = scans.newest;
    scans.newest = std::make_shared<StuckScan>();
    detail::Scheduler::here().spawn(StuckScan::run(scans.newest, journal));
  }
  std::shared_ptr<StuckScan> scan = scans.newest;
  const Duration patience = scans.lastWhole != nullptr ? patienceForRescan : patienceForFirstScan;
  PERDURE_CHECK(co_await scan->awaitFor(patience));
  if (!scan->hasEnded() && scans.lastWhole != nullptr) scan = scans.lastWhole;

  StuckPage page = scan->page(query);
  if (const auto age = std::chrono::floor<std::chrono::seconds>(scan->age());
      scan->isWhole() && age >= std::chrono::seconds(10)) {
    page.gaps.push_back(fmt::format("this is how the store stood {} s ago", age.count()));
  }
  co_return page;
}

}  // namespace perdure::admin::stored
