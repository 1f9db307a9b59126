// However many routes lead to an actor, each delivery is taken or returned once. Order holds within
// a route, and not between two.
#include <fmt/format.h>

#include <algorithm>

#include "simulation/workload.hpp"

namespace perdure::simulated::routes {

/// Both the message and the event, at either end.
struct Packet {
  std::uint64_t token = 0;
  std::uint32_t from = 0;
  std::uint32_t to = 0;
  std::uint32_t route = 0;
  auto operator<=>(const Packet&) const = default;
  PERDURE_RECORD("routes.packet", token, from, to, route);
};
struct Returned {
  Packet packet;
  PERDURE_RECORD("routes.returned", packet);
};

struct Packets {
  using Events = perdure::Events<Packet, Returned>;
  std::vector<Packet> packets;
  std::vector<Packet> returned;

  void apply(const Packet& event) { packets.push_back(event); }
  void apply(const Returned& event) { returned.push_back(event.packet); }
  PERDURE_RECORD("routes.packets", packets, returned);
};

struct Dispatch {
  std::uint64_t token = 0;
  PERDURE_RECORD("routes.dispatch", token);
};
struct ShowPackets {
  using Reply = Packets;
  PERDURE_RECORD("routes.showPackets");
};
using Receiving = Messages<Packet, ShowPackets>;

class Routes final : public Workload {
 public:
  using Workload::Workload;
  void host(System& system) override;
  Task<void> act(System& system) override;
  Task<Result<void>> check(System& system) override;

  /// Every way in which a sender can spell a receiver's kind.
  std::vector<std::string> spellings(std::uint32_t from, std::uint32_t to) const;

  std::uint32_t receivers = 1 + trial.below(3);
  bool rejects = trial.oneIn(2);

 private:
  void checkPair(const Packets& sender, const Packets& receiver, std::uint32_t from,
                 std::uint32_t to);

  std::uint32_t senders_ = 1 + trial.below(3);
  Requests requests_;
};

class Dispatcher : public Subject<Routes, Packets, Messages<Dispatch, ShowPackets>> {
 public:
  using Subject::Subject;

  Task<void> handle(Dispatch request) {
    co_await trial_.misbehave();
    const auto to = static_cast<std::uint32_t>(trial_.below(workload_.receivers));
    const std::vector<std::string> kinds = workload_.spellings(number(), to);
    const auto route = static_cast<std::uint32_t>(trial_.below(kinds.size()));
    // A node's own name stands for no peer, so on that node it spells the first route again.
    const std::size_t here = trial_.nodeOf(system());
    const bool local = kinds[route] == trial_.nodes.at(here)->name() + "/depot";
    const Packet packet{request.token, number(), to, local ? 0 : route};
    const auto receiver = system().entities<Receiving>(kinds[route])[std::to_string(to)];
    persistAsync(packet, deliver(receiver, packet));
  }

  Task<Result<void>> onRejected(Unconfirmed rejected) override {
    trial_.expectUnprompted();
    const Packet packet = rejected.message<Packet>().value();
    persistAsync<Returned>(packet);
    co_return {};
  }

  Task<Packets> handle(ShowPackets) { co_return state(); }
};

class Depot : public Subject<Routes, Packets, Receiving> {
 public:
  using Subject::Subject;

  Task<Result<void>> handle(Packet packet) {
    trial_.expectUnprompted();
    co_await trial_.misbehave();
    if (trial_.stormy && trial_.oneIn(30)) co_return fail(ErrorCode::Unavailable, "busy");
    if (workload_.rejects && trial_.oneIn(5)) co_return fail("not wanted");
    persistAsync(packet);
    co_return {};
  }

  Task<Packets> handle(ShowPackets) { co_return state(); }
};

std::vector<std::string> Routes::spellings(std::uint32_t from, std::uint32_t to) const {
  const std::size_t nodes = trial.nodes.size();
  std::vector<std::string> kinds;
  if (trial.shared || from % nodes == to % nodes) kinds.emplace_back("depot");
  for (std::size_t node = 0; node < nodes; ++node) {
    // Each node of a shared journal reaches every entity.
    if (!trial.shared && node != to % nodes) continue;
    kinds.push_back(trial.nodes[node]->name() + "/depot");
    kinds.push_back(trial.nodes[node]->address() + "/depot");
  }
  return kinds;
}

void Routes::host(System& system) {
  for (const Simulation::Node* node : trial.nodes) {
    const Result<void> met = system.setPeer(node->address(), node->address());
    trial.expect(met.has_value(), "a node's address is a peer's name");
  }
  trial.host<Dispatcher>(system, "dispatcher", this);
  trial.host<Depot>(system, "depot", this);
}

Task<void> Routes::act(System& system) {
  const auto sender = trial.entity<Dispatcher>(system, "dispatcher", trial.below(senders_));
  const std::uint64_t token = requests_.begin();
  const Result<void> answer = co_await sender.ask<Dispatch>(token);
  requests_.answered(token, answer);
}

void Routes::checkPair(const Packets& sender, const Packets& receiver, std::uint32_t from,
                       std::uint32_t to) {
  const std::vector<std::string> kinds = spellings(from, to);
  for (std::uint32_t route = 0; route < kinds.size(); ++route) {
    const auto onRoute = [&](std::vector<Packet> packets) {
      std::erase_if(packets, [&](const Packet& packet) {
        return packet.from != from || packet.to != to || packet.route != route;
      });
      return packets;
    };
    const auto expect = [&](bool holds, std::string_view promise) {
      if (holds) return;
      trial.expect(false, fmt::format("{}\nfrom {} to {}/{}", promise, from, kinds[route], to));
    };
    std::vector<Packet> due = onRoute(sender.packets);
    for (const Packet& packet : onRoute(sender.returned)) {
      expect(std::erase(due, packet) == 1, "a rejected delivery is returned once");
    }
    const std::vector<Packet> taken = onRoute(receiver.packets);
    expect(taken.size() >= due.size(), "no confirmed delivery is lost");
    expect(taken.size() <= due.size(), "no delivery is taken twice, or taken and returned");
    expect(taken == due, "the deliveries of one route take effect in order");
  }
}

Task<Result<void>> Routes::check(System& system) {
  std::vector<Packets> taken;
  for (std::uint32_t to = 0; to < receivers; ++to) {
    const auto receiver = trial.entity<Depot>(system, "depot", to);
    PERDURE_TRY(taken.emplace_back(), co_await receiver.ask<ShowPackets>());
  }
  std::vector<std::uint64_t> stored;
  for (std::uint32_t from = 0; from < senders_; ++from) {
    const auto sender = trial.entity<Dispatcher>(system, "dispatcher", from);
    PERDURE_TRY(const Packets sent, co_await sender.ask<ShowPackets>());
    for (const Packet& packet : sent.packets) stored.push_back(packet.token);
    for (std::uint32_t to = 0; to < receivers; ++to) checkPair(sent, taken[to], from, to);
  }
  requests_.check(trial, stored);
  co_return {};
}

const Registered<Routes> registered("routes");
const RegisteredShared<Routes> registeredShared("routes");

}  // namespace perdure::simulated::routes
