#pragma once

#include <utility>

#include "perdure/runtime/channel.hpp"

namespace perdure::projection::detail {

/// Wakes all the tasks of one thread that wait for it.
class Signal {
 public:
  void raise() { std::exchange(channel_, Channel<bool>(1)).close(); }
  /// Until the first `raise` after this call, even if it is awaited later. False if cancelled.
  Task<bool> next() const { return closed(channel_); }

 private:
  static Task<bool> closed(Channel<bool> channel) {
    const Result<bool> nothing = co_await channel.receive();
    co_return nothing.error().code == ErrorCode::Stopped;
  }

  Channel<bool> channel_{1};
};

}  // namespace perdure::projection::detail
