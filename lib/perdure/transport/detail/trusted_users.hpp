#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "perdure/transport/detail/stream.hpp"

namespace perdure::detail {

/// Every user of a machine can connect to a loopback port, and can listen on one while its server
/// is down. So without TLS each end asks the kernel who the other is, and trusts only this
/// process's own user and those in this list.
class TrustedUsers {
 public:
  /// Each is a user's name or number. Looking up a name may block.
  static Result<TrustedUsers> named(const std::vector<std::string>& users);

  /// `side` is this end's. A peer that was dialled on another machine has no user here, and passes.
  /// The error's words suit the logs of both ends.
  Result<void> checkPeerOf(const Socket& socket, Side side) const;

 private:
  std::vector<uid_t> others_;
};

}  // namespace perdure::detail
