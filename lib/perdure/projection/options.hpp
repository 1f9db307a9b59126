#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

#include "perdure/core/time.hpp"

#pragma GCC visibility push(default)

namespace perdure::projection {

struct Options {
  /// Raise it when the handler's meaning changes, and the projection is rebuilt.
  std::uint32_t version = 0;
  /// The most events that are read, and put into one transaction, at a time: 1 to 65,536.
  std::size_t batch = 256;
  /// The back-off doubles from the first figure to the second.
  Duration retryAfter = std::chrono::milliseconds(100);
  Duration maxRetryAfter = std::chrono::seconds(30);
  /// How often progress is stored. A crash repeats about this much work.
  Duration checkpointEvery = std::chrono::seconds(1);
};

}  // namespace perdure::projection

#pragma GCC visibility pop
