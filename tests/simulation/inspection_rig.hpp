// Actors that go wrong on demand, and an operator's calls on them.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "perdure/perdure.hpp"
#include "perdure/system/detail/inspection/inspection.hpp"
#include "simulation/shared_store.hpp"
#include "support/catch.hpp"

namespace perdure::simulated::inspected {

using namespace std::chrono_literals;
using namespace detail::inspection;
using detail::inspection::Subject;
using test::failsWith;
using test::must;

inline bool says(const std::string& text, std::string_view words) {
  UNSCOPED_INFO(text);
  return text.find(words) != std::string::npos;
}

struct Note {
  int number = 0;
  PERDURE_RECORD("inspected.note", number);
};
struct Undone {
  int number = 0;
  std::string reason;
  PERDURE_RECORD("inspected.undone", number, reason);
};
/// Delivers the notes from `first` to `last` to an entity of `kind`, which may name a peer.
struct Post {
  std::string kind, id;
  int first = 0, last = 0;
  PERDURE_RECORD("inspected.post", kind, id, first, last);
};
/// Sets a timer for each of those notes.
struct Remind {
  int first = 0, last = 0;
  PERDURE_RECORD("inspected.remind", first, last);
};
struct Notes {
  using Events = perdure::Events<Note, Undone>;
  static inline bool unreadable = false;

  std::vector<int> kept;
  std::map<int, std::string> undone;
  void apply(const Note& note) {
    if (unreadable) throw std::runtime_error("a bad build");
    kept.push_back(note.number);
  }
  void apply(const Undone& event) { undone[event.number] = event.reason; }
  PERDURE_RECORD("inspected.notes", kept, undone);
};
struct Show {
  using Reply = Notes;
  PERDURE_RECORD("inspected.show");
};

enum class Flaw : std::uint8_t { None, Errs, TimesOut, Throws, Hangs, Rejects, HalfDone, Dawdles };

struct Script {
  /// By the number of a note, for its handler and for `onRejected`.
  std::map<int, Flaw> handling, undoing;
  Flaw others = Flaw::None;
  bool starts = true;
  /// Whether `onRejected` first delivers the next note to "gone/bob".
  bool triesAgain = false;
  Duration redeliverAfter = 1s;
  /// How many notes a handler that dawdled saw, before and after.
  std::vector<std::size_t> seen;
};

class Desk : public PersistentActor<Notes, Messages<Note, Undone, Post, Remind, Show>> {
 public:
  explicit Desk(Script* script) : script_(*script) {}
  PersistenceOptions options() const override {
    return {.snapshotEvery = 0, .redeliverAfter = script_.redeliverAfter};
  }

  Task<Result<void>> onStart() override {
    if (!script_.starts) co_return fail("no licence");
    co_return {};
  }
  Task<Result<void>> handle(Note note) {
    const auto own = script_.handling.find(note.number);
    const Flaw flaw = own != script_.handling.end() ? own->second : script_.others;
    PERDURE_CHECK(co_await suffer(flaw));
    co_await persist(note);
    if (flaw == Flaw::HalfDone) co_return fail(ErrorCode::Unavailable, "half done");
    co_return {};
  }
  Task<Result<void>> onRejected(Unconfirmed rejected) override {
    const Undone undone{rejected.message<Note>()->number, rejected.lastError()->message};
    PERDURE_CHECK(co_await suffer(script_.undoing[undone.number]));
    if (script_.triesAgain) {
      persistAsync(deliver<Note>(system().entities<Desk>("gone")["bob"], undone.number + 1));
    }
    co_await persist(undone);
    co_return {};
  }
  Task<void> handle(Undone undone) { co_await persist(undone); }
  Task<void> handle(Post post) {
    Batch batch;
    for (int number = post.first; number <= post.last; ++number) {
      batch.add(deliver<Note>(system().entities<Desk>(post.kind)[post.id], number));
    }
    co_await persist(batch);
  }
  Task<void> handle(Remind remind) {
    Batch batch;
    for (int number = remind.first; number <= remind.last; ++number) {
      batch.add(schedule<Note>(std::to_string(number), now(), number));
    }
    co_await persist(batch);
  }
  Task<Notes> handle(Show) { co_return state(); }

 private:
  Task<Result<void>> suffer(Flaw flaw) {
    if (flaw == Flaw::Errs) co_return fail(ErrorCode::Unavailable, "out of ink");
    if (flaw == Flaw::TimesOut) co_return fail(ErrorCode::TimedOut, "the printer is silent");
    if (flaw == Flaw::Rejects) co_return fail("not wanted");
    if (flaw == Flaw::Throws) throw std::runtime_error("spilt ink");
    if (flaw == Flaw::Hangs) co_await sleep(24h);
    if (flaw == Flaw::Dawdles) {
      script_.seen.push_back(state().kept.size());
      co_await sleep(1s);
      script_.seen.push_back(state().kept.size());
    }
    co_return {};
  }

  Script& script_;
};

class Office {
 public:
  Office() : simulation(GENERATE(range(0U, 3U))) { Notes::unreadable = false; }
  Office(const Office&) = delete;
  Office& operator=(const Office&) = delete;
  ~Office() {
    for (const auto& [name, node] : nodes) node->crash();
  }

  Simulation::Node& add(const std::string& name, Options options = {}) {
    options.threads = 2;
    return *(nodes[name] = &simulation.addNode(name, std::move(options), app()));
  }
  /// The nodes "a", "b" and "c", on one journal.
  void startCluster() {
    for (const char* name : {"a", "b", "c"}) {
      nodes[name] = &store.declareNode(name, {.threads = 2}, app());
      nodes[name]->restart();
    }
    must(simulation.runUntil([&] {
      return std::ranges::all_of(
          nodes, [](const auto& each) { return each.second->system().metrics().partitions == 4; });
    }));
    simulation.advance(100ms);
  }

  System& system() { return nodes.at(asked)->system(); }
  template <class T>
  Result<T> run(Task<Result<T>> task) {
    return simulation.blockOn(std::move(task));
  }
  ActorRef<Desk> desk(const std::string& id) { return system().entities<Desk>("desk")[id]; }
  void post(const std::string& from, const Post& notes) { must(run(desk(from).ask(notes))); }
  Notes notesOf(const std::string& id) { return must(run(desk(id).ask<Show>())); }

  StuckPage stuck(StuckQuery query = {}) {
    return must(run(findStuck(system(), std::move(query))));
  }
  Stuck only(std::optional<Subject> subject = {}) {
    const StuckPage page = stuck({.subject = subject});
    REQUIRE(page.items.size() == 1);
    return page.items.front();
  }
  ActorView view(const std::string& id) { return must(run(viewActor(system(), "desk", id))); }
  Result<void> choose(const Item& item, Decision decision) {
    return run(decide(system(), item, decision));
  }

  Script script;
  std::function<void(System&)> hostMore = [](System&) {};
  std::string asked = "a";
  Simulation simulation;
  SharedStore store{simulation, 12};
  std::map<std::string, Simulation::Node*> nodes;

 private:
  App app() {
    return [this](System& started) { return host(started); };
  }
  Task<Result<void>> host(System& started) {
    started.expose(started.host<Desk>("desk", &script));
    hostMore(started);
    co_return {};
  }
};

}  // namespace perdure::simulated::inspected
