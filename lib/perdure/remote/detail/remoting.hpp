// Carries envelopes between this system and its peers. The parts, from the socket up:
//
//     Mesh         dials, accepts and greets, and keeps one Connection to each peer
//     Connection   frames and heartbeats over a ByteStream
//     Outbound     this node's requests to one peer, until they are answered
//     Inbound      a peer's requests on one connection, until they are answered
//     PeerStores   holds deliveries back from a peer whose store has changed
//
// Remoting wires them together. All of them live on shard 0, so none takes a lock, and all
// envelopes for a peer take one ordered path.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "perdure/actor/detail/shard.hpp"
#include "perdure/remote/detail/exposure.hpp"
#include "perdure/remote/detail/membership.hpp"
#include "perdure/remote/detail/mesh.hpp"
#include "perdure/remote/detail/outbound.hpp"
#include "perdure/remote/detail/peer_stores.hpp"

namespace perdure::detail {

/// The uplink of shard 0. It must be destroyed before that shard's scheduler closes.
class Remoting final : Uplink, Mesh::Observer {
 public:
  /// No hook may call into Remoting.
  struct Hooks {
    /// Deliveries to this peer that are waiting out a back-off may get through now.
    std::function<void(const std::string& peer)> nudge;
    /// The number of open connections has changed.
    std::function<void(std::size_t count)> onConnectionCount;
    /// The number of peers that get no deliveries, since they show another store, has changed.
    std::function<void(std::size_t count)> onRefusedPeerCount;
    /// Null if there is none.
    std::shared_ptr<Journal> journal;
    /// Null unless nodes can share this one's journal.
    Membership* members = nullptr;
  };

  Remoting(Shard& shard, MeshOptions options, const Exposure& exposure, Hooks hooks);
  Remoting(const Remoting&) = delete;
  Remoting& operator=(const Remoting&) = delete;
  /// Closes every connection and fails what is unanswered.
  ~Remoting();

  Mesh& mesh() { return mesh_; }
  PeerStores& stores() { return stores_; }
  /// More is exposed now, so peers should try again.
  void announce();
  /// Whether stopping now would lose a tell or an answer.
  bool isBusy() const;

 private:
  class ItemDispatcher;

  void send(Envelope& envelope) override;
  std::unique_ptr<ConnectionHandler> connected(const Mesh::Agreement& agreement,
                                               Connection& connection) override;
  void unreachable(const std::string& peer, const Error& why) override;
  void disconnected(Outbound& outbound, const Error& why);

  Outbound* find(std::string_view peer);
  Outbound& findOrAdd(std::string_view peer);
  void erase(Outbound& outbound);

  Shard& shard_;
  const Exposure& exposure_;
  Hooks hooks_;
  std::size_t connections_ = 0;
  RefusalQueue refusals_;
  /// For peers that are connected, or that something waits for.
  std::map<std::string, Outbound, std::less<>> outbounds_;
  Outbound* lastUsed_ = nullptr;
  PeerStores stores_;
  Mesh mesh_;
};

}  // namespace perdure::detail
