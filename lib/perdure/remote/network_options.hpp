#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <vector>

#include "perdure/core/time.hpp"
#include "perdure/transport/tls_options.hpp"

#pragma GCC visibility push(default)

namespace perdure {

struct NetworkOptions {
  TlsOptions tls{};
  /// Allows listening beyond loopback without TLS, and trusts every user of this machine. Whoever
  /// can connect may then claim any name and reach everything that is exposed.
  bool insecure = false;
  /// A connection is closed if its peer says nothing, reads nothing or does not finish the
  /// handshake for this long. Heartbeats keep an idle connection open.
  Duration peerTimeout = std::chrono::seconds(10);
  /// The wait between attempts to connect doubles from the first of these to the second.
  Duration reconnectAfter = std::chrono::milliseconds(50);
  Duration maxReconnectAfter = std::chrono::seconds(2);
  /// Of those that peers open. Further ones are closed at once.
  std::size_t maxConnections = 10'000;
  /// Without TLS, a peer on this machine must run as the same user as this process, or as one of
  /// these, whichever end dials. Each is a user's name or number.
  std::vector<std::string> trustedUsers{};
};

}  // namespace perdure

#pragma GCC visibility pop
