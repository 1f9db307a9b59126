// What `perdure journal verify` learns from a store of either kind.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace perdure::detail {

/// Hears how much of a pass over a store is done, out of about how much.
using ProgressCallback = std::function<void(std::uint64_t done, std::uint64_t total)>;

struct VerifyReport {
  struct Problem {
    /// The ActorKey of the actor affected; empty if the damage is not one actor's.
    std::string key;
    std::string message;
  };
  static constexpr std::size_t maxProblems = 10'000;

  std::uint64_t blocks = 0;
  std::uint64_t actors = 0;
  /// Events and ledger records that are not deleted.
  std::uint64_t records = 0;
  std::uint64_t snapshots = 0;
  /// The first `maxProblems`. Empty if the store is sound.
  std::vector<Problem> problems;
};

}  // namespace perdure::detail
