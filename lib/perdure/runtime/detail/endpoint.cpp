#include "perdure/runtime/detail/endpoint.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "perdure/core/detail/propagate.hpp"

namespace perdure::detail {

bool Endpoint::loopback() const {
  constexpr std::array<std::uint8_t, 16> v6Loopback{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};
  constexpr std::array<std::uint8_t, 13> mappedV4{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 127};
  if (isUnix()) return true;
  if (!v6) return ip[0] == 127;
  return ip == v6Loopback || std::equal(mappedV4.begin(), mappedV4.end(), ip.begin());
}

std::string toString(const Endpoint& endpoint) {
  if (endpoint.isUnix()) return "unix:" + endpoint.path;
  std::array<char, INET6_ADDRSTRLEN> host{};
  inet_ntop(endpoint.v6 ? AF_INET6 : AF_INET, endpoint.ip.data(), host.data(), host.size());
  if (!endpoint.v6) return fmt::format("{}:{}", host.data(), endpoint.port);
  if (endpoint.zone == 0) return fmt::format("[{}]:{}", host.data(), endpoint.port);
  return fmt::format("[{}%{}]:{}", host.data(), endpoint.zone, endpoint.port);
}

std::optional<Endpoint> parseNumericHost(const std::string& host) {
  Endpoint endpoint;
  endpoint.v6 = host.find(':') != std::string::npos;
  if (inet_pton(endpoint.v6 ? AF_INET6 : AF_INET, host.c_str(), endpoint.ip.data()) != 1) return {};
  return endpoint;
}

Result<HostAndPort> splitAddress(std::string_view address) {
  const auto invalid = [&](std::string_view why) {
    // A database's connection string in the wrong place may hold a password.
    const bool quotable = address.find_first_of("@=") == std::string_view::npos;
    return fail(ErrorCode::Invalid,
                fmt::format("the address {}{}: write host:port, [IPv6]:port or unix:PATH",
                            quotable ? fmt::format("{:?} ", address) : "", why));
  };
  const std::size_t colon = address.rfind(':');
  if (colon == std::string_view::npos || address.ends_with(']')) return invalid("has no port");

  std::string_view host = address.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
  } else if (host.find_first_of(":[]") != std::string_view::npos) {
    return invalid("has a malformed host");
  }
  if (host.empty()) return invalid("has no host");
  if (host.find('\0') != std::string_view::npos) return invalid("has a malformed host");

  std::uint16_t port = 0;
  const char* end = address.data() + address.size();
  const auto [parsedTo, error] = std::from_chars(address.data() + colon + 1, end, port);
  if (error != std::errc() || parsedTo != end) return invalid("needs a port from 0 to 65535");
  return HostAndPort{std::string(host), port};
}

Result<std::optional<Endpoint>> parseAddress(std::string_view address) {
  if (!isUnixAddress(address)) {
    PERDURE_GET(const HostAndPort parts, splitAddress(address));
    auto endpoint = parseNumericHost(parts.host);
    if (endpoint) endpoint->port = parts.port;
    return endpoint;
  }
  const std::string_view path = address.substr(address.find(':') + 1);
  if (path.empty() || path.size() > maxSocketPathSize || path.ends_with('/') ||
      path.find('\0') != std::string_view::npos) {
    return fail(ErrorCode::Invalid,
                fmt::format("the address {:?} needs the path of a file, of 1 to {} bytes", address,
                            maxSocketPathSize));
  }
  return Endpoint{.path = std::string(path)};
}

}  // namespace perdure::detail
