// The other systems that Perdure is measured against. Each is a baseline without a `measure` if
// its package was not found when this program was built.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "harness/bench.hpp"

namespace perdure::bench {

struct Job {
  std::size_t events = 0;
  /// How many are in flight at once, which for a baseline is how many share a commit.
  std::size_t width = 1;
  std::size_t eventSize = 100;
  /// Whether Perdure's actors take snapshots, as they do by default. No baseline takes any.
  bool snapshots = true;
};

/// Writes `job.width` copies of `event` at a time as one synced batch, keyed by (actor, number).
Baseline rocksDb(const Job& job, const std::string& event);
/// Appends the events in blocks of eight pages, `job.width` events a commit.
Baseline lmdbBlocks(const Job& job, const std::string& event);
/// A prepared insert for each transaction, with WAL and synchronous=FULL.
Baseline sqlite(const Job& job, const std::string& event);
/// For each event, one direct and synced write of a block into a file that exists.
Baseline syncedWrite(const Job& job, const std::string& event);

struct Replayed {
  /// Gives an actor's event with this number, encoded.
  std::function<std::string(std::uint64_t number)> event;
  /// Decodes an event and applies it to its actor. False if it is not that actor's next.
  std::function<bool(std::size_t actor, std::string_view event)> apply;
};

/// Stores a job as `rocksDb` does, now, and compacts it. A run replays it all with one iterator.
Baseline rocksDbIterator(const Bench& bench, const Job& job, const Replayed& replayed);

/// Messages a second between two actors on one thread.
Baseline cafPingPong(std::size_t messages);
/// Resident bytes for each idle actor.
Baseline cafIdleActors(std::size_t actors);

/// Calls `commit(first, count)` for each batch of a job, and gives the rate and the batches'
/// latency.
template <class Commit>
Sample timeCommits(const Job& job, Commit commit) {
  Latencies latencies;
  const auto start = Clock::now();
  for (std::size_t first = 0; first < job.events; first += job.width) {
    const auto began = Clock::now();
    commit(first, std::min(job.width, job.events - first));
    latencies.add(Clock::now() - began);
  }
  const double rate = ratePerSecond(job.events, start);
  return {.value = rate, .latency = latencies.percentiles()};
}

/// Sorts as bytes in the order of the numbers.
template <class Number>
void appendBigEndian(std::string& out, Number number) {
  std::array<char, sizeof number> bytes{};
  for (auto byte = bytes.rbegin(); byte != bytes.rend(); ++byte, number >>= 8) {
    *byte = static_cast<char>(number);
  }
  out.append(bytes.data(), bytes.size());
}

}  // namespace perdure::bench
