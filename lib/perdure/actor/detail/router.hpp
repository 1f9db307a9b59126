#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/actor/dead_letter.hpp"
#include "perdure/actor/detail/counters.hpp"
#include "perdure/actor/detail/envelope.hpp"
#include "perdure/actor/detail/memory_pool.hpp"
#include "perdure/actor/limits.hpp"

namespace perdure {
#pragma GCC visibility push(default)
class System;
#pragma GCC visibility pop
}  // namespace perdure

namespace perdure::detail {

class Logger;
class Port;
#pragma GCC visibility push(default)
struct Kind;
#pragma GCC visibility pop

/// Resolves the addresses of one system, from any thread. References keep it alive, so it outlives
/// its system, and then refuses everything.
class Router {
 public:
  Router(System& system, std::string name, Limits limits, unsigned shards, Logger& logger,
         DeadLetterHook onDeadLetter);

  /// The name by which peers know this system.
  const std::string& name() const { return name_; }
  const Limits& limits() const { return limits_; }
  /// For the system's own schedulers, which it outlives.
  System& system() const { return system_; }

  unsigned shardCount() const { return static_cast<unsigned>(ports_.size()); }
  /// Envelopes for peers go to shard 0.
  unsigned shardOf(const Target& target) const;
  /// Set for every shard before anything is routed.
  std::shared_ptr<Port>& port(unsigned shard) { return ports_[shard]; }
  Counters& counters(unsigned shard) { return counters_[shard]; }
  std::int64_t total(Counter Counters::* counter) const;

  /// One shard's part of the memory budget. Deliveries can stay unsettled for days, so they have a
  /// half of their own, and cannot keep out the requests that would settle them.
  struct Memory {
    Memory(std::size_t limit, Counters& counters)
        : requests(limit / 2, counters.requestBytes), outboxes(limit / 2, counters.outboxBytes) {}
    MemoryPool requests;
    MemoryPool outboxes;
    /// The weight of the messages that other threads have posted to the shard.
    alignas(64) std::atomic<std::size_t> inTransit = 0;
  };
  Memory& memory(unsigned shard) { return *memory_[shard]; }
  std::size_t bytesInTransit() const;
  std::uint64_t shedInTransit() const { return shedInTransit_.load(std::memory_order_relaxed); }

  void route(Envelope& envelope);
  void arrived(unsigned shard, std::size_t weight) {
    memory_[shard]->inTransit.fetch_sub(weight, std::memory_order_relaxed);
  }

  /// A spawned actor is a kind of its own, under its whole key.
  Result<void> addKind(std::string_view name, Kind kind);
  Result<void> addSpawned(ActorKey key, Kind kind);
  /// Frees the name, unless it has passed to another actor than `kind`.
  void removeSpawned(ActorKey key, const Kind& kind);
  std::vector<std::string> kindNames() const { return namesOf(hosted_); }
  std::vector<std::string> spawnedNames() const { return namesOf(spawned_); }
  std::shared_ptr<const Kind> kindNamed(std::string_view name) const;
  std::shared_ptr<const Kind> kindOf(ActorKey key) const;

  void deadLetter(const DeadLetter& letter);
  std::uint64_t deadLetters() const { return deadLetters_.load(std::memory_order_relaxed); }

  /// Lets go of the system and of all that users handed in, which may hold references.
  void close();

 private:
  using Kinds = std::map<std::string, std::shared_ptr<const Kind>, std::less<>>;
  void routeFromOutside(Envelope& envelope);
  /// False, having refused it, if too much is on its way to that shard.
  bool beginTransit(Envelope& envelope, unsigned shard);
  Result<void> add(Kinds& kinds, std::string_view name, Kind kind);
  std::shared_ptr<const Kind> find(const Kinds& kinds, std::string_view name) const;
  std::vector<std::string> namesOf(const Kinds& kinds) const;

  System& system_;
  const std::string name_;
  const Limits limits_;
  std::vector<std::shared_ptr<Port>> ports_;
  std::vector<Counters> counters_;
  std::vector<std::unique_ptr<Memory>> memory_;
  std::atomic<std::uint64_t> shedInTransit_ = 0;

  mutable std::mutex kindsMutex_;
  Kinds hosted_;
  Kinds spawned_;
  bool closed_ = false;

  std::recursive_mutex deadLetterMutex_;  // the hook may tell
  Logger* logger_;
  DeadLetterHook onDeadLetter_;
  std::atomic<std::uint64_t> deadLetters_ = 0;
};

Error systemStopped();

}  // namespace perdure::detail
