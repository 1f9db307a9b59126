// Stands between LMDB and the kernel, by defining the calls that LMDB writes and syncs with.
#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "perdure/runtime/detail/random.hpp"

namespace perdure::test {

/// Watches one file, which must exist and be synced, for as long as it lives. One at a time.
class DiskSpy {
 public:
  enum class Call : std::uint8_t { Write, SyncedWrite, Sync };
  struct Step {
    Call call = Call::Sync;
    std::uint64_t offset = 0;
    std::string bytes;
  };
  /// An errno, `shortWrite`, or 0 to let the call through.
  using Fault = int;
  static constexpr Fault shortWrite = -1;

  explicit DiskSpy(const std::string& path);
  ~DiskSpy();

  /// `decide` runs on the writer's thread before each call.
  void onCall(std::function<Fault(Call)> decide);
  std::size_t steps() const;
  /// The file as a power cut may leave it once `steps` calls have returned and while the next one
  /// runs: all that was synced, and any of the other sectors.
  std::string imageAfter(std::size_t steps, detail::Random& random) const;

  /// Makes the call, or what its fault leaves of it, if it is on the watched file.
  static std::optional<long> intercept(int descriptor, Step step);

 private:
  std::string start_;
  std::pair<std::uint64_t, std::uint64_t> identity_;
  mutable std::mutex mutex_;
  std::function<Fault(Call)> decide_;
  std::vector<Step> steps_;
};

}  // namespace perdure::test
