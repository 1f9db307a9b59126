// Folders list themselves in an index, are purged now and then, and have their events deleted
// behind a registered reader. The index agrees with each state, a purge takes all or nothing, the
// reader misses nothing that was not purged, and deletion catches up.
#include <iterator>
#include <set>

#include "perdure/journal/detail/journal.hpp"
#include "perdure/system/detail/node.hpp"
#include "perdure/testkit/detail/simulation_parts.hpp"
#include "simulation/workload.hpp"

namespace perdure::simulated::retention {

using namespace std::chrono_literals;

struct Filed {
  std::uint64_t token = 0;
  /// It is the first event after a purge.
  bool afresh = false;
  std::vector<std::string> tags() const { return {"filed"}; }
  PERDURE_RECORD("retention.filed", token, afresh);
};
struct Papers {
  using Events = perdure::Events<Filed>;
  std::vector<Filed> filed;
  void apply(const Filed& event) { filed.push_back(event); }
  PERDURE_RECORD("retention.papers", filed);
};

struct File {
  std::uint64_t token = 0;
  bool afresh = false;
  PERDURE_RECORD("retention.file", token, afresh);
};
/// Has the folder deliver a File to another.
struct Forward {
  std::uint64_t token = 0;
  bool afresh = false;
  std::uint32_t to = 0;
  PERDURE_RECORD("retention.forward", token, afresh, to);
};
struct Contents {
  Papers papers;
  std::uint64_t lastEvent = 0;
  PERDURE_RECORD("retention.contents", papers, lastEvent);
};
struct ShowContents {
  using Reply = Contents;
  PERDURE_RECORD("retention.showContents");
};

std::string keyOf(std::uint64_t token) { return std::to_string(token % 3); }

class Retention final : public Workload {
 public:
  explicit Retention(Trial& itsTrial) : Workload(itsTrial) {
    trial.persistence.deleteEventsOnSnapshot = true;
    trial.persistence.snapshotEvery = 1 + trial.below(4);
  }
  void host(System& system) override;
  Task<Result<void>> serve(System& system) override;
  Task<void> act(System& system) override;
  Task<Result<void>> check(System& system) override;

  /// A folder has the token among its durable events, as that event.
  void stored(std::uint64_t token, std::uint32_t folder, std::uint64_t number) {
    const Place place(folder, number);
    trial.expect(places_.try_emplace(token, place).first->second == place,
                 "a message takes effect once, whatever is purged");
  }

 private:
  using Place = std::pair<std::uint32_t, std::uint64_t>;

  /// Returns at an error.
  Task<Result<void>> follow(System& system);
  Task<Result<void>> checkFolder(System& system, std::uint32_t folder);
  /// The number of the journal that a node uses.
  std::size_t journalOf(std::size_t node) const { return trial.shared ? 0 : node; }

  std::uint32_t folders_ = 2 + trial.below(4);
  std::uint64_t tokens_ = 0;
  /// The journals whose reader is registered. No client writes until all are.
  std::set<std::size_t> registered_;
  std::map<std::uint64_t, Place> places_;
  std::vector<std::uint64_t> forwarded_;
  std::set<std::uint64_t> handled_;
  std::set<std::uint64_t> seen_;

  friend class Folder;
};

class Folder : public Subject<Retention, Papers, Messages<File, Forward, ShowContents>> {
 public:
  using Subject::Subject;
  Task<void> handle(File file) {
    co_await trial_.misbehave();
    workload_.handled_.insert(file.token);
    Batch batch;
    batch.add(event<Filed>(file.token, file.afresh));
    batch.add(indexAs("last", keyOf(file.token), std::to_string(file.token)));
    if (file.afresh) {
      batch.add(purge());
    } else if (state().filed.size() == 1) {
      batch.add(indexAs("several", ""));
    }
    const std::uint64_t next = lastEventNumber() + 1;
    co_await persist(batch);
    workload_.stored(file.token, number(), next);
  }
  Task<void> handle(Forward forward) {
    const auto to = trial_.entity<Folder>(system(), "folder", forward.to);
    persistAsync(deliver<File>(to, forward.token, forward.afresh));
    co_return;
  }
  Task<Contents> handle(ShowContents) { co_return Contents{state(), lastEventNumber()}; }
};

void Retention::host(System& system) { trial.host<Folder>(system, "folder", this); }

Task<Result<void>> Retention::serve(System& system) {
  if (journalOf(trial.nodeOf(system)) != trial.nodeOf(system)) co_return {};
  while (true) {
    const Result<void> ended = co_await follow(system);
    const ErrorCode code = ended.error().code;
    trial.expect(
        code != ErrorCode::NotFound && code != ErrorCode::Corrupt && code != ErrorCode::Invalid,
        "a registered reader can go on, but: " + toString(ended.error()));
    co_await sleep(10ms);
  }
}

Task<Result<void>> Retention::follow(System& system) {
  const RegisteredReader reader = system.tagReader("clerk", "filed");
  PERDURE_TRY(const Offset offset, co_await reader.open());
  registered_.insert(trial.nodeOf(system));
  auto stream = system.eventsByTag<Filed>("filed", offset);
  while (true) {
    if (trial.loading && trial.oneIn(3))
      co_await sleep(std::chrono::milliseconds(trial.below(200)));
    PERDURE_TRY(const auto events, co_await stream.next(1 + trial.below(8)));
    for (const Stored<Filed>& each : events) {
      stored(std::get<Filed>(each.event).token, numberOf(each.id), each.number);
      seen_.insert(std::get<Filed>(each.event).token);
    }
    PERDURE_CHECK(co_await reader.save(events.back().offset));
  }
}

Task<void> Retention::act(System& system) {
  if (registered_.size() <= journalOf(trial.nodes.size() - 1)) co_return;
  const auto folder = trial.entity<Folder>(system, "folder", trial.below(folders_));
  const std::uint64_t token = ++tokens_;
  const bool afresh = trial.oneIn(6);
  if (trial.oneIn(2)) {
    [[maybe_unused]] const Result<void> answer = co_await folder.ask<File>(token, afresh);
    co_return;
  }
  const auto to = static_cast<std::uint32_t>(trial.below(folders_));
  const Result<void> answer = co_await folder.ask<Forward>(token, afresh, to);
  if (answer) forwarded_.push_back(token);
}

Task<Result<void>> Retention::checkFolder(System& system, std::uint32_t folder) {
  const auto entity = trial.entity<Folder>(system, "folder", folder);
  PERDURE_TRY(const Contents contents, co_await entity.ask<ShowContents>());
  const std::vector<Filed>& filed = contents.papers.filed;
  const std::uint64_t purged = contents.lastEvent - filed.size();
  for (std::size_t index = 0; index < filed.size(); ++index) {
    trial.expect(index == 0 ? filed[0].afresh || purged == 0 : !filed[index].afresh,
                 "a state has exactly the events since the last purge");
    trial.expect(seen_.contains(filed[index].token), "a registered reader misses no event");
    stored(filed[index].token, folder, purged + index + 1);
  }

  System& home = trial.nodes[journalOf(folder % trial.nodes.size())]->system();
  const std::string id = std::to_string(folder);
  std::vector<IndexEntry> expected;
  if (!filed.empty()) {
    expected.push_back(
        {keyOf(filed.back().token), "folder", id, std::to_string(filed.back().token)});
  }
  if (filed.size() > 1) expected.push_back({"", "folder", id, ""});
  std::vector<IndexEntry> found;
  for (const char* index : {"last", "several"}) {
    PERDURE_TRY(const auto entries, co_await home.index(index).read());
    std::ranges::copy_if(entries, std::back_inserter(found),
                         [&](const IndexEntry& entry) { return entry.id == id; });
  }
  trial.expect(found == expected, "an index holds what each state says");

  auto stream = home.eventsById<Filed>("folder", id);
  stream.skipDeleted();
  PERDURE_TRY(const auto kept, co_await stream.poll(1));
  trial.expect(kept.empty() || kept.front().number > purged, "a purge leaves no event");
  co_return {};
}

Task<Result<void>> Retention::check(System& system) {
  co_await sleep(11s);  // for deletions to catch up
  for (std::uint32_t folder = 0; folder < folders_; ++folder) {
    PERDURE_CHECK(co_await checkFolder(system, folder));
  }
  for (const std::uint64_t token : forwarded_) {
    trial.expect(handled_.contains(token), "a purge of its sender loses no delivery");
  }
  for (Simulation::Node* node : trial.nodes) {
    const auto journal = detail::SimulationParts::of(*node).node()->journal();
    auto reading = journal->bookmarks("", "", 2);
    PERDURE_TRY(const auto bookmarks, co_await reading);
    trial.expect(bookmarks.size() == 1, "no deletion waits for a reader that has caught up");
  }
  co_return {};
}

const Registered<Retention> registered("retention");
const RegisteredShared<Retention> registeredShared("retention");

}  // namespace perdure::simulated::retention
