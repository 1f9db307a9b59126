#pragma once

#include <optional>

#include "perdure/runtime/channel.hpp"
#include "perdure/runtime/timeout.hpp"

namespace perdure::queue::detail {

/// Tells one task to look again. A ring is kept until the task next waits.
class Bell {
 public:
  void ring() {
    if (rung_) return;
    rung_ = channel_.trySend(true).has_value();
  }

  /// Gives true after a ring and false after `limit`. Fails only if it is cancelled.
  Task<Result<bool>> wait(std::optional<Duration> limit = std::nullopt) {
    auto ring = limit && !rung_ ? timeout(*limit, channel_.receive()) : channel_.receive();
    auto heard = co_await std::move(ring);
    if (heard) rung_ = false;
    if (!heard && heard.error().code == ErrorCode::TimedOut) co_return false;
    co_return heard;
  }

 private:
  Channel<bool> channel_{1};
  bool rung_ = false;
};

}  // namespace perdure::queue::detail
