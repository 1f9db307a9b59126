#include "admin/served.hpp"

#include <fmt/format.h>

#include "perdure/admin/detail/access_files.hpp"

namespace perdure::test::served {

Served::Served(store::Site::Sort sort, Options options) : site(sort), options_(std::move(options)) {
  options_.journal = site.address;
  options_.admin.listen = "127.0.0.1:0";
  if (!site.isDirectory()) options_.admin.directory = directory;
  options_.logLevel = LogLevel::Debug;
  options_.log = [this](LogLevel, std::string_view line) {
    const std::lock_guard lock(mutex_);
    log_.append(line).append("\n");
  };
  restart();
}

void Served::restart() {
  program.reset();
  program = std::make_unique<store::Program>(options_);
}

std::string Served::token(Role role) const { return must(readToken(tokenFile(directory, role))); }

std::string Served::url(const std::string& path) const {
  return "http://" + program->system->adminAddress() + path;
}

std::string Served::log() const {
  const std::lock_guard lock(mutex_);
  return log_;
}

http::Response Served::send(http::ClientRequest request) const {
  return must(program->system->blockOn(http::Client().send(std::move(request))));
}

http::Response Served::send(http::ClientRequest request, Role role) const {
  return send(std::move(request).with("Authorization", "Bearer " + token(role)));
}

Json Served::get(const std::string& view) const {
  const http::Response response = send({"GET", url("/api/" + view)}, Role::Reader);
  if (response.status != 200) throw std::runtime_error(view + ": " + response.body);
  return Json::parse(response.body);
}

http::Response Served::tryAct(const Action& action, Role role) const {
  return send(http::ClientRequest("POST", url("/api/actions")).withJson(action), role);
}

Outcome Served::act(const Action& action) const {
  const http::Response response = tryAct(action);
  if (response.status != 200) throw std::runtime_error(response.body);
  return must(response.json<Outcome>());
}

Json Served::all(const std::string& view, std::size_t limit) const {
  Json items = Json::array();
  std::string after;
  do {
    const Json page = get(fmt::format("{}&limit={}&after={}", view, limit, after));
    REQUIRE(page["items"].size() <= limit);
    items.insert(items.end(), page["items"].begin(), page["items"].end());
    after = page["next"];
  } while (!after.empty());
  return items;
}

void Served::awaitStuck(std::size_t count) const {
  store::awaitThat([&] { return get("stuck?limit=1000")["items"].size() == count; });
}

Process::Outcome Served::command(Texts arguments) const {
  arguments.insert(arguments.begin(), {PERDURE_COMMAND, "admin", "--at", directory});
  return runProgram(std::move(arguments));
}

Texts column(const Json& rows, const std::string& pointer) {
  Texts texts;
  for (const Json& row : rows) texts.push_back(row.at(Json::json_pointer(pointer)));
  return texts;
}

}  // namespace perdure::test::served
