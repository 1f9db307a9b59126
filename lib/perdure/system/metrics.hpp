#pragma once

#include <cstdint>
#include <string>

#include "perdure/core/time.hpp"

#pragma GCC visibility push(default)

namespace perdure {

/// Counts since the system started, and the present levels. Append only.
struct Metrics {
  std::uint64_t commits = 0;
  /// Divide these two by `commits` for the mean batch size and latency.
  std::uint64_t committedRecords = 0;
  Duration commitTime{};
  std::uint64_t storeBytes = 0;
  /// 0 if there is none.
  std::uint64_t storeLimitBytes = 0;

  std::uint64_t loadedActors = 0;
  /// In all mailboxes together.
  std::uint64_t queuedMessages = 0;
  std::uint64_t handledMessages = 0;
  std::uint64_t deadLetters = 0;
  std::uint64_t restarts = 0;
  /// Actors that were given up on.
  std::uint64_t failures = 0;
  /// Tasks that kept their thread for longer than `Limits::stall`.
  std::uint64_t stalls = 0;

  /// Those of loaded actors. The age is up to a second out of date.
  std::uint64_t unsettledDeliveries = 0;
  Duration oldestUnsettled{};
  std::uint64_t resends = 0;
  std::uint64_t duplicates = 0;

  std::uint64_t recoveries = 0;
  Duration recoveryTime{};
  std::uint64_t snapshots = 0;
  /// Loads at which this build's `apply` disagreed with a snapshot: those that rebuilt it, and
  /// those that had to keep it, because the events are gone.
  std::uint64_t rebuiltSnapshots = 0;
  std::uint64_t staleSnapshots = 0;

  /// Open, to peers.
  std::uint64_t connections = 0;
  /// Those that this node serves, if nodes can share its journal.
  std::uint64_t partitions = 0;

  /// The unsettled deliveries that wait for a decision.
  std::uint64_t heldDeliveries = 0;
  /// Attempts at a delivery or a durable timer whose message could not be decoded.
  std::uint64_t unreadableMessages = 0;
  /// Connected peers that get no deliveries, since their stores have changed.
  std::uint64_t changedPeers = 0;

  /// The registered readers of the whole journal, the most events that one is behind, and the age
  /// of the oldest event that one has still to read. They are about 5 s out of date.
  std::uint64_t readers = 0;
  std::uint64_t readerLag = 0;
  Duration oldestUnread{};

  /// What is taken of `Limits::memory`, and that budget.
  std::uint64_t memoryBytes = 0;
  std::uint64_t memoryLimitBytes = 0;
  /// Messages and new deliveries that were refused for overload or for lack of memory.
  std::uint64_t shedMessages = 0;
};

/// Prometheus's text format.
std::string toPrometheus(const Metrics& metrics);

}  // namespace perdure

#pragma GCC visibility pop
