// The client, against simulated servers that answer as a script says.
#include <deque>

#include "http/rig.hpp"

namespace perdure::test {
namespace {

/// At http://peer and http://peer:81. Each read of a request takes the next answer.
class ScriptedServer {
 public:
  struct Answer {
    std::string bytes;
    bool thenCloses = false;
  };

  explicit ScriptedServer(std::deque<Answer> answers) : answers_(std::move(answers)) {
    simulation.addNode("peer", [this](System&) { return acceptOnBoth(); });
    simulation.advance(10ms);
  }
  Result<http::Response> send(const http::Client& client, http::ClientRequest request) {
    return simulation.blockOn(client.send(std::move(request)));
  }

  std::vector<std::string> requests;
  int connections = 0;

 private:
  Task<Result<void>> acceptOnBoth() {
    co_await whenAny(acceptAll("0.0.0.0:80"), acceptAll("0.0.0.0:81"));
    co_return {};
  }
  Task<Result<void>> acceptAll(std::string address) {
    PERDURE_TRY(Listener listener, co_await listen(address));
    TaskGroup group;
    for (;; ++connections) {
      PERDURE_TRY(Socket socket, co_await listener.accept());
      group.spawn(answer(std::move(socket)));
    }
  }
  Task<Result<void>> answer(Socket socket) {
    std::array<char, 4096> buffer{};
    for (std::string request;;) {
      const auto count = co_await socket.read(buffer);
      if (!count || *count == 0) co_return {};
      request.append(buffer.data(), *count);
      if (!request.ends_with("\r\n\r\n") && !request.ends_with('}')) continue;
      if (request.ends_with("\r\n\r\n") && request.find("json") != request.npos) continue;
      requests.push_back(std::exchange(request, {}));
      if (answers_.empty()) continue;
      const Answer next = answers_.front();
      answers_.pop_front();
      const Result<void> written = co_await socket.write(next.bytes);
      if (!written || next.thenCloses) co_return {};
    }
  }

  std::deque<Answer> answers_;

 public:
  Simulation simulation{1};
};

std::string responseWith(int status, std::string_view body = "ok", std::string_view headers = {}) {
  return fmt::format("HTTP/1.1 {} X\r\n{}Content-Length: {}\r\n\r\n{}", status, headers,
                     body.size(), body);
}

TEST_CASE("the client reads every framing of a response, on one connection") {
  ScriptedServer server(
      {{responseWith(200, "one")},
       {"HTTP/1.1 103 Early Hints\r\nLink: a\r\n\r\n" + responseWith(404, "two")},
       {"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nthree\r\n0\r\n\r\n"},
       {"HTTP/1.1 204 No Content\r\n\r\n"},
       {"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n"},
       {"HTTP/1.0 200 OK\r\n\r\nfour", true}});
  const http::Client client;
  for (const char* body : {"one", "two", "three", ""}) {
    CHECK(must(server.send(client, {"GET", "http://peer?a=b#c"})).body == body);
  }
  CHECK(must(server.send(client, {"HEAD", "http://peer"})).header("content-length") == "9");
  CHECK(must(server.send(client, {"GET", "http://peer"})).body == "four");
  CHECK(server.connections == 1);
  CHECK(server.requests[0] == "GET /?a=b HTTP/1.1\r\nHost: peer\r\nUser-Agent: perdure\r\n\r\n");
}

TEST_CASE("the client's errors tell a request that was not sent from one that may be done") {
  const http::Client client({.timeout = 5s, .maxBody = 10});
  const auto [bytes, closes, code] = GENERATE(table<std::string, bool, ErrorCode>({
      {"", true, ErrorCode::OutcomeUnknown},
      {"", false, ErrorCode::TimedOut},
      {"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nab", true, ErrorCode::OutcomeUnknown},
      {"HTTP/1.1 200 OK\r\nContent-Length: 11\r\n\r\n", false, ErrorCode::OutcomeUnknown},
      {"HTTP/1.1 200 OK\r\n\r\n12345678901", false, ErrorCode::OutcomeUnknown},
      {"HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip\r\n\r\n", false, ErrorCode::OutcomeUnknown},
      {"SSH-2.0\r\n\r\n", false, ErrorCode::OutcomeUnknown},
  }));
  ScriptedServer server({{responseWith(200)}, {bytes, closes}, {responseWith(200, "next")}});
  must(server.send(client, {"POST", "http://peer"}));
  const auto failed = server.send(client, {"POST", "http://peer/pay?secret"});
  CHECK(failsWith(failed, code, "a POST to http://peer may have been handled"));
  CHECK(!has(failed.error().message, "secret"));
  CHECK(server.requests.size() == 2);
  CHECK(must(server.send(client, {"POST", "http://peer"})).body == "next");
  CHECK(server.connections == 2);
  CHECK(failsWith(server.send(client, {"POST", "http://peer:82"}), ErrorCode::Unavailable,
                  "was not sent"));
  CHECK(failsWith(server.send(client, {"POST", "http://nobody"}), ErrorCode::Unavailable));
}

TEST_CASE("a server that does not answer the connection was sent nothing") {
  Site site;
  std::optional<Result<http::Response>> outcome;
  const http::Client client({.timeout = 1s});
  auto& caller = site.simulation.addNode("caller", [](System& system) -> Task<Result<void>> {
    co_await system.stopRequested();
    co_return {};
  });
  site.simulation.partition(caller, site.node);
  caller.system().launch(client.send({"POST", "http://shop/"}),
                         [&](Result<http::Response> result) { outcome = std::move(result); });
  must(site.simulation.runUntil([&] { return outcome.has_value(); }));
  CHECK(failsWith(*outcome, ErrorCode::Unavailable, "was not sent"));
}

TEST_CASE("a kept connection that the server has closed is not used, and only a GET is repeated") {
  ScriptedServer server({{responseWith(200), true},
                         {responseWith(200, "fresh")},
                         {"", true},
                         {responseWith(200, "again")}});
  const http::Client client;
  must(server.send(client, {"POST", "http://peer"}));
  server.simulation.advance(1s);
  CHECK(must(server.send(client, {"POST", "http://peer"})).body == "fresh");
  CHECK(must(server.send(client, {"GET", "http://peer"})).body == "again");
  CHECK(server.connections == 3);
}

TEST_CASE("a redirect is followed only if asked, never by a POST, and takes no header elsewhere") {
  const auto to = [](std::string_view place) {
    return ScriptedServer::Answer{responseWith(307, "", fmt::format("Location: {}\r\n", place))};
  };
  ScriptedServer server({to("/a"), to("/a"), to("../c?d"), to("//peer:81/e"), to("/f")});
  CHECK(must(server.send(http::Client(), {"GET", "http://peer"})).status == 307);
  const http::Client follower({.redirects = 2, .headers = {{"X-Api-Key", "secret"}}});
  CHECK(must(server.send(follower, {"POST", "http://peer"})).status == 307);
  CHECK(must(server.send(follower, {"GET", "http://peer/x/a/b"})).header("Location") == "/f");
  REQUIRE(server.requests.size() == 5);
  CHECK(server.requests[3].starts_with("GET /x/c?d "));
  CHECK(has(server.requests[3], "secret"));
  CHECK(server.requests[4] == "GET /e HTTP/1.1\r\nHost: peer:81\r\n\r\n");
}

TEST_CASE("text cannot break out of a URL or a header") {
  ScriptedServer server({});
  const http::Client client;
  for (const char* url :
       {"peer", "ftp://peer", "http://peer/a b", "http://peer/\r\nX: y", "http://",
        "http://ada:hunter2@peer", "http://peer:99999", "http://[peer]"}) {
    const auto refused = server.send(client, {"GET", url});
    CHECK(failsWith(refused, ErrorCode::Invalid, "the URL"));
    CHECK(!has(refused.error().message, "hunter2"));
  }
  const auto get = [] { return http::ClientRequest("GET", "http://peer"); };
  CHECK(failsWith(server.send(client, get().with("X", "a\r\nY: b")), ErrorCode::Invalid));
  CHECK(failsWith(server.send(client, get().withKey("a\nb")), ErrorCode::Invalid));
  CHECK(failsWith(server.send(client, get().withKey("")), ErrorCode::Invalid, "idempotency key"));
  CHECK(failsWith(server.send(client, {"GET /", "http://peer"}), ErrorCode::Invalid));
  CHECK(server.connections == 0);
}

TEST_CASE("call gives the reply, or an error that says whether to try again") {
  const auto [response, code] = GENERATE(table<std::string, std::optional<ErrorCode>>({
      {responseWith(200, "12"), std::nullopt},
      {responseWith(200, "<html>"), ErrorCode::OutcomeUnknown},
      {responseWith(402, R"({"detail": "declined", "more": 1})"), ErrorCode::Rejected},
      {responseWith(401), ErrorCode::Invalid},
      {responseWith(409), ErrorCode::OutcomeUnknown},
      {responseWith(429), ErrorCode::Unavailable},
      {responseWith(503, "", "Retry-After: 1\r\n"), ErrorCode::Unavailable},
      {responseWith(503), ErrorCode::OutcomeUnknown},
      {responseWith(500), ErrorCode::OutcomeUnknown},
  }));
  ScriptedServer server({{response}});
  const Deposit deposit{5, "x"};
  const auto reply = server.simulation.blockOn(http::Client().call("http://peer", deposit, "k\"1"));
  CAPTURE(response, reply);
  CHECK(codeOf(reply) == code);
  if (!code) CHECK(reply == 12);
  if (code == ErrorCode::Rejected) CHECK(reply.error().message.ends_with(": declined"));
  CHECK(has(server.requests.at(0), R"(Idempotency-Key: "k\"1")"));
  CHECK(server.requests.at(0).ends_with(R"({"cents":5,"note":"x"})"));
}

}  // namespace
}  // namespace perdure::test
