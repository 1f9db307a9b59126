// A server on real sockets, threads and LMDB, as other programs see it.
#include <fstream>
#include <future>

#include "core/samples.hpp"
#include "http/bank.hpp"
#include "support/catch.hpp"
#include "support/process.hpp"
#include "support/temp_dir.hpp"

namespace perdure::test {
namespace {

struct Mirror {
  using Reply = Everything;
  Everything all;
  PERDURE_RECORD("a mirror/{of} \"all\"", all);
};

class RealSite {
 public:
  explicit RealSite(http::ServerOptions options) {
    options.listen = "127.0.0.1:0";
    system = must(System::start(
        {.journal = directory / "journal", .threads = 2, .logLevel = LogLevel::Error}));
    http::Routes routes = bankRoutes(*system);
    routes.expose(system->entities<Messages<Mirror>>("glass"));
    routes.post("/hooks/{path...}",
                [](const http::Request& request) { return http::json(request.body().size()); });
    const http::Server server =
        must(system->blockOn(http::Server::listen(*system, options, std::move(routes))));
    port = server.address().substr(server.address().rfind(':'));
    system->launch(server.run(), [this](Result<void> result) { served_.set_value(result); });
  }
  ~RealSite() {
    system->requestStop();
    CHECK(served_.get_future().get());
    system.reset();
  }

  TempDir directory;
  std::unique_ptr<System> system;
  /// With its colon.
  std::string port;

 private:
  std::promise<Result<void>> served_;
};

std::string curl(std::vector<std::string> arguments, std::string_view input = {}) {
  arguments.insert(arguments.begin(), {PERDURE_CURL, "-q", "-sS", "--noproxy", "*", "--ipv4"});
  const auto outcome = runProgram(std::move(arguments), input);
  return outcome.output + outcome.errors;
}

TEST_CASE("curl can call the server, also with a large body in chunks") {
  const RealSite site({});
  const std::string base = "http://localhost" + site.port;
  CHECK(curl({base + "/account/ada/deposit", "--json", R"({"cents": 500})"}) == "500");
  const std::vector<std::string> upload{base + "/hooks/a/b", "-X", "POST", "-T", "-"};
  CHECK(curl(upload, std::string(1 << 20, 'x')) == "1048576");
  const std::string tooLarge = site.directory / "large";
  std::ofstream(tooLarge) << std::string(4 << 20, 'x');
  CHECK(curl({base + "/hooks/a", "-H", "Expect:", "--data-binary", "@" + tooLarge})
            .find("the limit of a body") != std::string::npos);
  CHECK(curl({base + "/healthz", "-H", "Host: intranet"}).find("403") != std::string::npos);
}

TEST_CASE("the metrics of HTTP pass promtool") {
  const RealSite site({.metrics = true});
  const std::string base = "http://127.0.0.1" + site.port;
  curl({base + "/account/ada/balance", base + "/hooks/a", base + "/none", "-X", "POST"});
  const std::string text = curl({base + "/metrics"});
  CHECK(text.find("le=\"+Inf\"} 1") != std::string::npos);
  const auto outcome = runProgram({PERDURE_PROMTOOL, "check", "metrics"}, text);
  CAPTURE(text, outcome.output, outcome.errors);
  CHECK(outcome.status == 0);
}

TEST_CASE("the OpenAPI document describes what is exposed, and a validator accepts it") {
  const RealSite site({.token = "secret"});
  const std::string text =
      curl({"http://127.0.0.1" + site.port + "/openapi.json", "--oauth2-bearer", "secret"});
  CAPTURE(text);
  CHECK(text.find(R"("/account/{id}/deposit":{"post":)") != std::string::npos);
  CHECK(text.find(R"("children":{"type":"array","items":{"$ref":"#/components/schemas/tree"}})") !=
        std::string::npos);
  CHECK(text.find("audit") == std::string::npos);
#ifdef PERDURE_OPENAPI_VALIDATOR
  const auto outcome = runProgram({PERDURE_OPENAPI_VALIDATOR, "--schema", "3.1", "-"}, text);
  CAPTURE(outcome.output, outcome.errors);
  CHECK(outcome.status == 0);
#else
  WARN("openapi-spec-validator is not installed, so the document was not validated");
#endif
}

#if PERDURE_WITH_TLS
TEST_CASE("over TLS, the client accepts only a certificate for its host from its authority") {
  const TempDir files;
  REQUIRE(runProgram({PERDURE_MAKE_CERTIFICATES, files.path(), "localhost", "other"}).status == 0);
  const std::string authority = files / "authority.pem";
  const auto tlsOf = [&](const std::string& name) {
    return TlsOptions{files / (name + ".pem"), files / (name + ".key")};
  };
  const auto health = [](const RealSite& site, const std::string& host, const TlsOptions& tls) {
    const http::Client client({.tls = tls});
    return site.system->blockOn(client.get("https://" + host + site.port + "/healthz"));
  };
  const TlsOptions trusting{.authority = authority};

  const RealSite site({.tls = tlsOf("localhost")});
  CHECK(must(health(site, "localhost", trusting)).body == "ok\n");
  CHECK(failsWith(health(site, "127.0.0.1", trusting), ErrorCode::Unavailable, "mismatch"));
  CHECK(failsWith(health(site, "localhost", {}), ErrorCode::Unavailable, "certificate is refused"));
  const std::string url = "https://localhost" + site.port;
  CHECK(curl({url + "/healthz", url + "/healthz", "--cacert", authority, "--tls-max", "1.2"}) ==
        "ok\nok\n");
  const http::Client client({.tls = trusting});
  const auto large = http::ClientRequest("POST", url + "/hooks/a")
                         .withBody("text/plain", std::string(1 << 20, 'x'));
  for (int round = 0; round < 2; ++round) {
    CHECK(must(site.system->blockOn(client.send(large))).body == "1048576");
  }

  TlsOptions mutual = tlsOf("other");
  CHECK(failsWith(health(RealSite({.tls = mutual}), "localhost", trusting), ErrorCode::Unavailable,
                  "mismatch"));
  mutual = tlsOf("localhost");
  mutual.authority = authority;
  const RealSite choosy({.tls = mutual});
  CHECK(!health(choosy, "localhost", trusting));
  CHECK(must(health(choosy, "localhost", mutual)).status == 200);
}
#endif

}  // namespace
}  // namespace perdure::test
