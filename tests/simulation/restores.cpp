// Disks are restored from backups, or replaced by empty ones, while nodes deliver to each other.
//
// Nothing takes effect twice unless the operator says so, and nothing is lost but what a replaced
// disk had taken. A peer on another disk gets no deliveries until the operator accepts it. A reader
// that keeps its offset elsewhere follows the history that the disk now has, or is refused.
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "simulation/workload.hpp"

namespace perdure::simulated::restores {

using namespace std::chrono_literals;

/// An event of either end. No two have the same serial, even if a restore has one made again.
struct Logged {
  std::uint64_t serial = 0;
  std::uint64_t token = 0;
  std::vector<std::string> tags() const { return {"all"}; }
  PERDURE_RECORD("restores.logged", serial, token);
};
struct Log {
  using Events = perdure::Events<Logged>;
  std::vector<Logged> events;
  void apply(const Logged& event) { events.push_back(event); }
  PERDURE_RECORD("restores.log", events);
};

struct Ship {
  std::uint64_t token = 0;
  PERDURE_RECORD("restores.ship", token);
};
struct Crate {
  std::uint64_t token = 0;
  PERDURE_RECORD("restores.crate", token);
};
struct ShowLog {
  using Reply = Log;
  PERDURE_RECORD("restores.showLog");
};

/// Counts a node's disks, from 0.
using DiskNumber = std::uint32_t;

struct Shipment {
  std::uint32_t from = 0;
  std::uint32_t to = 0;
  /// The sender's, when it made the delivery.
  DiskNumber madeOn = 0;
  /// The first of the receiver's on which it was handled.
  std::optional<DiskNumber> handledOn;
  bool acknowledged = false;
  /// The operator's decisions, counted before they are made.
  std::size_t resends = 0;
  std::size_t abandons = 0;
};

class Restores final : public Workload {
 public:
  explicit Restores(Trial& itsTrial) : Workload(itsTrial) {
    trial.persistence.deleteEventsOnSnapshot = false;
    trial.needsPeers = !trial.oneIn(4);
  }
  std::uint64_t calmOneIn() const override { return 4; }
  void host(System& system) override;
  Task<Result<void>> serve(System& system) override;
  Task<void> act(System& system) override;
  void intervene() override;
  Task<Result<void>> operate(System& system) override;
  bool mayKeepReceipts(std::string_view kind, std::string_view name) const override;
  Task<Result<void>> check(System& system) override;

  /// These two give the event for it.
  Logged shipped(std::uint64_t token);
  Logged received(std::uint64_t token);
  Shipment& shipment(std::uint64_t token) { return shipments_.at(token - 1); }

 private:
  /// For each peer, the disk that a node has delivered to and may go on delivering to.
  using Trust = std::map<std::size_t, DiskNumber>;
  struct Copy {
    Simulation::Backup backup;
    Trust trust;
  };
  /// A read model that is stored elsewhere, together with its offset.
  struct Projection {
    Offset offset;
    std::vector<std::uint64_t> serials;
  };
  /// What a projection reads, and what it resumes from.
  enum class Query : std::uint8_t { TagByOffset, ActorByOffset, ActorByNumber };
  struct Site {
    bool hasStore = false;
    DiskNumber disk = 0;
    Trust trust;
    /// Each call of `acceptPeerStore` that is under way shares it.
    std::shared_ptr<int> accepting = std::make_shared<int>();
    std::vector<Copy> copies;
    Projection projection;
  };

  std::size_t nodeOf(std::uint32_t entity) const { return entity % trial.nodes.size(); }
  bool isRemote(const Shipment& each) const { return nodeOf(each.from) != nodeOf(each.to); }
  /// It was handled on a disk that its receiver no longer has.
  bool mayBeUndone(const Shipment& each) const {
    return each.handledOn && *each.handledOn != sites_.at(nodeOf(each.to)).disk;
  }
  void backUp(std::size_t node);
  EventStream<Logged> resume(std::size_t node, const Projection& projection);
  Task<Result<std::vector<std::uint64_t>>> readAll(std::size_t node);
  Task<void> acceptPeers(System& system);
  void checkPair(const Log& sender, const Log& receiver, std::uint32_t from, std::uint32_t to);

  std::uint32_t senders_ = 1 + trial.below(4);
  std::uint32_t receivers_ = 1 + trial.below(4);
  bool wipes_ = trial.oneIn(3);
  Query query_ = static_cast<Query>(trial.below(3));
  std::uint64_t lastSerial_ = 0;
  std::vector<Shipment> shipments_;
  std::vector<Site> sites_ = std::vector<Site>(3);
};

class Dock : public Subject<Restores, Log, Messages<Crate, ShowLog>> {
 public:
  using Subject::Subject;

  Task<void> handle(Crate crate) {
    trial_.expectUnprompted();
    co_await trial_.misbehave();
    persistAsync(workload_.received(crate.token));
  }
  Task<Log> handle(ShowLog) { co_return state(); }
};

class Shipper : public Subject<Restores, Log, Messages<Ship, ShowLog>> {
 public:
  using Subject::Subject;

  Task<void> handle(Ship request) {
    const auto dock = trial_.entity<Dock>(system(), "dock", workload_.shipment(request.token).to);
    persistAsync(workload_.shipped(request.token), deliver<Crate>(dock, request.token));
    co_return;
  }
  Task<Result<void>> onRejected(Unconfirmed) override {
    trial_.expect(false, "a restore is no rejection");
    co_return {};
  }
  Task<Log> handle(ShowLog) {
    trial_.expect(unconfirmedCount() == 0, "every delivery is settled in the end");
    co_return state();
  }
};

Logged Restores::shipped(std::uint64_t token) {
  Shipment& each = shipment(token);
  each.madeOn = sites_.at(nodeOf(each.from)).disk;
  return {++lastSerial_, token};
}

Logged Restores::received(std::uint64_t token) {
  Shipment& each = shipment(token);
  Site& sender = sites_.at(nodeOf(each.from));
  const DiskNumber disk = sites_.at(nodeOf(each.to)).disk;
  if (!each.handledOn) each.handledOn = disk;
  // An older delivery may have left the sender's former disk, which had its own view of its peers.
  if (isRemote(each) && each.madeOn == sender.disk && sender.accepting.use_count() == 1) {
    const DiskNumber trusted = sender.trust.try_emplace(nodeOf(each.to), disk).first->second;
    trial.expect(trusted == disk, "a peer on another disk gets no deliveries until it is accepted");
  }
  return {++lastSerial_, token};
}

void Restores::host(System& system) {
  if (const std::size_t node = trial.nodeOf(system); node < sites_.size()) {
    sites_[node].hasStore = true;
  }
  trial.host<Shipper>(system, "shipper", this);
  trial.host<Dock>(system, "dock", this);
}

void Restores::backUp(std::size_t node) {
  Site& site = sites_.at(node);
  // As with a real store, there is nothing to back up before the node has made one.
  if (!site.hasStore) return;
  site.copies.push_back({trial.nodes[node]->backup(), site.trust});
}

// A bare number does not say which history it is from, so a store can judge only one from its own
// past. Where the disk may get an unrelated history, the operator rebuilds such a projection.
void Restores::intervene() {
  const std::size_t node = trial.below(trial.nodes.size());
  Site& site = sites_.at(node);
  if (wipes_ && trial.oneIn(3)) {
    ++site.disk;
    site.trust.clear();
    if (query_ == Query::ActorByNumber) site.projection = {};
    trial.nodes[node]->restartEmpty();
  } else if (site.copies.empty() || trial.oneIn(4)) {
    backUp(node);
  } else {
    const Copy copy = site.copies[trial.below(site.copies.size())];
    ++site.disk;
    site.trust = copy.trust;
    if (query_ == Query::ActorByNumber && site.disk > 1) site.projection = {};
    trial.nodes[node]->restartFrom(copy.backup);
  }
}

EventStream<Logged> Restores::resume(std::size_t node, const Projection& projection) {
  System& system = trial.nodes[node]->system();
  const std::string dock = std::to_string(node);
  if (query_ == Query::TagByOffset) return system.eventsByTag<Logged>("all", projection.offset);
  if (query_ == Query::ActorByOffset) {
    return system.eventsById<Logged>("dock", dock, projection.offset);
  }
  return system.eventsById<Logged>("dock", dock, projection.serials.size());
}

Task<Result<std::vector<std::uint64_t>>> Restores::readAll(std::size_t node) {
  std::vector<std::uint64_t> serials;
  auto stream = resume(node, {});
  while (true) {
    PERDURE_TRY(const auto page, co_await stream.poll());
    if (page.empty()) co_return serials;
    for (const auto& each : page) serials.push_back(std::get<Logged>(each.event).serial);
  }
}

Task<Result<void>> Restores::serve(System& system) {
  const std::size_t node = trial.nodeOf(system);
  if (node == trial.nodes.size()) co_return {};
  Projection& projection = sites_.at(node).projection;
  while (true) {
    // A late reader finds that new events have taken the places of those that were undone.
    co_await sleep(std::chrono::microseconds(trial.below(trial.oneIn(2) ? 2'000 : 200'000)));
    auto stream = resume(node, projection);
    Result<std::vector<perdure::Stored<Logged>>> page;
    do {
      page = co_await stream.next(1 + trial.below(16));
      if (!page) break;
      for (const auto& each : *page) {
        projection.offset = each.offset;
        projection.serials.push_back(std::get<Logged>(each.event).serial);
      }
    } while (!trial.oneIn(8));
    if (page || page.error().code != ErrorCode::Invalid) continue;
    const Result<std::vector<std::uint64_t>> history = co_await readAll(node);
    if (!history) continue;
    const bool lost =
        std::ranges::mismatch(projection.serials, *history).in1 != projection.serials.end();
    trial.expect(lost || (query_ == Query::ActorByNumber && sites_.at(node).disk != 0),
                 "an offset is refused only if the disk has lost what came before it");
    if (trial.checking) co_return {};  // or the check might find it half rebuilt
    projection = {};
  }
}

Task<void> Restores::act(System& system) {
  if (trial.oneIn(12)) backUp(trial.below(trial.nodes.size()));
  if (trial.oneIn(16)) {
    [[maybe_unused]] const Result<void> mayFail = co_await operate(system);
    co_return;
  }
  Shipment& each = shipments_.emplace_back();
  each.from = trial.below(senders_);
  each.to = trial.below(receivers_);
  const std::uint64_t token = shipments_.size();
  const auto shipper = trial.entity<Shipper>(system, "shipper", each.from);
  const Result<void> answer = co_await shipper.ask<Ship>(token);
  shipment(token).acknowledged = answer.has_value();
}

Task<void> Restores::acceptPeers(System& system) {
  const std::size_t node = trial.nodeOf(system);
  if (node == trial.nodes.size()) co_return;
  Site& site = sites_.at(node);
  const std::shared_ptr<int> accepting = site.accepting;
  for (std::size_t peer = 0; peer < trial.nodes.size(); ++peer) {
    if (peer == node || sites_.at(peer).disk == 0) continue;
    site.trust.erase(peer);
    // The peer may be away, or unchanged since it was last accepted.
    [[maybe_unused]] const Result<void> mayFail =
        co_await system.acceptPeerStore(trial.nodes[peer]->name());
  }
}

Task<Result<void>> Restores::operate(System& system) {
  if (trial.checking || trial.oneIn(2)) co_await acceptPeers(system);
  PERDURE_TRY(const std::vector<Unconfirmed> all, co_await system.heldDeliveries());
  for (const Unconfirmed& held : all) {
    const std::uint64_t token = held.message<Crate>().value().token;
    Shipment& each = shipment(token);
    trial.expect(held.hold() == Hold::Restored && each.madeOn != sites_.at(nodeOf(each.from)).disk,
                 "only a delivery from before a restore is held");
    const Decision decision = trial.oneIn(2) ? Decision::Resend : Decision::Abandon;
    ++(decision == Decision::Resend ? each.resends : each.abandons);
    [[maybe_unused]] const Result<void> mayFail = co_await system.decide(held, decision);
  }
  co_return {};
}

// A sender releases only the receipts that its present disk knows of, and only once.
bool Restores::mayKeepReceipts(std::string_view kind, std::string_view name) const {
  return kind == "dock" && std::ranges::any_of(shipments_, [&](const Shipment& each) {
           return each.to == numberOf(name) && each.handledOn && isRemote(each) &&
                  (mayBeUndone(each) || each.madeOn != sites_.at(nodeOf(each.from)).disk);
         });
}

void Restores::checkPair(const Log& sender, const Log& receiver, std::uint32_t from,
                         std::uint32_t to) {
  std::set<std::uint64_t> sent;
  std::multiset<std::uint64_t> taken;
  for (const Logged& event : sender.events) sent.insert(event.token);
  for (const Logged& event : receiver.events) taken.insert(event.token);
  for (std::uint64_t token = 1; token <= shipments_.size(); ++token) {
    const Shipment& each = shipment(token);
    if (each.from != from || each.to != to) continue;
    const auto expect = [&](bool holds, std::string_view promise) {
      if (holds) return;
      trial.expect(false, fmt::format("{}\ndelivery {}, from {} to {}", promise, token, from, to));
    };
    const bool sameDisk = each.madeOn == sites_.at(nodeOf(from)).disk;
    expect(sent.contains(token) || !each.acknowledged || !sameDisk,
           "a request that the present disk acknowledged is stored");
    expect(taken.count(token) <= 1 + each.resends,
           "a delivery takes effect once, unless someone decides otherwise");
    expect(sent.contains(token) || !taken.contains(token) || (isRemote(each) && !sameDisk),
           "nothing is delivered that was not stored");
    expect(taken.contains(token) || !sent.contains(token) || each.abandons != 0 ||
               (isRemote(each) && mayBeUndone(each)),
           "no delivery is lost, but with a disk that had taken it");
  }
  const auto undisturbed = [&](const Log& log) {
    std::vector<std::uint64_t> tokens;
    for (const Logged& event : log.events) {
      const Shipment& each = shipment(event.token);
      if (each.from == from && each.to == to && sent.contains(event.token) &&
          each.resends + each.abandons == 0 && !mayBeUndone(each)) {
        tokens.push_back(event.token);
      }
    }
    return tokens;
  };
  trial.expect(undisturbed(sender) == undisturbed(receiver), "deliveries take effect in order");
}

Task<Result<void>> Restores::check(System& system) {
  std::vector<Log> taken;
  for (std::uint32_t to = 0; to < receivers_; ++to) {
    const auto dock = trial.entity<Dock>(system, "dock", to);
    PERDURE_TRY(taken.emplace_back(), co_await dock.ask<ShowLog>());
  }
  for (std::uint32_t from = 0; from < senders_; ++from) {
    const auto shipper = trial.entity<Shipper>(system, "shipper", from);
    PERDURE_TRY(const Log sent, co_await shipper.ask<ShowLog>());
    for (std::uint32_t to = 0; to < receivers_; ++to) checkPair(sent, taken[to], from, to);
  }
  for (std::size_t node = 0; node < trial.nodes.size(); ++node) {
    PERDURE_TRY(const auto history, co_await readAll(node));
    trial.expect(sites_.at(node).projection.serials == history,
                 "a reader sees the history that the disk has, or its offset is refused");
  }
  co_return {};
}

const Registered<Restores> registered("restores");

}  // namespace perdure::simulated::restores
