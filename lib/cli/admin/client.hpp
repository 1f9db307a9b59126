#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cli/journal/json_lines.hpp"
#include "perdure/admin/detail/api.hpp"
#include "perdure/http/client.hpp"
#include "perdure/system/system.hpp"

namespace perdure::cli {

/// How to reach a program's admin server. What is empty is found in `directory`.
struct AdminAccess {
  std::string directory, url, tokenFile;
  TlsOptions tls;
};

using Parameters = std::vector<std::pair<std::string, std::string>>;

/// Its calls block.
class AdminClient {
 public:
  /// With the token of that role, unless `access` names a file.
  static Result<AdminClient> open(const AdminAccess& access, admin::Role role);

  std::string link() const;
  Result<Json> get(std::string_view view, const Parameters& parameters = {}) const;
  Result<admin::Outcome> act(const admin::Action& action) const;

 private:
  Result<http::Response> send(const http::ClientRequest& request, Duration limit) const;

  std::string url_, token_;
  TlsOptions tls_;
  std::unique_ptr<System> system_;
};

}  // namespace perdure::cli
