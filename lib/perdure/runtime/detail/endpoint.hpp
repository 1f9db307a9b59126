#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "perdure/core/result.hpp"

namespace perdure::detail {

inline constexpr std::size_t maxSocketPathSize = 107;

/// A numeric IP address and a port, or the path of a unix socket.
struct Endpoint {
  bool v6 = false;
  std::array<std::uint8_t, 16> ip{};  // IPv4 takes the first four
  std::uint32_t zone = 0;
  std::uint16_t port = 0;
  std::string path{};

  bool isUnix() const { return !path.empty(); }
  /// Whether only this machine can reach it, which holds for every unix socket.
  bool loopback() const;
  /// "0.0.0.0" or "::".
  bool wildcard() const { return !isUnix() && ip == decltype(ip){}; }
  auto operator<=>(const Endpoint&) const = default;
};

/// "1.2.3.4:5", "[::1]:5" or "unix:PATH".
std::string toString(const Endpoint& endpoint);

/// Nothing if `host` is a name.
std::optional<Endpoint> parseNumericHost(const std::string& host);

struct HostAndPort {
  std::string host;
  std::uint16_t port = 0;
};

/// Splits "host:port" or "[IPv6]:port".
Result<HostAndPort> splitAddress(std::string_view address);

inline bool isUnixAddress(std::string_view address) { return address.starts_with("unix:"); }

/// Checks an address of any form. Nothing if its host is a name, which needs a look-up.
Result<std::optional<Endpoint>> parseAddress(std::string_view address);

}  // namespace perdure::detail
