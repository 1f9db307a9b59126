// The rig's program with its admin server, and the ways to reach that.
#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "admin/stored_rig.hpp"
#include "perdure/http/client.hpp"
#include "perdure/json/detail/to_json.hpp"
#include "support/process.hpp"

namespace perdure::test::served {

using namespace admin;
using detail::Json;
using store::Texts;

class Served {
 public:
  explicit Served(store::Site::Sort sort = store::Site::Sort::Directory, Options options = {});

  void restart();
  std::string token(Role role = Role::Operator) const;
  std::string url(const std::string& path = {}) const;
  std::string log() const;

  /// With no header but those that it has.
  http::Response send(http::ClientRequest request) const;
  http::Response send(http::ClientRequest request, Role role) const;
  /// These two throw unless it is a 200.
  Json get(const std::string& view) const;
  Outcome act(const Action& action) const;
  http::Response tryAct(const Action& action, Role role = Role::Operator) const;
  /// All the items of a list, in pages of that size.
  Json all(const std::string& view, std::size_t limit) const;
  /// Waits until so many things are stuck.
  void awaitStuck(std::size_t count) const;
  /// Runs `perdure admin` on it.
  Process::Outcome command(Texts arguments) const;

  store::Site site;
  const std::string directory = site.isDirectory() ? site.address : site.scratch / "tokens";

 private:
  Options options_;
  mutable std::mutex mutex_;
  std::string log_;

 public:
  std::unique_ptr<store::Program> program;
};

inline auto has(const std::string& part) {
#ifdef PERDURE_CATCH2_V3
  return Catch::Matchers::ContainsSubstring(part);
#else
  return Catch::Matchers::Contains(part);
#endif
}

/// One member of each of `rows`, which is a string.
Texts column(const Json& rows, const std::string& pointer);

}  // namespace perdure::test::served
