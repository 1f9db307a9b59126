// Whom a node talks to: users of its own machine, and holders of certificates.
#include <sys/stat.h>

#include <filesystem>
#include <fstream>

#include "remote/rig.hpp"
#include "support/other_user.hpp"
#include "support/process.hpp"
#include "support/temp_dir.hpp"

namespace perdure::test {
namespace {

Options callerOf(const Site& server, NetworkOptions network = {}) {
  return {.peers = {{"server", server.system->address()}}, .network = std::move(network)};
}

Result<std::string> greetServer(const Site& caller) {
  return caller(caller.system->remote<Parrot>("server/polly").ask<Say>("hello"));
}

bool hasWarned(const Site& site, std::string_view words) {
  return std::ranges::any_of(site.warnings.lines(), [&](const std::string& line) {
    return line.find(words) != std::string::npos;
  });
}

TEST_CASE("nodes meet over a unix socket, by a name or by an alias") {
  const TempDir directory;
  const std::string address = "unix:" + directory / "socket";
  const Site server({.listen = address, .name = "server"});
  CHECK(server.system->address() == address);
  const Site caller(callerOf(server));
  CHECK(must(greetServer(caller)) == "polly says hello");
  must(caller.system->setPeer("unix:1", address));
  CHECK(caller(caller.system->remote<Parrot>("unix:1/polly").ask<Say>("again")));
  CHECK(failsWith(caller.system->setPeer("other", "unix:"), ErrorCode::Invalid, "path"));
}

TEST_CASE("without TLS, both ends talk only to their own user and those they are told to trust") {
  if (!canBeOtherUser()) return;
  const TempDir directory;
  REQUIRE(chmod(directory.path().c_str(), 0755) == 0);
  const bool overUnix = GENERATE(false, true);
  CAPTURE(overUnix);
  NetworkOptions atServer;
  NetworkOptions atCaller{.trustedUsers = {"root"}};
  std::string refusal;
  std::string serversWarning;

  SECTION("by default") {
    serversWarning = overUnix ? "" : "the caller runs as user 54321, and the listener as user 0";
    refusal = overUnix ? "Permission denied" : serversWarning;
  }
  SECTION("the server trusts a third user") {
    atServer.trustedUsers = {"54320"};
    refusal = serversWarning = "add 54321 to the listener's `network.trustedUsers`";
  }
  SECTION("the caller does not trust the server") {
    atServer.trustedUsers = {"54321"};
    atCaller = {};
    refusal = "add 0 to the caller's `network.trustedUsers`";
  }
  SECTION("each trusts the other") { atServer.trustedUsers = {"54321"}; }
  SECTION("both trust everyone") { atServer = atCaller = {.insecure = true}; }

  const Site server({.listen = overUnix ? "unix:" + directory / "socket" : "127.0.0.1:0",
                     .name = "server",
                     .network = atServer});
  const auto caller =
      asOtherUser([&] { return std::make_unique<Site>(callerOf(server, atCaller)); });
  const auto answer = greetServer(*caller);
  if (refusal.empty()) {
    CHECK(answer);
  } else {
    CHECK(failsWith(answer, ErrorCode::Unavailable, refusal));
    CHECK(server.heard.size() == 0);
    CHECK((serversWarning.empty() || hasWarned(server, serversWarning)));
  }
}

TEST_CASE("a user whom the machine does not know cannot be trusted") {
  for (const char* user : {"no such user", "", "-1", "4294967296"}) {
    CHECK(failsWith(System::start({.network = {.trustedUsers = {user}}}), ErrorCode::Invalid,
                    "no such user"));
  }
}

#ifdef PERDURE_HAS_TLS

/// A directory with an authority, and the files of "server" and "client".
class Issuer {
 public:
  /// An intermediate authority, if it has a parent.
  explicit Issuer(const Issuer* parent = nullptr) {
    if (parent != nullptr) {
      succeed({"/usr/bin/env", "openssl", "req", "-x509", "-newkey", "ed25519", "-noenc", "-subj",
               "/CN=" + std::filesystem::path(directory_.path()).filename().string(), "-CA",
               parent->file("authority.pem"), "-CAkey", parent->file("authority.key"), "-keyout",
               file("authority.key"), "-out", file("authority.pem"), "-addext",
               "basicConstraints=critical,CA:TRUE"});
    }
    succeed({PERDURE_MAKE_CERTIFICATES, directory_.path(), "server", "client"});
  }

  std::string file(const std::string& name) const { return directory_ / name; }
  NetworkOptions of(const std::string& name) const {
    return {.tls = {file(name + ".pem"), file(name + ".key"), file("authority.pem")}};
  }
  void takeFrom(const Issuer& other, const std::string& name) const {
    std::ofstream(file(name)) << std::ifstream(other.file(name)).rdbuf();
  }

 private:
  static void succeed(std::vector<std::string> command) {
    const auto outcome = runProgram(std::move(command));
    if (outcome.status != 0) throw std::runtime_error(outcome.errors);
  }

  TempDir directory_;
};

TEST_CASE("an intermediate authority vouches for its own certificates, and not for its siblings'") {
  const Issuer root;
  const Issuer ours(&root);
  const Issuer sibling(&root);
  const Site server({.listen = "127.0.0.1:0", .name = "server", .network = ours.of("server")});
  CHECK(greetServer(Site(callerOf(server, ours.of("client")))));

  std::ofstream(sibling.file("client.pem"), std::ios::app)
      << std::ifstream(sibling.file("authority.pem")).rdbuf()
      << std::ifstream(root.file("authority.pem")).rdbuf();
  sibling.takeFrom(ours, "authority.pem");
  CHECK_FALSE(greetServer(Site(callerOf(server, sibling.of("client")))));
  eventually([&] { return hasWarned(server, "the peer's certificate is refused"); });
}

TEST_CASE("renewed certificates are used without a restart, once their files fit together") {
  const Issuer installed;
  const Issuer renewed;
  const Site server({.listen = "127.0.0.1:0", .name = "server", .network = installed.of("server")});
  const Site connected(callerOf(server, installed.of("client")));
  CHECK(greetServer(connected));

  installed.takeFrom(renewed, "server.pem");
  for (int caller = 0; caller < 2; ++caller) {
    CHECK(greetServer(Site(callerOf(server, installed.of("client")))));
  }
  CHECK(hasWarned(server, "the earlier ones stay in use"));
  CHECK(std::ranges::count_if(server.warnings.lines(), [](const std::string& line) {
          return line.find("TLS files") != std::string::npos;
        }) == 1);

  installed.takeFrom(renewed, "server.key");
  installed.takeFrom(renewed, "authority.pem");
  CHECK(greetServer(Site(callerOf(server, renewed.of("client")))));
  CHECK(greetServer(connected));

  const Site outdated(callerOf(server, installed.of("client")));
  CHECK_FALSE(greetServer(outdated));
  installed.takeFrom(renewed, "client.pem");
  installed.takeFrom(renewed, "client.key");
  eventually([&] { return greetServer(outdated).has_value(); });
}

#endif

}  // namespace
}  // namespace perdure::test
