#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "perdure/core/result.hpp"

namespace perdure::http::detail {

struct Authority {
  /// In lower case, and without the brackets of an IPv6 address.
  std::string host;
  std::optional<std::uint16_t> port;
};

/// "host", "host:port" or "[IPv6]:port", as in a Host header.
std::optional<Authority> parseAuthority(std::string_view text);

struct Url {
  /// For `connect`.
  std::string address() const;
  /// For a Host header: without the scheme's own port.
  std::string authority() const;
  std::string origin() const { return (tls ? "https://" : "http://") + authority(); }

  bool tls = false;
  std::string host;
  std::uint16_t port = 0;
  /// The path and the query.
  std::string target;
};

/// Of http or https. The error does not repeat the text, which may hold a secret.
Result<Url> parseUrl(std::string_view text);
/// Where a Location header of a response from `base` leads.
Result<Url> resolveUrl(const Url& base, std::string_view reference);

}  // namespace perdure::http::detail
