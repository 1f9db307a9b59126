// Which user is at the other end of a connection within this machine. A unix socket says so itself.
// A TCP socket does not, but its other end is a socket of this same kernel, whose owner the kernel
// tells to anyone who names its two addresses.
#pragma once

#include <sys/types.h>

#include "perdure/core/result.hpp"

namespace perdure::detail {

/// As `Socket::peerUser`, for a connected socket.
Result<uid_t> peerUserOf(int socket);

}  // namespace perdure::detail
