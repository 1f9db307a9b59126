// What a broker refuses however empty it is: Invalid or TooLarge.
#pragma once

#include <string_view>

#include "perdure/queue/messages.hpp"
#include "perdure/queue/options.hpp"

namespace perdure::queue::detail {

/// The most bytes of bodies and keys in one Send.
inline constexpr std::size_t maxSendBytes = 2 * maxBodySize;

Result<void> checkName(std::string_view queue);
Result<void> checkDuration(Duration duration, std::string_view what);
Result<void> checkCount(std::size_t count);

Result<void> check(const Message& message);
Result<void> check(const Send& request);
Result<void> check(const Receive& request);
Result<void> check(const BrokerOptions& options);

}  // namespace perdure::queue::detail
