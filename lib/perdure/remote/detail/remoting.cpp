#include "perdure/remote/detail/remoting.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "perdure/remote/detail/inbound.hpp"

namespace perdure::detail {
namespace {

/// `members` if the peer shares this node's journal, and otherwise null.
Membership* agreesOn(const Mesh::Agreement& agreement, Membership* members) {
  const bool shares =
      members != nullptr && std::ranges::count(agreement.features, members->feature()) != 0;
  return shares ? members : nullptr;
}

}  // namespace

/// Hands each item of a connection to Inbound, Outbound or PeerStores.
class Remoting::ItemDispatcher final : public ConnectionHandler {
 public:
  ItemDispatcher(Remoting& owner, const Mesh::Agreement& agreement, Connection& connection)
      : owner_(owner),
        outbound_(owner.findOrAdd(agreement.peer)),
        writer_(connection),
        bodies_(makeOrigin(agreement.peer, agreement.theirs.to)),
        inbound_(owner.shard_.router(), owner.exposure_, writer_),
        members_(agreesOn(agreement, owner.hooks_.members)) {
    writer_.start(Item::Store).bytes(owner.stores_.own()).seal();
    owner.stores_.connected(outbound_, agreement.theirs.from);
    outbound_.attach(writer_, members_ != nullptr);
    if (members_ != nullptr) members_->peerChanged();
  }

  Result<void> received(std::string_view frame) override {
    try {
      for (WireReader in(frame); !in.done();) read(in);
    } catch (const MalformedBytes& error) {
      return fail(ErrorCode::Corrupt,
                  fmt::format("the peer breaks the protocol: {}", error.what()));
    }
    invariant(!writer_.connection().closed(), "a connection that has ended delivers nothing");
    outbound_.pump();
    if (std::exchange(nudged_, false)) owner_.hooks_.nudge(outbound_.peer());
    return {};
  }

  void drained() override {
    inbound_.drained();
    outbound_.pump();
  }

  void ended(const Error& why) override {
    inbound_.abandonAll();
    if (members_ != nullptr) members_->peerChanged();
    owner_.stores_.disconnected(outbound_.peer());
    owner_.disconnected(outbound_, why);
  }

 private:
  void read(WireReader& in) {
    const auto item = static_cast<Item>(in.varint(UINT8_MAX));
    switch (item) {
      case Item::Describe:
        return bodies_.readDescription(in);
      case Item::To:
        return inbound_.readDestination(in);
      case Item::Token:
        return inbound_.readToken(in);
      case Item::Origin:
        return inbound_.readOrigin(in);
      case Item::Store:
        return owner_.stores_.shown(outbound_.peer(), std::string(in.delimited()));
      case Item::Tell:
      case Item::Send:
      case Item::Ask:
      case Item::KeyedAsk:
      case Item::Deliver:
      case Item::Release:
        return inbound_.readRequest(item, in, bodies_);
      case Item::Done:
      case Item::Reply:
      case Item::Failure:
        return outbound_.readAnswer(item, in, bodies_);
      case Item::Cancel:
        return inbound_.readCancel(in);
      case Item::Nudge:
        if (!std::exchange(nudged_, true) && members_ != nullptr) members_->peerChanged();
        return;
      case Item::Relay:
        if (members_ == nullptr) break;
        return inbound_.readRelayed(in, bodies_, members_->includes(outbound_.peer()));
      case Item::Bounce:
        if (members_ == nullptr) break;
        return outbound_.readBounce(in);
      case Item::Stop:
      case Item::Join:
        break;
    }
    malformed(fmt::format("item {} is unknown", static_cast<unsigned>(item)));
  }

  Remoting& owner_;
  Outbound& outbound_;  // may be gone after `ended`
  ItemWriter writer_;
  BodyReader bodies_;
  Inbound inbound_;
  Membership* members_;
  bool nudged_ = false;
};

Remoting::Remoting(Shard& shard, MeshOptions options, const Exposure& exposure, Hooks hooks)
    : shard_(shard),
      exposure_(exposure),
      hooks_(std::move(hooks)),
      stores_(std::move(hooks_.journal), options.name, shard.logger(), hooks_.onRefusedPeerCount),
      mesh_(std::move(options), *this, shard.logger()) {
  shard_.setUplink(this);
}

Remoting::~Remoting() {
  mesh_.stop();
  for (auto& [peer, outbound] : outbounds_) outbound.refuseWaiting(systemStopped());
  shard_.setUplink(nullptr);
  refusals_.run();
}

Outbound* Remoting::find(std::string_view peer) {
  if (lastUsed_ != nullptr && lastUsed_->peer() == peer) return lastUsed_;
  const auto place = outbounds_.find(peer);
  return lastUsed_ = place != outbounds_.end() ? &place->second : nullptr;
}

Outbound& Remoting::findOrAdd(std::string_view peer) {
  if (Outbound* known = find(peer)) return *known;
  const std::string name(peer);
  const auto checkStore = [this](const std::string& whose) { stores_.check(whose); };
  return outbounds_.try_emplace(name, name, refusals_, checkStore).first->second;
}

void Remoting::erase(Outbound& outbound) {
  invariant(outbound.writer() == nullptr, "the requests to a peer outlast its connection");
  lastUsed_ = nullptr;
  outbounds_.erase(outbounds_.find(outbound.peer()));
}

void Remoting::send(Envelope& envelope) {
  const std::string_view peer = envelope.target->address().peer();
  Outbound* outbound = find(peer);
  if (envelope.type == Envelope::Type::Withdrawal) {
    if (outbound != nullptr) outbound->lookForAbandoned();
    return envelope.complete();
  }
  if (!envelope.traits().reachesPeers && envelope.relay == Envelope::Relay::None) {
    const std::string address = toString(envelope.target->address());
    const Error error(ErrorCode::Invalid,
                      address + " can be stopped or joined only on its own node");
    if (envelope.type == Envelope::Type::Stop) shard_.router()->deadLetter({address, "", error});
    return envelope.refuse(error);
  }
  if (outbound == nullptr || outbound->writer() == nullptr) {
    const Result<void> dialling = mesh_.hurry(peer);
    if (!dialling) return envelope.refuse(notReached(peer, dialling.error()));
  }
  (outbound != nullptr ? *outbound : findOrAdd(peer)).send(envelope);
}

std::unique_ptr<ConnectionHandler> Remoting::connected(const Mesh::Agreement& agreement,
                                                       Connection& connection) {
  auto dispatcher = std::make_unique<ItemDispatcher>(*this, agreement, connection);
  hooks_.onConnectionCount(++connections_);
  hooks_.nudge(agreement.peer);
  return dispatcher;
}

void Remoting::unreachable(const std::string& peer, const Error& why) {
  Outbound* outbound = find(peer);
  if (outbound == nullptr || outbound->writer() != nullptr) return;
  outbound->refuseWaiting(why);
  erase(*outbound);
}

void Remoting::disconnected(Outbound& outbound, const Error& why) {
  hooks_.onConnectionCount(--connections_);
  outbound.detach(why);
  const Result<void> dialling = mesh_.hurry(outbound.peer());
  if (!dialling) outbound.refuseWaiting(dialling.error());
  if (!outbound.hasWaiting()) erase(outbound);
}

void Remoting::announce() {
  for (auto& [peer, outbound] : outbounds_) {
    if (ItemWriter* writer = outbound.writer()) writer->start(Item::Nudge);
  }
}

bool Remoting::isBusy() const {
  return std::ranges::any_of(outbounds_, [](const auto& each) { return each.second.isBusy(); });
}

}  // namespace perdure::detail
