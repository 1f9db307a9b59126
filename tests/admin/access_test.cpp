#include <sys/stat.h>

#include <filesystem>
#include <fstream>

#include "admin/served.hpp"
#include "perdure/admin/detail/access_files.hpp"
#include "perdure/admin/detail/console_files.hpp"

namespace perdure::test::served {
namespace {

const Action backup{.verb = Verb::Backup};

mode_t modeOf(const std::filesystem::path& file) {
  return static_cast<mode_t>(std::filesystem::status(file).permissions());
}

TEST_CASE("the console is off by default, and leaves no token") {
  const store::Site site;
  const store::Program program(site.address);
  CHECK(program.system->adminAddress().empty());
  CHECK(!std::filesystem::exists(tokenFile(site.address, Role::Operator)));
}

TEST_CASE("nothing but the sign-in page is served without a token") {
  const Served served;
  Texts closed{"/metrics",   "/api/session", "/api/overview", "/api/stuck",
               "/api/audit", "/healthz",     "/openapi.json", "/no/such/path"};
  for (const ConsoleFile& file : consoleFiles()) {
    if (file.name.starts_with("console")) closed.push_back("/" + std::string(file.name));
  }
  REQUIRE(closed.back().starts_with("/console"));
  for (const std::string& path : closed) {
    CAPTURE(path);
    const http::ClientRequest request("GET", served.url(path));
    CHECK(served.send(request).status == 401);
    for (const std::string& wrong : {std::string("Bearer"), "Bearer " + served.token().substr(1),
                                     "Bearer " + served.token() + "0", "Basic " + served.token()}) {
      CHECK(served.send(http::ClientRequest(request).with("Authorization", wrong)).status == 403);
    }
  }
  CHECK(served.send({"POST", served.url("/api/sign-in")}).status == 401);
  CHECK(served.send(http::ClientRequest("POST", served.url("/api/actions")).withJson(backup))
            .status == 401);

  for (const char* path : {"/", "/metrics"}) {
    const std::string policy(
        served.send({"GET", served.url(path)}).header("Content-Security-Policy").value_or(""));
    CHECK_THAT(policy, has("default-src 'none'") && has("frame-ancestors 'none'"));
    CHECK_THAT(policy, !has("unsafe"));
  }
  CHECK(served.send({"GET", served.url("/")}).status == 200);
}

TEST_CASE("the cookie, which other ports of the host get too, opens only the console's files") {
  const Served served;
  const http::Response signedIn = served.send({"POST", served.url("/api/sign-in")}, Role::Operator);
  const std::string header(signedIn.header("Set-Cookie").value_or(""));
  CHECK_THAT(header, has("HttpOnly") && !has(served.token()));
  const auto statusOf = [&](const std::string& method, const std::string& path) {
    const std::string cookie = header.substr(0, header.find(';'));
    return served.send(http::ClientRequest(method, served.url(path)).with("Cookie", cookie)).status;
  };
  CHECK(statusOf("GET", "/console.js") == 200);
  CHECK(statusOf("GET", "/api/stuck") == 401);
  CHECK(statusOf("GET", "/metrics") == 401);
  CHECK(statusOf("POST", "/api/actions") == 401);
}

TEST_CASE("the second token can only read") {
  const Served served;
  CHECK(served.get("session")["role"] == "Reader");
  CHECK(served.send({"GET", served.url("/metrics")}, Role::Reader).status == 200);
  CHECK(served.tryAct(backup, Role::Reader).status == 403);
  CHECK(served.get("audit")["items"].empty());
  CHECK(!std::filesystem::exists(served.directory + ".backups"));
}

TEST_CASE("another origin and a rebound name are refused, even with the token") {
  const Served served;
  const http::ClientRequest request("GET", served.url("/api/session"));
  const auto from = [&](const std::string& origin) {
    return served.send(http::ClientRequest(request).with("Origin", origin), Role::Operator).status;
  };
  CHECK(from(served.url()) == 200);
  CHECK(from("http://127.0.0.1:1") == 403);
  CHECK(from("null") == 403);
  const Process::Outcome rebound =
      runProgram({PERDURE_CURL, "-s", "-H", "Host: rebound.example", "-H",
                  "Authorization: Bearer " + served.token(), request.url});
  CHECK(Json::parse(rebound.output)["status"] == 403);
}

TEST_CASE("the tokens last, are for their owner alone, and are in no log") {
  const mode_t mask = ::umask(0);
  Served served(store::Site::Sort::Directory, {.journalAccess = JournalAccess::Shared});
  ::umask(mask);
  const std::filesystem::path file = tokenFile(served.directory, Role::Operator);
  const Texts tokens{served.token(Role::Operator), served.token(Role::Reader)};
  CHECK(tokens[0] != tokens[1]);
  CHECK(modeOf(file) == 0600);
  CHECK(modeOf(tokenFile(served.directory, Role::Reader)) == 0600);

  ::chmod(file.c_str(), 0644);
  served.restart();
  CHECK(served.token() == tokens[0]);
  CHECK(modeOf(file) == 0600);
  CHECK_THAT(served.log(), has("others could read"));

  CHECK(served.act(backup).done == 1);
  served.send({"GET", served.url("/api/stuck?limit=" + tokens[0])}, Role::Operator);
  for (const std::string& token : tokens) CHECK_THAT(served.log(), !has(token));
}

TEST_CASE("a token of one's own may be saved by any editor, but must be a token") {
  Served served;
  const std::filesystem::path file = tokenFile(served.directory, Role::Operator);
  std::ofstream(file) << "\xEF\xBB\xBF my-own-token-0123456789 \r\n";
  served.restart();
  const auto request = http::ClientRequest("GET", served.url("/api/session"))
                           .with("Authorization", "Bearer my-own-token-0123456789");
  CHECK(Json::parse(served.send(request).body)["role"] == "Operator");

  std::ofstream(file) << GENERATE("", "short\n", "two-tokens-0123456789\nsecond-0123456789\n");
  CHECK_THROWS_WITH(served.restart(), has("admin.token holds no token"));
}

TEST_CASE("beyond loopback the console needs TLS or insecure") {
  const TempDir scratch;
  Options options = store::quietOptions({});
  options.admin = {.listen = "0.0.0.0:0", .directory = scratch / "tokens"};
  const auto refused = System::start(options);
  REQUIRE(!refused);
  CHECK_THAT(refused.error().message, has("`tls` or `insecure`"));
  options.admin.listen = "unix:" + (scratch / "socket");
  CHECK(!System::start(options));
}

#if PERDURE_WITH_TLS
TEST_CASE("over TLS the command reaches the console only if it trusts its certificate") {
  const TempDir files;
  REQUIRE(runProgram({PERDURE_MAKE_CERTIFICATES, files.path(), "localhost"}).status == 0);
  Options options = store::quietOptions({});
  options.admin = {.listen = "localhost:0",
                   .directory = files / "tokens",
                   .tls = {files / "localhost.pem", files / "localhost.key"}};
  const auto system = must(System::start(options));
  Texts link{PERDURE_COMMAND, "admin", "--at", options.admin.directory, "link"};
  CHECK_THAT(runProgram(link).errors, has("certificate is refused"));
  link.insert(link.end(), {"--tls-authority", files / "authority.pem"});
  CHECK(runProgram(link).output.starts_with("https://localhost:"));
}
#endif

TEST_CASE("the command sends no token to a port that its program has left") {
  Served served;
  REQUIRE(findUrl(served.directory) == served.url());
  served.program.reset();
  const Process::Outcome outcome = served.command({"status"});
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.errors, has("is not running"));
}

}  // namespace
}  // namespace perdure::test::served
