// Orders that do what a test tells them, for the tests of indexes, purges and registered readers.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "perdure/perdure.hpp"
#include "support/catch.hpp"

namespace perdure::test::orders {

using namespace std::chrono_literals;
using Texts = std::vector<std::string>;

struct Noted {
  std::string text;
  Texts labels;
  Texts tags() const { return labels; }
  PERDURE_RECORD("order.noted", text, labels);
};
struct Notes {
  using Events = perdure::Events<Noted>;
  Texts texts;
  void apply(const Noted& event) { texts.push_back(event.text); }
  PERDURE_RECORD("order.notes", texts);
};

class Order;
/// Stores its text, with the tag "orders".
struct Note {
  std::string text;
  PERDURE_RECORD("order.note", text);
};
struct Forget {
  PERDURE_RECORD("order.forget");
};
struct Show {
  using Reply = Texts;
};
struct Run {
  std::function<Task<Result<void>>(Order&)> script;
};

class Order : public PersistentActor<Notes, Messages<Note, Forget, Show, Run>> {
 public:
  explicit Order(const PersistenceOptions& chosen) : options_(chosen) {}
  PersistenceOptions options() const override { return options_; }

  using PersistentActor::deleteEvents, PersistentActor::deliver, PersistentActor::indexAs,
      PersistentActor::indexAsEach, PersistentActor::now, PersistentActor::persist,
      PersistentActor::persistAsync, PersistentActor::purge, PersistentActor::saveSnapshot,
      PersistentActor::schedule, PersistentActor::state, PersistentActor::unindex;

  Task<void> handle(Note note) {
    const Noted noted{note.text, {"orders"}};
    co_await persist(noted);
  }
  Task<void> handle(Forget) { co_await persist(purge()); }
  Task<Texts> handle(Show) { co_return state().texts; }
  Task<Result<void>> handle(Run run) { co_return co_await run.script(*this); }

 private:
  PersistenceOptions options_;
};

inline Event<Noted> noted(std::string text, Texts tags = {"orders"}) {
  return event<Noted>(std::move(text), std::move(tags));
}

/// What the tests do with orders, on a simulated node or a real system.
template <class Host>
class Desk {
 public:
  template <class T>
  Result<T> run(Task<Result<T>> task) {
    return static_cast<Host&>(*this).blockOn(std::move(task));
  }
  template <class T>
  T get(Task<Result<T>> task) {
    return must(run(std::move(task)));
  }
  System& running() { return static_cast<Host&>(*this).system(); }
  System* operator->() { return &running(); }
  ActorRef<Order> order(std::string_view id) {
    return running().template entities<Order>("order")[id];
  }

  /// `writes` makes them with `persistAsync`.
  Task<Result<void>> writing(std::string_view id, std::function<void(Order&)> writes) {
    const Run request{[writes = std::move(writes)](Order& self) { return call(writes, self); }};
    return order(id).ask(request);
  }
  void write(std::string_view id, std::function<void(Order&)> writes) {
    get(writing(id, std::move(writes)));
  }
  void note(std::string_view id, const Texts& texts) {
    for (const std::string& text : texts) get(order(id).template ask<Note>(text));
  }
  void snapshot(std::string_view id) {
    const Run request{[](Order& self) { return self.saveSnapshot(); }};
    get(order(id).ask(request));
  }
  void forget(std::string_view id) { get(order(id).ask(Forget{})); }
  Texts notes(std::string_view id) { return get(order(id).ask(Show{})); }

  /// Each entry as "key id", with its value if it has one.
  Texts listed(const IndexQuery& query) {
    Texts lines;
    for (const IndexEntry& entry : get(query.read())) {
      lines.push_back(entry.key + ' ' + entry.id + (entry.value.empty() ? "" : ' ' + entry.value));
    }
    return lines;
  }
  Texts listed(std::string_view index) { return listed((*this)->index(index)); }

  EventStream<Noted> tagged(const Offset& after = {}, std::string_view tag = "orders") {
    return running().template eventsByTag<Noted>(tag, after);
  }
  EventStream<Noted> eventsOf(std::string_view id, const Offset& after = {}) {
    return running().template eventsById<Noted>("order", id, after);
  }
  /// Up to its end.
  Texts read(EventStream<Noted> stream) {
    Texts texts;
    for (auto page = get(stream.poll()); !page.empty(); page = get(stream.poll())) {
      for (const auto& stored : page) texts.push_back(std::get<Noted>(stored.event).text);
    }
    return texts;
  }
  /// The events that the order still has.
  Texts kept(std::string_view id) {
    EventStream<Noted> stream = eventsOf(id);
    stream.skipDeleted();
    return read(stream);
  }
  /// Of the last of the next `count` events.
  Offset offsetAfter(EventStream<Noted> stream, std::size_t count) {
    return get(stream.poll(count)).at(count - 1).offset;
  }

 private:
  static Task<Result<void>> call(std::function<void(Order&)> writes, Order& self) {
    writes(self);
    co_return {};
  }
};

inline constexpr PersistenceOptions deleting{.snapshotEvery = 2, .deleteEventsOnSnapshot = true};

inline Task<Result<void>> succeed() { co_return {}; }

inline App hostingOrders(PersistenceOptions options) {
  return [options](System& system) {
    system.expose(system.host<Order>("order", options));
    return succeed();
  };
}

struct SimulatedShop : Desk<SimulatedShop> {
  explicit SimulatedShop(PersistenceOptions options = {}, std::uint64_t seed = 1)
      : simulation(seed), node(simulation.addNode("shop", hostingOrders(options))) {}

  template <class T>
  Result<T> blockOn(Task<Result<T>> task) {
    return simulation.blockOn(std::move(task));
  }
  System& system() { return node.system(); }
  /// Gives each snapshot, and the deletion after it, time to end.
  void noteSlowly(std::string_view id, const Texts& texts) {
    for (const std::string& text : texts) {
      note(id, {text});
      simulation.advance(500ms);
    }
  }
  /// Long enough for deletions to catch up, and for the metrics of readers.
  void rest() { simulation.advance(12s); }

  Simulation simulation;
  Simulation::Node& node;
};

}  // namespace perdure::test::orders
