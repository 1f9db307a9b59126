#include "perdure/http/detail/url.hpp"

#include <fmt/format.h>

#include <charconv>

#include "perdure/http/detail/syntax.hpp"
#include "perdure/runtime/detail/endpoint.hpp"

namespace perdure::http::detail {
namespace {

constexpr std::size_t maxHostSize = 253;
constexpr std::size_t maxUrlSize = std::size_t{32} << 10;

std::string bracketed(const std::string& host) {
  return host.find(':') == std::string::npos ? host : "[" + host + "]";
}

tl::unexpected<Error> badUrl(std::string_view why) {
  return fail(ErrorCode::Invalid, fmt::format("the URL {}", why));
}

}  // namespace

std::optional<Authority> parseAuthority(std::string_view text) {
  Authority parsed;
  if (text.starts_with('[')) {
    const std::size_t end = text.find(']');
    if (end == std::string_view::npos) return std::nullopt;
    parsed.host = lowerCase(text.substr(1, end - 1));
    const auto address = perdure::detail::parseNumericHost(parsed.host);
    if (!address || !address->v6 || !isFieldValue(parsed.host)) return std::nullopt;
    text.remove_prefix(end + 1);
  } else {
    parsed.host = lowerCase(text.substr(0, text.find(':')));
    const bool plain = parsed.host.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-._") ==
                       std::string::npos;
    if (!plain || parsed.host.empty() || parsed.host.size() > maxHostSize) return std::nullopt;
    text.remove_prefix(parsed.host.size());
  }
  if (text.empty()) return parsed;
  const char* end = text.data() + text.size();
  const auto [parsedTo, error] = std::from_chars(text.data() + 1, end, parsed.port.emplace());
  if (text[0] != ':' || error != std::errc() || parsedTo != end) return std::nullopt;
  return parsed;
}

std::string Url::address() const {
  // `connect` would take "unix:80" for a file.
  return fmt::format("{}:{}", host == "unix" ? "[unix]" : bracketed(host), port);
}

std::string Url::authority() const {
  return port == (tls ? 443 : 80) ? bracketed(host) : fmt::format("{}:{}", bracketed(host), port);
}

Result<Url> parseUrl(std::string_view text) {
  if (text.size() > maxUrlSize) return badUrl(fmt::format("has over {} bytes", maxUrlSize));
  if (std::ranges::any_of(text, [](char c) { return c <= ' ' || c > '~'; })) {
    return badUrl("has a space, a control character or a byte beyond ASCII: use percentEncode");
  }
  text = text.substr(0, text.find('#'));
  const std::string scheme = lowerCase(takeUntil(text, ':'));
  if ((scheme != "http" && scheme != "https") || !text.starts_with("//")) {
    return badUrl("must begin with http:// or https://");
  }
  text.remove_prefix(2);
  const std::string_view authority = text.substr(0, text.find_first_of("/?"));
  if (authority.find('@') != std::string_view::npos) {
    return badUrl("may not have a user or a password: send an Authorization header");
  }
  std::optional<Authority> parsed = parseAuthority(authority);
  if (!parsed) return badUrl("has a malformed host or port");
  text.remove_prefix(authority.size());
  const bool tls = scheme == "https";
  return Url{tls, std::move(parsed->host), parsed->port.value_or(tls ? 443 : 80),
             (text.starts_with('/') ? "" : "/") + std::string(text)};
}

Result<Url> resolveUrl(const Url& base, std::string_view reference) {
  const std::size_t delimiter = reference.find_first_of(":/?#");
  if (delimiter != std::string_view::npos && reference[delimiter] == ':')
    return parseUrl(reference);
  if (reference.starts_with("//")) {
    return parseUrl((base.tls ? "https:" : "http:") + std::string(reference));
  }
  std::string_view path = std::string_view(base.target).substr(0, base.target.find('?'));
  if (reference.starts_with('/')) {
    path = {};
  } else if (!reference.starts_with('?')) {
    path = path.substr(0, path.rfind('/') + 1);
    while (reference.starts_with("./") || reference.starts_with("../")) {
      if (takeUntil(reference, '/') == ".." && path.size() > 1) {
        path = path.substr(0, path.rfind('/', path.size() - 2) + 1);
      }
    }
  }
  return parseUrl(fmt::format("{}{}{}", base.origin(), path, reference));
}

}  // namespace perdure::http::detail
