// Who may use the admin server.
//
// A browser sends a cookie to every port of a host, so one that allowed anything would reach any
// other server on this machine. The console therefore sends its token in a header. A script tag
// cannot do that, so there is a cookie too, which opens the console's own files and nothing else.
#pragma once

#include <optional>
#include <string>

#include "perdure/admin/detail/role.hpp"
#include "perdure/http/request.hpp"

namespace perdure::admin {

class Gate {
 public:
  Gate(std::string operatorToken, std::string readerToken, bool overTls);

  std::optional<Role> roleOf(const http::Request& request) const;
  /// Whether it may have the console's files.
  bool hasSignedIn(const http::Request& request) const;
  /// The value of a Set-Cookie header.
  std::string cookie() const;

 private:
  std::string operatorToken_, readerToken_;
  bool overTls_;
  std::string cookieName_, cookieValue_;
};

}  // namespace perdure::admin
