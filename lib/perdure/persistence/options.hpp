#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

#include "perdure/core/time.hpp"

#pragma GCC visibility push(default)

namespace perdure {

/// When an idle entity leaves memory.
enum class Unloading : std::uint8_t {
  /// By `Limits::unloadAfter` and `Limits::loadedEntities`.
  Usual,
  AtOnce,
  Never,
};

/// Read from an actor once it has recovered.
struct PersistenceOptions {
  /// Events between snapshots, if the state is a record; 0: never. A large state is saved less
  /// often, so that snapshots cost at most 256 bytes an event.
  std::uint64_t snapshotEvery = 10'000;
  /// Deletes the events that both kept snapshots include, once no RegisteredReader needs them.
  bool deleteEventsOnSnapshot = false;
  Duration redeliverAfter = std::chrono::seconds(5);
  /// The back-off's ceiling; never below `redeliverAfter`. Jitter adds up to a quarter to a pause.
  Duration maxRedeliverAfter = std::chrono::seconds(60);
  int warnAfterAttempts = 5;
  /// Deliveries in flight, and so resent in one burst, per destination.
  std::size_t window = 10'000;
  /// Per destination, and for the actor's durable timers. A write that would pass it is refused.
  std::size_t maxUnconfirmed = 100'000;
  /// An idempotency key is kept for this long, at least a second, and up to an eighth longer.
  Duration keepKeysFor = std::chrono::hours(24);
};

}  // namespace perdure

#pragma GCC visibility pop
