// Tells a bulk load, which is better written once, to the store, than twice.
//
// It goes by the rate and not by the size of a batch. The log answers so soon that batches stay
// small however heavy the load, and each change of path costs a wait for the other one.
#pragma once

#include <chrono>
#include <cstdint>

#include "perdure/core/time.hpp"

namespace perdure::detail::wal {

class BulkDetector {
 public:
  void add(Duration now, std::uint64_t bytes, std::uint64_t writes) {
    if (now - start_ >= period) {
      last_ = now - start_ < 2 * period ? current_ : Load();
      current_ = {};
      start_ = now;
    }
    current_.bytes += bytes;
    current_.writes += writes;
  }

  /// As of the last `add`.
  bool isBulk() const { return last_.isBulk() || current_.isBulk(); }

 private:
  static constexpr Duration period = std::chrono::milliseconds(20);
  /// Less spares the disk sooner, and gives more writes the latency of two flushes (`deliver`,
  /// `persist-async`, `queue`).
  static constexpr std::uint64_t bytesPerPeriod = std::uint64_t{1} << 20;
  /// Shorter writes need the log, to be put side by side (`replay/interleaved`).
  static constexpr std::uint64_t bytesPerWrite = std::uint64_t{2} << 10;

  struct Load {
    bool isBulk() const { return bytes >= bytesPerPeriod && bytes >= bytesPerWrite * writes; }
    std::uint64_t bytes = 0;
    std::uint64_t writes = 0;
  };

  Duration start_{};
  Load current_;
  Load last_;
};

}  // namespace perdure::detail::wal
