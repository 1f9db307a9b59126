// `perdure queue receive`.
#pragma once

#include <chrono>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

#include "cli/queue.hpp"

namespace perdure::cli {

/// How long the requests that are under way get to finish after SIGINT or SIGTERM.
inline constexpr Duration finishingTime = std::chrono::seconds(2);

struct ReceiveArguments {
  std::uint64_t count = std::numeric_limits<std::uint64_t>::max();
  std::uint32_t batch = 100;
  Duration wait = Duration::max();
  std::optional<Duration> visibility;
  /// Empty: the messages are printed.
  std::string command;
  Duration retryDelay = std::chrono::seconds(1);
};

/// Prints to standard error.
void warn(std::string_view problem);

/// Deletes each message that has been consumed, and puts back at once those that have not.
Task<Result<void>> receiveMessages(System& system, queue::Receiver receiver,
                                   ReceiveArguments arguments);

}  // namespace perdure::cli
