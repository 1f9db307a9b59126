#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "perdure/core/result.hpp"

namespace perdure::detail {

/// A numeric IP address and a port.
struct Endpoint {
  bool v6 = false;
  std::array<std::uint8_t, 16> ip{};  // IPv4 takes the first four
  std::uint32_t zone = 0;
  std::uint16_t port = 0;

  bool loopback() const;
  /// "0.0.0.0" or "::".
  bool wildcard() const { return ip == decltype(ip){}; }
  auto operator<=>(const Endpoint&) const = default;
};

/// "1.2.3.4:5" or "[::1]:5".
std::string toString(const Endpoint& endpoint);

/// Nothing if `host` is a name.
std::optional<Endpoint> parseNumericHost(const std::string& host);

struct HostAndPort {
  std::string host;
  std::uint16_t port = 0;
};

/// Splits "host:port" or "[IPv6]:port".
Result<HostAndPort> splitAddress(std::string_view address);

}  // namespace perdure::detail
