#pragma once

#include <chrono>
#include <cstddef>

#include "perdure/core/time.hpp"

#pragma GCC visibility push(default)

namespace perdure {

/// What bounds the actors of one system. docs/operations.md says what happens at each limit.
struct Limits {
  /// Messages that one actor may have queued.
  std::size_t mailbox = 16'384;
  /// For `ask` and `send`, unless the reference has its own.
  Duration timeout = std::chrono::seconds(30);

  /// The pause before a restart doubles from the first figure to the second.
  Duration restartAfter = std::chrono::milliseconds(10);
  Duration maxRestartAfter = std::chrono::seconds(10);
  /// Restarts in a row after which an actor has failed. Outages of the journal do not count.
  unsigned maxRestarts = 10;

  /// A persistent entity is unloaded once it has been idle for this long, or sooner if more than
  /// `loadedEntities` are loaded.
  Duration unloadAfter = std::chrono::minutes(2);
  std::size_t loadedEntities = 1'000'000;
  /// Recoveries that run at once.
  std::size_t recoveries = 1024;

  /// A task that keeps its thread for longer than this is reported.
  Duration stall = std::chrono::milliseconds(500);
};

}  // namespace perdure

#pragma GCC visibility pop
