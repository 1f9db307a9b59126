// Who holds which partition: the leases, and the fence that every write passes.
//
// A node answers reads from memory while it believes that it holds a partition. So a heartbeat that
// tells a node so must exclude every heartbeat that takes the partition before the lease that it
// renewed has run out. Both therefore lock the partition's row first, and look afterwards: the
// holder at who holds it, and the taker at whether the holder is live.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "perdure/journal/detail/leases.hpp"
#include "perdure/journal/postgres/liveness_socket.hpp"
#include "perdure/journal/postgres/session_pool.hpp"
#include "perdure/runtime/detail/platform.hpp"

namespace perdure::detail::pg {

/// Keeps those of the partitions `ids` that this node holds from being taken or released until the
/// transaction ends. Returns an epoch for every partition of the store: theirs, and otherwise 0.
std::vector<std::uint64_t> lockHeld(Connection& connection, const SessionPool& sessions,
                                    const Numbers& ids);
Error notHeld(std::string_view key);

class PostgresLeases final : public Leases {
 public:
  PostgresLeases(SessionPool& sessions, Platform& platform, Logger& logger);

  std::uint32_t partitionCount() const override { return sessions_.store().partitions; }
  Task<Result<LeaseView>> heartbeat(Heartbeat heartbeat) override;
  Task<Result<void>> leave() override;

 private:
  LeaseView runHeartbeat(Connection& connection, const Heartbeat& heartbeat);
  void removeGone(Connection& connection) const;
  bool renew(Connection& connection, const Heartbeat& heartbeat);
  void requestNodeName(Connection& connection, const Heartbeat& heartbeat) const;
  void take(Connection& connection, const Numbers& ids);
  void endStragglers(Connection& connection);
  LeaseView view(Connection& connection) const;

  SessionPool& sessions_;
  Logger& logger_;
  LivenessSocket liveness_;
  SessionPool::Slot slot_;
  /// Whether this incarnation has had the node's name. Until then it asks any other to leave.
  bool joined_ = false;
  std::unique_ptr<Workers> thread_;  // of its own, so that no load delays a heartbeat
};

}  // namespace perdure::detail::pg
