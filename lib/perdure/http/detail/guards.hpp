// What keeps web pages and strangers out.
//
// A browser lets any page send requests to this machine's ports. Such a request names the page in
// its Origin, which is then not this server. A page can also point its own host name at this
// machine (DNS rebinding), and so become the same origin; its requests then have that name as
// their Host. So both are checked.
#pragma once

#include <string>
#include <vector>

#include "perdure/http/server_options.hpp"

namespace perdure::http::detail {

/// Its time depends only on the length of `secret`.
bool equalsSecret(std::string_view given, std::string_view secret);
/// Whether the value of an Authorization header is "Bearer TOKEN".
bool bearsToken(std::optional<std::string_view> authorization, std::string_view token);

class Guards {
 public:
  Guards(const ServerOptions& options, bool loopbackOnly);

  /// Invalid if `hosts`, `origins` or `token` could never match.
  static Result<void> checkOptions(const ServerOptions& options);

  Checked<void> checkHost(std::string_view host);
  Checked<void> checkOrigin(std::string_view origin, std::string_view host) const;
  /// Whether it is one of `ServerOptions::origins`.
  bool isListed(std::string_view origin) const;
  Checked<void> checkToken(const Message& request) const;

 private:
  bool isOurs(const std::string& name) const;

  std::vector<std::string> hosts_;
  std::vector<std::string> origins_;
  std::string token_;
  bool anyHost_;
  bool loopbackOnly_;
  /// Nearly every request has the Host of the one before (`http`).
  std::string lastGoodHost_ = "localhost";
};

}  // namespace perdure::http::detail
