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

/// Carries envelopes between this system and its peers. It lives on shard 0, whose uplink it is,
/// and must be destroyed before that shard's scheduler closes.
class Remoting final : Uplink, Mesh::Observer {
 public:
  /// None may call back.
  struct Hooks {
    /// Deliveries to this peer that are waiting out a back-off may get through now.
    std::function<void(const std::string& peer)> nudge;
    /// The number of open connections has changed.
    std::function<void(std::size_t count)> counted;
    /// So has the number of peers that get no deliveries, since their stores have changed.
    std::function<void(std::size_t count)> countedChanged;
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
  class Session;

  void send(Envelope& envelope) override;
  std::unique_ptr<Conversation> connected(const Mesh::Agreement& agreement,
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
  Refusals refusals_;
  /// For peers that are connected, or that something waits for.
  std::map<std::string, Outbound, std::less<>> outbounds_;
  Outbound* lastUsed_ = nullptr;
  PeerStores stores_;
  Mesh mesh_;
};

}  // namespace perdure::detail
