#pragma once

#include <optional>

#include "perdure/runtime/channel.hpp"
#include "perdure/runtime/timeout.hpp"

namespace perdure::queue::detail {

/// Wakes one task, so that it looks again at what it waits for. A notification that comes while the
/// task is not waiting is kept for its next wait, and several count as one.
class Notifier {
 public:
  void notify() {
    if (notified_) return;
    notified_ = channel_.trySend(true).has_value();
  }

  /// Gives true after a notification and false after `limit`. Fails only if it is cancelled.
  Task<Result<bool>> wait(std::optional<Duration> limit = std::nullopt) {
    auto receiving = limit && !notified_ ? timeout(*limit, channel_.receive()) : channel_.receive();
    auto received = co_await std::move(receiving);
    if (received) notified_ = false;
    if (!received && received.error().code == ErrorCode::TimedOut) co_return false;
    co_return received;
  }

 private:
  Channel<bool> channel_{1};
  bool notified_ = false;
};

}  // namespace perdure::queue::detail
