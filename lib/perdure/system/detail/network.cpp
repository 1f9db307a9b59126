#include "perdure/system/detail/network.hpp"

#include <xxhash.h>

#include "perdure/core/detail/propagate.hpp"
#include "perdure/journal/detail/journal.hpp"
#include "perdure/remote/detail/remoting.hpp"
#include "perdure/system/detail/node.hpp"

namespace perdure::detail {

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
  hooks.counted = [this](std::size_t count) { connections_ = count; };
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

void Network::exposeActor(ActorKey key) {
  exposure_.addActor(key);
  announce();
}

void Network::exposeKind(std::string_view kind) {
  exposure_.addKind(kind);
  announce();
}

void Network::announce() { withRemoting(&Remoting::announce); }

}  // namespace perdure::detail
