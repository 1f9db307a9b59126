#include "perdure/system/detail/network.hpp"

#include <xxhash.h>

#include "perdure/core/detail/propagate.hpp"
#include "perdure/journal/detail/journal.hpp"
#include "perdure/remote/detail/remoting.hpp"
#include "perdure/runtime/detail/promised.hpp"
#include "perdure/system/detail/node.hpp"

namespace perdure::detail {

namespace {

Task<Result<void>> outcomeOfAccepting(Task<Result<Result<void>>> promised) {
  auto outcome = co_await promised;
  if (outcome) co_return std::move(*outcome);
  co_return fail(outcome.error().code == ErrorCode::Stopped ? systemStopped() : outcome.error());
}

}  // namespace

Network::Network(Node& node) : node_(node) {}
Network::~Network() = default;

Task<Result<void>> Network::start(Shard& shard, Membership* members) {
  const Options& options = node_.options();
  MeshOptions mesh{.name = options.name,
                   .identity = shard.scheduler().random().next(),
                   .listen = options.listen,
                   .peers = options.peers,
                   .network = options.network};
  if (const std::shared_ptr<Journal> journal = node_.journal()) {
    mesh.identity = XXH3_64bits(journal->storeId().data(), journal->storeId().size());
  }
  if (members != nullptr && !options.name.empty()) mesh.features.push_back({members->feature()});
  Remoting::Hooks hooks;
  hooks.members = members;
  hooks.nudge = [this](const std::string& peer) {
    node_.nudge([peer](Address address) { return address.peer() == peer; });
  };
  hooks.onConnectionCount = [this](std::size_t count) { connections_ = count; };
  hooks.onRefusedPeerCount = [this](std::size_t count) { changedPeers_ = count; };
  hooks.journal = node_.journal();
  remoting_ = std::make_unique<Remoting>(shard, std::move(mesh), exposure_, std::move(hooks));
  PERDURE_CHECK(co_await remoting_->mesh().start());
  address_ = remoting_->mesh().address();
  co_return {};
}

bool Network::isBusy() const { return remoting_ != nullptr && remoting_->isBusy(); }

void Network::stop() { remoting_.reset(); }

void Network::withRemoting(std::function<void(Remoting&)> work) {
  auto guarded = [this, work = std::move(work)] {
    if (remoting_ != nullptr) work(*remoting_);
  };
  const Shard* here = Shard::here();
  if (here != nullptr && here->index() == 0 && here->router() == node_.router()) return guarded();
  node_.router()->port(0)->post(std::move(guarded));
}

Result<void> Network::setPeer(std::string name, std::string address) {
  PERDURE_DO(checkPeer(name, address));
  withRemoting([name = std::move(name), address = std::move(address)](Remoting& remoting) {
    remoting.mesh().setAddress(name, address);
  });
  return {};
}

Task<Result<void>> Network::acceptPeerStore(std::string name) {
  PERDURE_CHECK(checkPeerName(name));
  co_return co_await outcomeOfAccepting(beginAccepting(name));
}

Task<Result<Result<void>>> Network::beginAccepting(const std::string& name) {
  const Promised<Result<void>> accepted;
  withRemoting([this, name, accepted](Remoting& remoting) {
    const auto done = [this, name, accepted](Result<void> outcome) {
      if (outcome) node_.nudge([name](Address address) { return address.peer() == name; });
      accepted.keep(std::move(outcome));
    };
    (void)remoting.mesh().hurry(name);  // a peer without an address may yet dial in
    remoting.stores().accept(name, node_.options().network.peerTimeout, done);
  });
  return accepted.value();
}

void Network::exposeActor(ActorKey key, Exposure::Names messages) {
  exposure_.addActor(key, messages);
  announce();
}

void Network::exposeKind(std::string_view kind, Exposure::Names messages) {
  exposure_.addKind(kind, messages);
  announce();
}

void Network::announce() { withRemoting(&Remoting::announce); }

}  // namespace perdure::detail
