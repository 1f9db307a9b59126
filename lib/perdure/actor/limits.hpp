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

  /// Bytes for all that waits: messages, their senders, output, writes, unsettled deliveries and
  /// the buffers of connections. 0: a quarter of what the machine or its cgroup has, and at most
  /// 1 GiB for each thread.
  std::size_t memory = 0;
  /// A queue is overloaded once it has grown for this long and takes longer than this to serve. It
  /// then sheds asks with Unavailable. `Duration::max()`: never.
  Duration overloadAfter = std::chrono::seconds(1);
};

}  // namespace perdure

#pragma GCC visibility pop
