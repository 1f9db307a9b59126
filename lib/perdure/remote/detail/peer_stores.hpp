// Whether a peer still has the store that confirmed this node's earlier deliveries.
//
// A peer that starts on the wrong directory, or on a backup, would confirm deliveries that its real
// store then never sees. So each end of a connection first says which store it has. The journal
// keeps the one that each peer showed when it was first delivered to, and any other gets no
// deliveries until someone accepts it.
//
// A node of a shared journal also says which node it is. A release must take the same path as the
// transmissions before it, so a peer's name that comes to lead to another node is such a change
// too.
//
// One node may be reached under several names, such as its own and a `host:port`. Its store is
// therefore also kept under its own name, and a name that is used for the first time takes the
// store from there. Otherwise a new route would let deliveries through to a changed store.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "perdure/core/detail/logger.hpp"
#include "perdure/remote/detail/outbound.hpp"
#include "perdure/runtime/detail/wait_list.hpp"
#include "perdure/runtime/task_group.hpp"

namespace perdure::detail {

class Journal;

/// Used on shard 0.
class PeerStores {
 public:
  static constexpr std::size_t maxStoreSize = 256;

  /// `journal` may be null. `onRefusedCount` hears how many connected peers are being refused.
  PeerStores(std::shared_ptr<Journal> journal, std::string_view ownName, Logger& logger,
             std::function<void(std::size_t)> onRefusedCount);

  /// What this node says of its own store.
  const std::string& own() const { return own_; }

  /// These three follow each connection. `outbound` lasts until `disconnected`.
  void connected(Outbound& outbound, std::string nodeName);
  void shown(const std::string& peer, std::string store);
  void disconnected(const std::string& peer);

  /// Deliveries to that peer are waiting to be admitted or refused.
  void check(const std::string& peer);
  /// Waits until the peer has shown a store, and keeps that as its own from now on. `done` is
  /// dropped uncalled if this is destroyed first.
  void accept(std::string peer, Duration patience, std::function<void(Result<void>)> done);

  struct Refusal {
    Timestamp since;
    std::string reason;
  };
  /// Null unless that peer is connected, and gets no deliveries since its store has changed.
  const Refusal* refusalOf(const std::string& peer);

 private:
  struct PeerState {
    Outbound* outbound = nullptr;
    /// A check whose serial is not this one any more is out of date, and is dropped.
    std::uint64_t serial = 0;
    /// What the peer calls itself.
    std::string nodeName{};
    std::optional<std::string> store{};
    /// Deliveries wait for a check.
    bool wanted = false;
    bool checking = false;
    std::optional<Refusal> refusal{};
  };

  /// Null unless the peer is connected.
  PeerState* find(const std::string& peer);
  PeerState& stateOf(const std::string& peer);
  Task<Result<void>> compare(std::string peer, std::uint64_t serial, std::string store,
                             std::vector<std::string> names);
  /// The names under which a connected peer's store is pinned: the node's own, then `peer`.
  std::vector<std::string> namesOf(const std::string& peer);
  Task<Result<void>> awaitAndPin(std::string peer);
  Task<Result<void>> acceptWithin(std::string peer, Duration patience,
                                  std::function<void(Result<void>)> done);
  void start(Task<Result<void>> task);
  void setRefusal(PeerState& connection, std::optional<Refusal> refusal);

  std::shared_ptr<Journal> journal_;
  Logger& logger_;
  std::function<void(std::size_t)> onRefusedCount_;
  std::string own_;
  std::map<std::string, PeerState> connections_;
  std::uint64_t serials_ = 0;
  std::size_t refused_ = 0;
  WaitList storeShown_;
  TaskGroup checks_;  // last, so that its tasks are destroyed before what they use
};

}  // namespace perdure::detail
