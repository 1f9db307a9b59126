// Proof that the process of another node is gone.
//
// A node answers reads from memory for as long as its lease lasts, so its partitions may move early
// only if it certainly runs no more. The database cannot know that: a session also closes when a
// proxy restarts or a backend crashes. Nor can the network, where a firewall can refuse a
// connection. The kernel that ran the process can. Each journal binds a socket to a name in the
// abstract namespace, which the kernel frees when the process ends and keeps while it is paused.
#pragma once

#include <cstdint>
#include <string>

#include "perdure/runtime/detail/native_driver.hpp"

namespace perdure::detail::pg {

class LivenessSocket {
 public:
  /// Shows, until it is destroyed, that the journal `holder` is open.
  explicit LivenessSocket(std::int64_t holder);

  /// Names this boot of the kernel and this network namespace, within which presences can see each
  /// other. Empty if the system does not tell, or allows no such socket.
  const std::string& machine() const { return machine_; }
  /// Whether `holder`, which had the same `machine`, is certainly gone.
  static bool isGone(std::int64_t holder);

 private:
  UniqueFd socket_;
  std::string machine_;
};

}  // namespace perdure::detail::pg
