// Nodes go forwards and back between the releases of a program, whose one event changes its type.
// An event, a delivery, a timer or a query's result is read with the meaning that it was written
// with, or it is refused. The last release lists its predecessors, and so reads everything.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <set>

#include "simulation/workload.hpp"

namespace perdure::simulated::upgrades {

using namespace std::chrono_literals;

/// What an entry says, whatever its type.
struct Meaning {
  std::uint64_t token = 0;
  std::int64_t cents = 0;
  std::string side;
  std::string note;
  bool operator==(const Meaning&) const = default;
  PERDURE_RECORD("upgrades.meaning", token, cents, side, note);
};

enum class OldSide : std::uint8_t { Credit, Debit };
enum class Side : std::uint8_t { Bonus, Debit, Credit };

Side sideOf(OldSide side) { return side == OldSide::Credit ? Side::Credit : Side::Debit; }
std::string nameOf(Side side) {
  if (side == Side::Bonus) return "bonus";
  return side == Side::Credit ? "credit" : "debit";
}

// Each type of entry is an event, the message of a delivery and that of a timer.
struct Original {
  std::uint64_t token = 0;
  std::int64_t dollars = 0;
  OldSide side{};

  static Original make(std::uint64_t token) {
    return {token, static_cast<std::int64_t>(1 + token % 97), static_cast<OldSide>(token / 2 % 2)};
  }
  Meaning meaning() const { return {token, dollars * 100, nameOf(sideOf(side)), ""}; }
  std::vector<std::string> tags() const { return {"all"}; }
  PERDURE_RECORD("upgrades.entry", token, dollars, side);
};

/// A field is appended.
struct WithNote {
  std::uint64_t token = 0;
  std::int64_t dollars = 0;
  OldSide side{};
  std::string note;

  static WithNote make(std::uint64_t token) {
    const Original base = Original::make(token);
    return {token, base.dollars, base.side, std::to_string(token)};
  }
  Meaning meaning() const { return {token, dollars * 100, nameOf(sideOf(side)), note}; }
  std::vector<std::string> tags() const { return {"all"}; }
  PERDURE_RECORD("upgrades.entry", token, dollars, side, note);
};

/// An enumerator is inserted, and the others change places.
struct WithBonus {
  std::uint64_t token = 0;
  std::int64_t dollars = 0;
  Side side{};
  std::string note;

  static WithBonus make(std::uint64_t token) {
    const WithNote base = WithNote::make(token);
    return {token, base.dollars, static_cast<Side>(token / 2 % 3), base.note};
  }
  Meaning meaning() const { return {token, dollars * 100, nameOf(side), note}; }
  std::vector<std::string> tags() const { return {"all"}; }
  PERDURE_RECORD("upgrades.entry", token, dollars, side, note);
};

/// A field gives way to another of its type.
struct InCents {
  std::uint64_t token = 0;
  std::int64_t cents = 0;
  Side side{};
  std::string note;

  static InCents make(std::uint64_t token) {
    const WithBonus base = WithBonus::make(token);
    return {token, base.dollars * 100 + 1, base.side, base.note};
  }
  Meaning meaning() const { return {token, cents, nameOf(side), note}; }
  std::vector<std::string> tags() const { return {"all"}; }
  PERDURE_RECORD("upgrades.entry", token, cents, side, note);
};

/// The state of a release that has entries of type `E`, and lists the types `Old` as upgrades.
template <class E, class... Old>
struct Book {
  using Entry = E;
  using Events = perdure::Events<E>;
  using Upgrades = perdure::Upgrades<Old...>;
  std::vector<Meaning> entries;

  void apply(const E& entry) { entries.push_back(entry.meaning()); }
  static WithNote upgrade(const Original& old) { return {old.token, old.dollars, old.side, ""}; }
  static InCents upgrade(const WithNote& old) {
    return {old.token, old.dollars * 100, sideOf(old.side), old.note};
  }
  static InCents upgrade(const WithBonus& old) {
    return {old.token, old.dollars * 100, old.side, old.note};
  }
  PERDURE_RECORD("upgrades.book", entries);
};

/// Stores the entry `2 * token`, and sends or schedules the one before it.
struct Post {
  std::uint64_t token = 0;
  PERDURE_RECORD("upgrades.post", token);
};
struct ShowEntries {
  using Reply = std::vector<Meaning>;
  PERDURE_RECORD("upgrades.showEntries");
};
using Stable = Messages<Post, ShowEntries>;

class Releases final : public Workload {
 public:
  using Workload::Workload;
  void host(System& system) override;
  Task<Result<void>> serve(System& system) override;
  Task<void> act(System& system) override;
  void intervene() override { trial.nodes[trial.below(trial.nodes.size())]->restart(); }
  void conclude() override;
  Task<Result<void>> check(System& system) override;

  template <class E>
  E write(std::uint64_t token) {
    E entry = E::make(token);
    written_[token] = entry.meaning();
    return entry;
  }
  void read(const Meaning& meaning, std::string_view how);

  std::uint32_t ledgers = 1 + trial.below(8);

 private:
  struct Release {
    void (Releases::*host)(System&);
    Task<Result<void>> (Releases::*follow)(System&, std::size_t node);
  };
  struct Site {
    std::size_t release = 0;
    Offset offset;
    std::multiset<std::uint64_t> queried;
  };

  static std::span<const Release> releases();
  template <class State>
  void hostRelease(System& system);
  template <class E>
  Task<Result<void>> follow(System& system, std::size_t node);

  bool queries_ = !trial.persistence.deleteEventsOnSnapshot;
  bool concluded_ = false;
  std::vector<Site> sites_ = std::vector<Site>(3);
  std::map<std::uint64_t, Meaning> written_;
  Requests requests_;
};

template <class State>
class Ledger : public Subject<Releases, State, Messages<Post, typename State::Entry, ShowEntries>> {
 public:
  using Entry = typename State::Entry;
  using Ledger::Subject::Subject;

  Task<Result<void>> onStart() override {
    for (const Meaning& each : this->state().entries) this->workload_.read(each, "a recovery");
    co_return {};
  }

  Task<void> handle(Post request) {
    Trial& trial = this->trial_;
    Releases& workload = this->workload_;
    const auto kept = workload.write<Entry>(2 * request.token);
    const auto sent = workload.write<Entry>(2 * request.token - 1);
    if (trial.oneIn(2)) {
      const Timestamp due = trial.trueTime() + 1ms * trial.below(trial.oneIn(2) ? 30 : 3000);
      this->persistAsync(kept, this->schedule(std::to_string(request.token), due, sent));
    } else {
      const auto to =
          trial.entity<Messages<Entry>>(this->system(), "ledger", trial.below(workload.ledgers));
      this->persistAsync(kept, this->deliver(to, sent));
    }
    co_return;
  }

  Task<Result<void>> handle(Entry entry) {
    this->trial_.expectUnprompted();
    this->workload_.read(entry.meaning(), "a delivery or a timer");
    // So that deliveries are left for the next release.
    if (this->trial_.loading && this->trial_.oneIn(6)) {
      co_return fail(ErrorCode::Unavailable, "busy");
    }
    this->persistAsync(entry);
    co_return {};
  }

  Task<Result<void>> onUnconfirmed(Unconfirmed late) override {
    if (const auto entry = late.message<Entry>()) {
      this->workload_.read(entry->meaning(), "onUnconfirmed");
    }
    co_return {};
  }

  Task<Result<void>> onRejected(Unconfirmed) override {
    this->trial_.expect(false, "a message that cannot be read is not rejected");
    co_return {};
  }

  Task<std::vector<Meaning>> handle(ShowEntries) { co_return this->state().entries; }
};

std::span<const Releases::Release> Releases::releases() {
  static constexpr std::array<Release, 6> all{{
      {&Releases::hostRelease<Book<Original>>, &Releases::follow<Original>},
      {&Releases::hostRelease<Book<WithNote>>, &Releases::follow<WithNote>},
      {&Releases::hostRelease<Book<WithBonus>>, &Releases::follow<WithBonus>},
      // One that forgets its upgrades, and one that lists only one.
      {&Releases::hostRelease<Book<InCents>>, &Releases::follow<InCents>},
      {&Releases::hostRelease<Book<InCents, WithNote>>, &Releases::follow<InCents>},
      {&Releases::hostRelease<Book<InCents, Original, WithNote, WithBonus>>,
       &Releases::follow<InCents>},
  }};
  return all;
}

template <class State>
void Releases::hostRelease(System& system) {
  trial.host<Ledger<State>>(system, "ledger", this);
}

void Releases::host(System& system) {
  std::size_t& release = sites_.at(trial.nodeOf(system)).release;
  const std::size_t last = releases().size() - 1;
  if (concluded_) {
    release = last;
  } else if (trial.oneIn(4)) {
    release = trial.below(last + 1);
  } else if (trial.oneIn(2)) {
    release = std::min(release + 1, last);
  }
  trial.simulation().note(fmt::format("node{} runs release {}", trial.nodeOf(system), release));
  (this->*releases()[release].host)(system);
}

void Releases::conclude() {
  concluded_ = true;
  for (std::size_t node = 0; node < trial.nodes.size(); ++node) {
    if (sites_.at(node).release + 1 != releases().size()) trial.nodes[node]->restart();
  }
}

void Releases::read(const Meaning& meaning, std::string_view how) {
  const auto found = written_.find(meaning.token);
  if (found != written_.end() && found->second == meaning) return;
  const auto describe = [](const Meaning& each) {
    return fmt::format("a {} of {} cents with the note {:?}", each.side, each.cents, each.note);
  };
  trial.expect(false,
               fmt::format("a value is read with its meaning, or refused\n{} took {} for {}", how,
                           found != written_.end() ? describe(found->second) : "nothing",
                           describe(meaning)));
}

template <class E>
Task<Result<void>> Releases::follow(System& system, std::size_t node) {
  Site& site = sites_.at(node);
  auto stream = system.eventsByTag<E>("all", site.offset);
  while (true) {
    const auto page = co_await stream.next(1 + trial.below(8));
    // Only another release can read on.
    if (!page && page.error().code == ErrorCode::Invalid) co_return {};
    if (!page) {
      co_await sleep(100ms);
      continue;
    }
    for (const auto& each : *page) {
      const Meaning meaning = std::get<E>(each.event).meaning();
      read(meaning, "a query");
      site.offset = each.offset;
      site.queried.insert(meaning.token);
    }
    // So that events are left for the next release.
    if (trial.loading && trial.oneIn(10)) co_await sleep(1s);
  }
}

Task<Result<void>> Releases::serve(System& system) {
  if (!queries_) return Workload::serve(system);
  const std::size_t node = trial.nodeOf(system);
  return (this->*releases()[sites_.at(node).release].follow)(system, node);
}

Task<void> Releases::act(System& system) {
  const auto ledger = trial.entity<Stable>(system, "ledger", trial.below(ledgers));
  const std::uint64_t token = requests_.begin();
  const Result<void> answer = co_await ledger.ask<Post>(token);
  requests_.answered(token, answer);
}

Task<Result<void>> Releases::check(System& system) {
  std::vector<std::uint64_t> posted;
  std::vector<std::uint64_t> arrived;
  std::vector<std::multiset<std::uint64_t>> byNode(trial.nodes.size());
  for (std::uint32_t number = 0; number < ledgers; ++number) {
    const auto ledger = trial.entity<Stable>(system, "ledger", number);
    PERDURE_TRY(const std::vector<Meaning> entries, co_await ledger.ask<ShowEntries>());
    for (const Meaning& each : entries) {
      read(each, "the last release");
      (each.token % 2 == 0 ? posted : arrived).push_back((each.token + 1) / 2);
      byNode[number % byNode.size()].insert(each.token);
    }
  }
  requests_.check(trial, posted);
  std::ranges::sort(posted);
  std::ranges::sort(arrived);
  std::vector<std::uint64_t> differing;
  std::ranges::set_symmetric_difference(posted, arrived, std::back_inserter(differing));
  trial.expect(
      differing.empty(),
      fmt::format("each delivery and timer takes effect once, in some release: not those of {}",
                  fmt::join(differing, ", ")));
  for (std::size_t node = 0; queries_ && node < byNode.size(); ++node) {
    trial.expect(sites_.at(node).queried == byNode[node],
                 "a query sees each event once, in some release");
  }
  co_return {};
}

const Registered<Releases> registered("upgrades");

}  // namespace perdure::simulated::upgrades
