#include "cli/admin/client.hpp"

#include <fmt/format.h>

#include <filesystem>

#include "perdure/admin/detail/access_files.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/journal/detail/connection_string.hpp"

namespace perdure::cli {
namespace {

constexpr Duration longestView = std::chrono::seconds(60);
/// A backup takes as long as the store is large.
constexpr Duration longestAction = std::chrono::hours(24);
constexpr std::size_t largestAnswer = std::size_t{256} << 20;

Error withAdvice(Error error) {
  if (error.code == ErrorCode::NotFound) {
    error.message +=
        "; give --at the journal's directory, or Options::admin.directory, of a program that "
        "serves the console";
  }
  return error;
}

}  // namespace

Result<AdminClient> AdminClient::open(const AdminAccess& access, admin::Role role) {
  if (detail::resemblesConnectionString(access.directory)) {
    return fail(ErrorCode::Invalid,
                fmt::format("--at takes the directory of the tokens, which for PostgreSQL is "
                            "Options::admin.directory, or else {} where the program runs",
                            admin::defaultDirectory));
  }
  AdminClient client;
  client.tls_ = access.tls;
  client.url_ = access.url.substr(0, access.url.find_last_not_of('/') + 1);
  if (client.url_.empty()) {
    PERDURE_GET(client.url_, admin::findUrl(access.directory).map_error(withAdvice));
  }
  PERDURE_GET(client.token_,
              access.tokenFile.empty()
                  ? admin::readToken(admin::tokenFile(access.directory, role)).map_error(withAdvice)
                  : admin::readToken(access.tokenFile));
  PERDURE_GET(client.system_, System::start({.logLevel = LogLevel::Error}));
  return client;
}

std::string AdminClient::link() const { return admin::signInLink(url_, token_); }

Result<http::Response> AdminClient::send(const http::ClientRequest& request, Duration limit) const {
  const http::Client client({.timeout = limit,
                             .maxBody = largestAnswer,
                             .tls = tls_,
                             .headers = {{"Authorization", "Bearer " + token_}}});
  PERDURE_GET(http::Response response, system_->blockOn(client.send(request)));
  if (response.status == 200) return response;
  const Json problem = Json::parse(response.body, nullptr, false);
  if (problem.contains("detail") && problem["detail"].is_string()) {
    return fail(ErrorCode::Invalid, problem["detail"].get<std::string>());
  }
  return fail(ErrorCode::Invalid,
              fmt::format("{} answers with {}, and so is no admin server", url_, response.status));
}

Result<Json> AdminClient::get(std::string_view view, const Parameters& parameters) const {
  std::string url = fmt::format("{}/api/{}?", url_, view);
  for (const auto& [name, value] : parameters) {
    if (!value.empty()) url += fmt::format("{}={}&", name, http::percentEncode(value));
  }
  url.pop_back();
  PERDURE_GET(const http::Response response, send({"GET", url}, longestView));
  Json answer = Json::parse(response.body, nullptr, false);
  if (answer.is_object()) return Result<Json>(tl::in_place, std::move(answer));
  return fail(ErrorCode::Invalid, url_ + " is no admin server");
}

Result<admin::Outcome> AdminClient::act(const admin::Action& action) const {
  const auto request = http::ClientRequest("POST", url_ + "/api/actions").withJson(action);
  Result<http::Response> response = send(request, longestAction);
  if (response) return response->json<admin::Outcome>();
  Error& error = response.error();
  if (!action.dryRun && error.code != ErrorCode::Invalid && error.code != ErrorCode::Unavailable) {
    error.message +=
        "; it may have been done, so look at `perdure admin audit` before you repeat it";
  }
  return fail(error);
}

}  // namespace perdure::cli
