#include "perdure/admin/detail/gate.hpp"

#include <fmt/format.h>

#include "perdure/admin/detail/access_files.hpp"
#include "perdure/http/detail/guards.hpp"

namespace perdure::admin {

Gate::Gate(std::string operatorToken, std::string readerToken, bool overTls)
    : operatorToken_(std::move(operatorToken)),
      readerToken_(std::move(readerToken)),
      overTls_(overTls),
      // Consoles on one host must not replace each other's.
      cookieName_("perdure-" + drawSecret().substr(0, 8)),
      cookieValue_(drawSecret()) {}

std::optional<Role> Gate::roleOf(const http::Request& request) const {
  const std::optional<std::string_view> authorization = request.header("Authorization");
  if (http::detail::bearsToken(authorization, readerToken_)) return Role::Reader;
  if (http::detail::bearsToken(authorization, operatorToken_)) return Role::Operator;
  return std::nullopt;
}

bool Gate::hasSignedIn(const http::Request& request) const {
  return http::detail::equalsSecret(request.cookie(cookieName_).value_or(""), cookieValue_) ||
         roleOf(request);
}

std::string Gate::cookie() const {
  // The page signs in each time that it loads, so the cookie need not last.
  return fmt::format("{}={}; Path=/; Max-Age=300; HttpOnly; SameSite=Strict{}", cookieName_,
                     cookieValue_, overTls_ ? "; Secure" : "");
}

}  // namespace perdure::admin
