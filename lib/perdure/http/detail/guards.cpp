#include "perdure/http/detail/guards.hpp"

#include <fmt/format.h>

#include "perdure/core/detail/text.hpp"
#include "perdure/http/detail/syntax.hpp"
#include "perdure/http/detail/url.hpp"
#include "perdure/runtime/detail/endpoint.hpp"

namespace perdure::http::detail {

bool equalsSecret(std::string_view given, std::string_view secret) {
  volatile unsigned differences = given.size() != secret.size() ? 1 : 0;
  for (std::size_t index = 0; index < secret.size(); ++index) {
    const char other = index < given.size() ? given[index] : '\0';
    differences = differences | static_cast<unsigned char>(other ^ secret[index]);
  }
  return differences == 0;
}

bool bearsToken(std::optional<std::string_view> authorization, std::string_view token) {
  std::string_view credentials = authorization.value_or("");
  return equalsIgnoringCase(takeUntil(credentials, ' '), "Bearer") &&
         equalsSecret(trimmed(credentials), token);
}

Guards::Guards(const ServerOptions& options, bool loopbackOnly)
    : origins_(options.origins),
      token_(options.token),
      // No browser connects to a unix socket, or takes our certificate for another name.
      anyHost_(std::ranges::count(options.hosts, "*") != 0 ||
               (options.hosts.empty() &&
                (isUnixAddress(options.listen) || !options.tls.certificate.empty()))),
      loopbackOnly_(loopbackOnly) {
  for (const std::string& host : options.hosts) hosts_.push_back(lowerCase(host));
  if (const auto listened = splitAddress(options.listen)) {
    hosts_.push_back(lowerCase(listened->host));
  }
}

Result<void> Guards::checkOptions(const ServerOptions& options) {
  for (const std::string& host : options.hosts) {
    const std::optional<Authority> parsed = parseAuthority(host);
    if (host == "*" || (parsed && !parsed->port)) continue;
    return fail(
        ErrorCode::Invalid,
        fmt::format("ServerOptions::hosts has \"{}\": write a name without a port, or \"*\"",
                    printable(host)));
  }
  for (const std::string& origin : options.origins) {
    const Result<Url> url = parseUrl(origin);
    if (url && equalsIgnoringCase(url->origin(), origin)) continue;
    return fail(
        ErrorCode::Invalid,
        fmt::format("ServerOptions::origins has \"{}\": write it as a browser does, such as "
                    "\"https://shop.example\" or \"http://localhost:3000\"",
                    printable(origin)));
  }
  if (std::ranges::any_of(options.token, [](char c) { return c <= ' ' || c > '~'; })) {
    return fail(ErrorCode::Invalid,
                "ServerOptions::token may only have printable ASCII, with no space or line break");
  }
  return {};
}

Checked<void> Guards::checkHost(std::string_view host) {
  if (anyHost_ || host == lastGoodHost_) return {};
  const std::optional<Authority> parsed = parseAuthority(host);
  if (!parsed) return refuse(400, "the Host header is malformed");
  if (!isOurs(parsed->host)) {
    return refuse(403, "this server does not answer to that Host; see ServerOptions::hosts");
  }
  lastGoodHost_ = host;
  return {};
}

bool Guards::isOurs(const std::string& name) const {
  if (name == "localhost" || name.ends_with(".localhost") || parseNumericHost(name)) return true;
  // Containers know each other by names without a dot, which no site on the internet can have.
  if (!loopbackOnly_ && name.find('.') == std::string::npos) return true;
  return std::ranges::count(hosts_, name) != 0;
}

bool Guards::isListed(std::string_view origin) const {
  return std::ranges::any_of(
      origins_, [&](const std::string& each) { return equalsIgnoringCase(each, origin); });
}

Checked<void> Guards::checkOrigin(std::string_view origin, std::string_view host) const {
  // Either scheme, since a proxy in front may have taken the TLS off.
  const std::size_t scheme = origin.find("://");
  if (scheme != std::string_view::npos && equalsIgnoringCase(origin.substr(scheme + 3), host)) {
    return {};
  }
  if (isListed(origin)) return {};
  return refuse(403, "pages of that Origin may not call this server; see ServerOptions::origins");
}

Checked<void> Guards::checkToken(const Message& request) const {
  if (token_.empty() || bearsToken(request.header("Authorization"), token_)) return {};
  return refuse(401, "send this server's token as Authorization: Bearer TOKEN");
}

}  // namespace perdure::http::detail
