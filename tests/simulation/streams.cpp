// Each delivery takes effect once and in order; a plain actor gets it at least once, in order.
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "simulation/workload.hpp"

namespace perdure::simulated::streams {

/// Both the message and the event, at either end.
struct Item {
  std::uint32_t from = 0;
  std::uint32_t to = 0;
  std::uint64_t token = 0;
  std::uint32_t part = 0;
  auto operator<=>(const Item&) const = default;
  PERDURE_RECORD("streams.item", from, to, token, part);
};
/// An item that is confirmed through a Responder.
struct Parcel {
  Item item;
  PERDURE_RECORD("streams.parcel", item);
};
struct Abandoned {
  Item item;
  PERDURE_RECORD("streams.abandoned", item);
};

struct Items {
  using Events = perdure::Events<Item, Abandoned>;
  std::vector<Item> items;
  std::vector<Item> abandoned;

  void apply(const Item& event) { items.push_back(event); }
  void apply(const Abandoned& event) { abandoned.push_back(event.item); }
  PERDURE_RECORD("streams.items", items, abandoned);
};

struct Produce {
  std::uint64_t token = 0;
  PERDURE_RECORD("streams.produce", token);
};
struct ShowItems {
  using Reply = Items;
  PERDURE_RECORD("streams.showItems");
};
using Receiving = Messages<Item, Parcel, ShowItems>;

class Streams final : public Workload {
 public:
  using Workload::Workload;
  void host(System& system) override;
  Task<void> act(System& system) override;
  Task<Result<void>> check(System& system) override;

  /// The last is a plain actor.
  ActorRef<Receiving> receiver(System& system, std::uint32_t number) {
    return trial.entity<Receiving>(system, number + 1 == receivers ? "tap" : "sink", number);
  }
  void tap(const Item& item, bool deposed) {
    if (!tappedOnce_.insert(item).second) return;
    tapped.items.push_back(item);
    if (deposed) tappedByOldCopy_.insert(item);
  }

  std::uint32_t receivers = 2 + trial.below(3);
  bool abandons = trial.oneIn(3);
  Items tapped;

 private:
  void checkLane(const Items& producer, const Items& receiver, std::uint32_t from,
                 std::uint32_t to);

  std::uint32_t producers_ = 1 + trial.below(3);
  std::set<Item> tappedOnce_;
  std::set<Item> tappedByOldCopy_;
  Requests requests_;
};

class Producer : public Subject<Streams, Items, Messages<Produce, ShowItems>> {
 public:
  using Subject::Subject;

  Task<Result<void>> handle(Produce request) {
    co_await trial_.misbehave();
    Batch batch;
    const std::uint64_t parts = trial_.oneIn(8) ? 8 : 1 + trial_.below(2);
    for (std::uint32_t part = 0; part < parts; ++part) {
      const auto to = static_cast<std::uint32_t>(trial_.below(workload_.receivers));
      const Item item{number(), to, request.token, part};
      const auto receiver = workload_.receiver(system(), to);
      batch.add(event<Item>(item));
      batch.add(trial_.oneIn(4) ? deliver<Parcel>(receiver, item) : deliver(receiver, item));
    }
    if (trial_.oneIn(3)) {
      co_await persist(std::move(batch));
    } else {
      persistAsync(std::move(batch));
    }
    co_return {};
  }

  Task<Result<void>> onUnconfirmed(Unconfirmed late) override {
    if (!workload_.abandons || trial_.oneIn(2)) co_return {};
    const auto parcel = late.message<Parcel>();
    const Item item = parcel ? parcel->item : late.message<Item>().value();
    co_await persist(event<Abandoned>(item), abandonDelivery(late.id()));
    co_return {};
  }

  /// A sink that drops a Responder has stored its item, so the item must still arrive once.
  Task<Result<void>> onHeld(Unconfirmed held) override {
    trial_.expect(held.hold() == Hold::PartlyDone && held.message<Parcel>().has_value(),
                  "only a delivery whose Responder is dropped after a write is held");
    co_await persist(abandonDelivery(held.id()));
    co_return {};
  }

  Task<Result<void>> onRejected(Unconfirmed) override {
    trial_.expect(false, "only a handler's own refusal is a rejection");
    co_return {};
  }

  Task<Items> handle(ShowItems) {
    trial_.expect(unconfirmedCount() == 0, "every delivery is settled in the end");
    co_return state();
  }
};

class Sink : public Subject<Streams, Items, Receiving> {
 public:
  using Subject::Subject;

  Task<Result<void>> handle(Item item) {
    trial_.expectUnprompted();
    co_await trial_.misbehave();
    if (trial_.stormy && trial_.oneIn(30)) co_return fail(ErrorCode::Unavailable, "busy");
    if (trial_.oneIn(3)) {
      co_await persist(item);
    } else {
      co_await persistAsync(item);
    }
    co_return {};
  }

  Task<void> handle(Parcel parcel, Responder<void> responder) {
    trial_.expectUnprompted();
    co_await trial_.misbehave();
    persistAsync(parcel.item);
    background(confirmLater(std::move(responder)));
  }

  Task<Items> handle(ShowItems) { co_return state(); }

 private:
  Task<Result<void>> confirmLater(Responder<void> responder) {
    co_await trial_.misbehave();
    if (!trial_.oneIn(10)) responder.reply({});
    co_return {};
  }
};

class Tap : public Actor<Receiving> {
 public:
  explicit Tap(Streams* workload) : workload_(*workload) {}

  Task<Result<void>> handle(Item item) {
    Trial& trial = workload_.trial;
    trial.expectUnprompted();
    co_await trial.misbehave();
    if (trial.stormy && trial.oneIn(30)) co_return fail(ErrorCode::Unavailable, "busy");
    workload_.tap(item, trial.hasLost(system(), "tap", id()));
    co_return {};
  }
  Task<void> handle(Parcel parcel, Responder<void> responder) {
    Result<void> handled = co_await handle(parcel.item);
    responder.reply(std::move(handled));
  }
  Task<Items> handle(ShowItems) { co_return workload_.tapped; }

 private:
  Streams& workload_;
};

void Streams::host(System& system) {
  trial.host<Producer>(system, "producer", this);
  trial.host<Sink>(system, "sink", this);
  trial.host<Tap>(system, "tap", this);
}

Task<void> Streams::act(System& system) {
  const auto producer = trial.entity<Producer>(system, "producer", trial.below(producers_));
  const std::uint64_t token = requests_.begin();
  const Result<void> answer = co_await producer.ask<Produce>(token);
  requests_.answered(token, answer);
}

void Streams::checkLane(const Items& producer, const Items& receiver, std::uint32_t from,
                        std::uint32_t to) {
  const auto elsewhere = [&](const Item& item) { return item.from != from || item.to != to; };
  std::vector<Item> sent = producer.items;
  std::vector<Item> received = receiver.items;
  std::erase_if(sent, elsewhere);
  std::erase_if(received, elsewhere);
  const auto abandoned = [&](const Item& item) {
    return std::ranges::count(producer.abandoned, item) != 0;
  };
  // Nothing fences the old copy of a plain actor, and the new one does not wait for these.
  std::erase_if(received, [&](const Item& item) {
    return tappedByOldCopy_.contains(item) && abandoned(item);
  });
  const std::set<Item> arrived(received.begin(), received.end());
  trial.expect(arrived.size() == received.size(), "no delivery takes effect twice");
  // An abandoned delivery may or may not have arrived.
  std::erase_if(sent, [&](const Item& item) { return !arrived.contains(item) && abandoned(item); });
  trial.expect(received.size() >= sent.size(), "no delivery is lost");
  trial.expect(received.size() <= sent.size(), "nothing is delivered that was not stored");
  const auto [got, due] = std::ranges::mismatch(received, sent);
  if (got == received.end() || due == sent.end()) return;
  trial.expect(false, fmt::format("deliveries take effect in order, but from producer {} {} {} got "
                                  "{}.{} before {}.{}",
                                  from, to + 1 == receivers ? "tap" : "sink", to, got->token,
                                  got->part, due->token, due->part));
}

Task<Result<void>> Streams::check(System& system) {
  std::vector<Items> received;
  for (std::uint32_t to = 0; to < receivers; ++to) {
    const auto each = receiver(system, to);
    PERDURE_TRY(received.emplace_back(), co_await each.ask<ShowItems>());
  }
  std::vector<std::uint64_t> stored;
  for (std::uint32_t from = 0; from < producers_; ++from) {
    const auto producer = trial.entity<Producer>(system, "producer", from);
    PERDURE_TRY(const Items sent, co_await producer.ask<ShowItems>());
    for (const Item& item : sent.items) {
      if (item.part == 0) stored.push_back(item.token);
    }
    for (std::uint32_t to = 0; to < receivers; ++to) checkLane(sent, received[to], from, to);
  }
  requests_.check(trial, stored);
  co_return {};
}

const Registered<Streams> registered("streams");
const RegisteredShared<Streams> registeredShared("streams");

}  // namespace perdure::simulated::streams
