#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include "perdure/core/result.hpp"
#include "perdure/remote/detail/exposure.hpp"
#include "perdure/runtime/task.hpp"

namespace perdure::detail {

class Membership;
class Node;
class Remoting;
class Shard;

/// A node's remoting, which lives on shard 0, as the rest of the node sees it.
class Network {
 public:
  explicit Network(Node& node);
  ~Network();

  /// These four are for shard 0. `members` may be null.
  Task<Result<void>> start(Shard& shard, Membership* members);
  /// Whether stopping now would lose a tell or an answer.
  bool isBusy() const;
  /// Null before `start` and after `stop`.
  Remoting* remoting() const { return remoting_.get(); }
  void stop();

  /// The rest are for any thread, once `start` has ended.
  const std::string& address() const { return address_; }
  std::size_t connections() const { return connections_.load(std::memory_order_relaxed); }
  Result<void> setPeer(std::string name, std::string address);
  std::size_t changedPeers() const { return changedPeers_.load(std::memory_order_relaxed); }
  Task<Result<void>> acceptPeerStore(std::string name);
  void exposeActor(ActorKey key, Exposure::Names messages);
  void exposeKind(std::string_view kind, Exposure::Names messages);
  /// Tells the peers that their stalled deliveries may get through now.
  void announce();

 private:
  Task<Result<Result<void>>> beginAccepting(const std::string& name);
  /// In order with what this thread sends to peers.
  void withRemoting(std::function<void(Remoting&)> work);

  Node& node_;
  Exposure exposure_;
  std::string address_;
  std::atomic<std::size_t> connections_ = 0;
  std::atomic<std::size_t> changedPeers_ = 0;
  std::unique_ptr<Remoting> remoting_;
};

}  // namespace perdure::detail
