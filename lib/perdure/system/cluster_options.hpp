#pragma once

#include <chrono>
#include <string>

#include "perdure/core/time.hpp"

#pragma GCC visibility push(default)

namespace perdure {

/// For nodes that share a PostgreSQL journal. docs/scaling.md has the set-up.
struct ClusterOptions {
  /// "host:port", where the other nodes reach this one. Empty: where it listens.
  std::string advertise{};
  /// How long after a node falls silent its actors move. It is renewed six times within that.
  Duration lease = std::chrono::seconds(6);
  /// How long a message waits for its actor to have a node that can be reached.
  Duration waitForOwner = std::chrono::seconds(15);
};

}  // namespace perdure

#pragma GCC visibility pop
