// The protocol, the guards and the limits, on the simulated network.
#include "http/rig.hpp"

namespace perdure::test {
namespace {

using Statuses = std::vector<int>;

Task<http::Response> answerSlowly(const http::Request& request) {
  co_await sleep(std::chrono::seconds(std::stoi(request.parameter("seconds"))));
  co_return http::text("late");
}

Task<Result<void>> countTo(int last, bool fails, http::BodyWriter& out) {
  for (int number = 1; number <= last; ++number) {
    PERDURE_CHECK(co_await out.write(std::to_string(number)));
  }
  if (fails) co_return fail("it broke");
  co_return {};
}

Task<Result<void>> flood(std::size_t* written, bool* ended, http::BodyWriter& out) {
  while (true) {
    const Result<void> sent = co_await out.write(std::string(10'000, 'x'));
    *ended = !sent;
    PERDURE_CHECK(sent);
    *written += 10'000;
  }
}

void addOwnRoutes(System&, http::Routes& routes) {
  routes.post("/echo", [](const http::Request& request) { return http::text(request.body()); });
  routes.get("/slow/{seconds}", answerSlowly);
  routes.get("/count", [](const http::Request& request) {
    return http::stream("text/plain",
                        std::bind_front(countTo, 3, request.query("fail").has_value()));
  });
  routes.constant("/page", http::Response(200, "text/html", "<p>hello"), http::Access::Open);
}

TEST_CASE("a route of one's own gets parameters, queries, headers and cookies") {
  Site site([](System&, http::Routes& routes) {
    routes.get("/files/{owner}/{path...}", [](const http::Request& request) {
      return http::text(fmt::format("{}|{}|{}|{}|{}|{}", request.parameter("owner"),
                                    request.parameter("path"), request.query("q r").value_or("-"),
                                    request.query("none").value_or("-"), *request.header("x-a"),
                                    *request.cookie("session")));
    });
    routes.get("/files/all/count", [](const http::Request&) { return http::json(3, 201); });
  });
  const std::string_view headers = "X-A: b\r\nCookie: mysession=1; session=\"s=2\"\r\n";
  CHECK(answerTo(site, rawRequest("GET", "/files/all/a%20b/c?q=1&q+r=x%26y+z", headers))
            .ends_with("all|a b/c|x&y z|-|b|s=2"));
  CHECK(site.get("/files/all/count").status == 201);
  CHECK(statusOf(site, rawRequest("GET", "http://shop/files/all/count")) == 201);
  CHECK(statusOf(site, rawRequest("GET", "http://other/files/all/count")) == 400);
}

TEST_CASE("a handler's faults become a 500 that shows nothing, and the connection goes on") {
  Site site([](System&, http::Routes& routes) {
    routes.get("/throw", [](const http::Request&) -> http::Response {
      throw std::runtime_error("password=hunter2");
    });
    routes.get("/go", [](const http::Request& request) {
      return http::Response(302).with("Location", *request.query("to"));
    });
  });
  const std::string text = answerTo(
      site, rawRequest("GET", "/throw") + rawRequest("GET", "/go?to=a%0D%0ASet-Cookie:+hunter2") +
                rawRequest("GET", "/go?to=a"));
  CHECK(statusesIn(text) == Statuses{500, 500, 302});
  CHECK(!has(text, "hunter2"));
}

TEST_CASE("mistakes in routes and options stop the server from starting") {
  const auto start = [](const std::string& pattern, const http::ServerOptions& options = {}) {
    const Site site(
        [&](System&, http::Routes& routes) {
          routes.post(pattern, [](const http::Request&) { return http::Response(); });
        },
        options);
    return site.node.appResult().value_or(Result<void>());
  };
  CHECK(start("/fine"));
  CHECK(failsWith(start("/account/{id}/deposit"), ErrorCode::Invalid, "is there twice"));
  for (const char* pattern : {"a", "/a{b}", "/{", "/{}", "/{a...}/b", "/{a}/{a}", "/a?b"}) {
    CHECK(failsWith(start(pattern), ErrorCode::Invalid, "the route"));
  }
  CHECK(failsWith(start("/a", {.token = "secret\n"}), ErrorCode::Invalid, "line break"));
  CHECK(failsWith(start("/a", {.hosts = {"shop:80"}}), ErrorCode::Invalid, "without a port"));
  CHECK(failsWith(start("/a", {.origins = {"https://a/"}}), ErrorCode::Invalid, "origins"));
}

TEST_CASE("beyond loopback a server does not start unguarded") {
  Simulation simulation(1);
  const http::ServerOptions options{.listen = "0.0.0.0:80", .token = GENERATE("", "secret")};
  auto& node = simulation.addNode(
      "shop", [&](System& system) { return http::serve(system, options, http::Routes()); });
  simulation.advance(1s);
  CHECK(failsWith(node.appResult().value(), ErrorCode::Invalid, "insecure"));
}

TEST_CASE("pipelined requests are answered in order, however their bytes are split") {
  const std::string requests =
      rawRequest("POST", "/echo", {}, "one") + "\r\n" +
      "POST /echo HTTP/1.1\r\nHost: shop\r\nTransfer-Encoding: Chunked\r\n\r\n"
      "1;a=b\r\nt\r\n2\r\nwo\r\n0\r\nHost: ignored\r\n\r\n"
      "POST /echo HTTP/1.1\r\nHost: shop\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n" +
      rawRequest("HEAD", "/page") + rawRequest("POST", "/echo", "Connection: close\r\n", "three");
  Site site(addOwnRoutes);
  const std::size_t piece = GENERATE(1U, 7U, 1000U);
  RawClient client(site);
  for (std::size_t at = 0; at < requests.size(); at += piece) {
    client.write(requests.substr(at, piece));
    site.simulation.advance(5ms);
  }
  const std::string text = client.read();
  CHECK(statusesIn(text) == Statuses(5, 200));
  CHECK(text.find("\r\n\r\none") < text.find("\r\n\r\ntwo"));
  CHECK(has(text, "\r\n\r\ntwo"));
  CHECK(has(text, "Content-Length: 8\r\n"));
  CHECK(!has(text, "<p>"));
  CHECK(text.ends_with("three"));
  CHECK(client.closed);
}

TEST_CASE("a reply does not wait for a slow request behind it") {
  Site site(addOwnRoutes);
  CHECK(statusOf(site, rawRequest("GET", "/page") + rawRequest("GET", "/slow/60")) == 200);
}

TEST_CASE("HTTP/1.0 is kept alive only if it asks, and is never sent chunks") {
  Site site(addOwnRoutes);
  RawClient client(site);
  CHECK(has(client.write("GET /page HTTP/1.0\r\nConnection: keep-alive\r\n\r\n").read(),
            "Connection: keep-alive"));
  CHECK(client.write("GET /count HTTP/1.0\r\n\r\n").read().ends_with("\r\n\r\n123"));
  CHECK(client.closed);
}

TEST_CASE("100 Continue is sent only for a body that is wanted") {
  Site site(addOwnRoutes, {.limits = {.body = 10}});
  const auto head = [](std::string_view path, int size) {
    return fmt::format(
        "POST {} HTTP/1.1\r\nHost: shop\r\nExpect: 100-continue\r\nContent-Length: {}\r\n\r\n",
        path, size);
  };
  RawClient client(site);
  CHECK(client.write(head("/echo", 2)).read() == "HTTP/1.1 100 Continue\r\n\r\n");
  CHECK(client.write("hi").read().ends_with("hi"));
  CHECK(statusOf(site, head("/echo", 11)) == 413);
  CHECK(statusOf(site, head("/none", 2)) == 404);
}

TEST_CASE("a message that could be read in two ways is refused, and ends its connection") {
  Site site(addOwnRoutes);
  const std::string start = "POST /echo HTTP/1.1\r\nHost: shop\r\n";
  const std::string chunked = start + "Transfer-Encoding: chunked\r\n";
  for (const std::string& bad : std::vector<std::string>{
           start + "Transfer-Encoding: gzip\r\n\r\n",
           start + "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
           chunked + "Content-Length: 5\r\n\r\n0\r\n\r\n",
           start + "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
           start + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
           start + "Content-Length: +1\r\n\r\na", start + "Content-Length : 1\r\n\r\na",
           start + "X-A: b\r\n c\r\n\r\n", start + "X-A: b\n\r\n", start + "Host: shop\r\n\r\n",
           start + "Idempotency-Key: a\r\nidempotency-key: b\r\n\r\n",
           chunked + "\r\nx\r\na\r\n0\r\n\r\n", chunked + "\r\n1\r\nabc\r\n0\r\n\r\n",
           "POST /echo HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
           "GET /page HTTP/2.0\r\n\r\n", "\x16\x03\x01"}) {
    CAPTURE(bad);
    RawClient client(site);
    CHECK(statusesIn(client.write(bad + rawRequest("GET", "/page")).read()) == Statuses{400});
    CHECK(client.closed);
  }
  CHECK(statusOf(site, "GET /page HTTP/1.1\r\n\r\n") == 400);
}

TEST_CASE("the body of a refused request is never taken for a request") {
  Site site(addOwnRoutes);
  const std::string inner = rawRequest("GET", "/page");
  CHECK(statusOf(site, rawRequest("POST", "/none", {}, inner)) == 404);
}

TEST_CASE("past a limit of size a request is refused before its end") {
  Site site(addOwnRoutes, {.limits = {.head = 2000, .body = 100, .allBodies = 150}});
  const std::string start = "POST /echo HTTP/1.1\r\nHost: shop\r\n";
  const std::string chunked = start + "Transfer-Encoding: chunked\r\n\r\n";
  std::string manyHeaders = start;
  for (int count = 0; count < 100; ++count) manyHeaders += "a: b\r\n";
  CHECK(statusOf(site, "GET /" + std::string(2000, 'a')) == 414);
  CHECK(statusOf(site, start + "X: " + std::string(2000, 'a')) == 431);
  CHECK(statusOf(site, manyHeaders + "\r\n") == 431);
  CHECK(statusOf(site, start + "Content-Length: 101\r\n\r\n") == 413);
  CHECK(statusOf(site, chunked + "64\r\n" + std::string(100, 'a') + "\r\n1\r\n") == 413);
  CHECK(statusOf(site, chunked + "1;" + std::string(2000, 'a')) == 431);
  CHECK(statusOf(site, chunked + "0\r\nX: " + std::string(2000, 'a')) == 431);

  const std::string full = rawRequest("POST", "/echo", {}, std::string(100, 'a'));
  RawClient holder(site);
  holder.write(full.substr(0, full.size() - 1)).read();
  CHECK(statusOf(site, full) == 503);
  CHECK(statusesIn(holder.write("a").read()) == Statuses{200});
  CHECK(statusOf(site, full) == 200);
}

TEST_CASE("a client cannot hold a connection by being slow") {
  Site site(addOwnRoutes);
  const auto [start, limit, statuses] = GENERATE(table<std::string, int, Statuses>({
      {"GET /page HTTP/1.1\r\nX: ", 10, {408}},
      {"POST /echo HTTP/1.1\r\nHost: shop\r\nContent-Length: 999\r\n\r\n", 30, {408}},
      {"", 10, {}},
      {rawRequest("GET", "/page"), 75, {200}},
  }));
  RawClient client(site);
  const Duration began = site.simulation.elapsed();
  std::string text = client.write(start).read(700ms);
  while (!client.closed) {
    if (statuses == Statuses{408}) client.write("a");
    text += client.read(700ms);
  }
  CHECK(statusesIn(text) == statuses);
  CHECK(std::chrono::floor<std::chrono::seconds>(site.simulation.elapsed() - began).count() ==
        limit);
}

TEST_CASE("a client that does not read holds a bounded stream, and is dropped") {
  std::size_t written = 0;
  bool ended = false;
  Site site([&](System&, http::Routes& routes) {
    routes.get("/flood", [&](const http::Request&) {
      return http::stream("text/plain", std::bind_front(flood, &written, &ended));
    });
  });
  RawClient client(site);
  client.write(rawRequest("GET", "/flood"));
  site.simulation.advance(20s);
  CHECK(!ended);
  CHECK(written < (std::size_t{8} << 20));
  site.simulation.advance(20s);
  CHECK(ended);
}

TEST_CASE("at the limit of connections an idle one makes room, and busy ones do not") {
  Site site(addOwnRoutes, {.limits = {.connections = 2}});
  RawClient busy(site);
  busy.write(rawRequest("GET", "/slow/100"));
  RawClient idle(site);
  idle.read();
  RawClient second(site);
  second.write(rawRequest("GET", "/slow/100"));
  idle.read();
  CHECK(idle.closed);
  const std::string refusal = answerTo(site, rawRequest("GET", "/page"));
  CHECK(statusesIn(refusal) == Statuses{503});
  CHECK(has(refusal, "Retry-After: 1"));
  CHECK(statusesIn(busy.read(101s)) == Statuses{200});
}

TEST_CASE("a streamed body that fails does not look complete") {
  Site site(addOwnRoutes);
  CHECK(site.get("/count").body == "123");
  CHECK(failsWith(site.send({"GET", "http://shop/count?fail"}), ErrorCode::OutcomeUnknown));
}

TEST_CASE("a constant body is sent again only if it has changed") {
  Site site(addOwnRoutes);
  const std::string tag(site.get("/page").header("ETag").value());
  CHECK(statusOf(site, rawRequest("GET", "/page", "If-None-Match: " + tag + "\r\n")) == 304);
  CHECK(statusOf(site, rawRequest("GET", "/page", "If-None-Match: \"other\"\r\n")) == 200);
}

TEST_CASE("a page of another origin cannot call the server, unless it is listed") {
  Site site(addOwnRoutes, {.hosts = {"Shop.Example"}, .origins = {"https://front.example"}});
  const auto post = [&](std::string_view host, std::string_view origin) {
    return answerTo(
        site, fmt::format("POST /echo HTTP/1.1\r\nHost: {}\r\nOrigin: {}\r\n\r\n", host, origin));
  };
  for (const char* origin : {"https://evil.example", "null", "http://localhost:81", ""}) {
    CHECK(statusesIn(post("localhost", origin)) == Statuses{403});
  }
  for (const std::string host :
       {"evil.example", "localhost.evil.example", "127.0.0.1.evil.example"}) {
    CHECK(statusesIn(post(host, "http://" + host)) == Statuses{403});
  }
  for (const std::string host : {"localhost:8080", "[::1]:80", "10.0.0.1", "shop.example"}) {
    CHECK(statusesIn(post(host, "http://" + host)) == Statuses{200});
  }
  CHECK(has(post("shop", "https://front.example"),
            "Access-Control-Allow-Origin: https://front.example"));
  const auto preflight = [&](const std::string& origin) {
    return statusOf(
        site, rawRequest("OPTIONS", "/echo",
                         "Access-Control-Request-Method: POST\r\nOrigin: " + origin + "\r\n"));
  };
  CHECK(preflight("https://front.example") == 204);
  CHECK(preflight("https://evil.example") == 403);
}

TEST_CASE("a response that cannot be written ends only its own connection") {
  Site site(addOwnRoutes, {.origins = {"https://front.example"}, .limits = {.head = 100'000}});
  RawClient client(site);
  client.write(rawRequest("OPTIONS", "/echo",
                          "Origin: https://front.example\r\nAccess-Control-Request-Method: POST\r\n"
                          "Access-Control-Request-Headers: " +
                              std::string(70'000, 'a') + "\r\n"));
  CHECK(client.read().empty());
  CHECK(client.closed);
  CHECK(site.get("/page").status == 200);
}

TEST_CASE("a token guards all but the open routes") {
  Site site(addOwnRoutes, {.token = "secret", .metrics = true});
  for (const char* path : {"/metrics", "/openapi.json", "/events/money", "/count", "/none"}) {
    CHECK(site.get(path).status == 401);
  }
  for (const char* path : {"/healthz", "/readyz", "/page"}) CHECK(site.get(path).status == 200);
  const auto with = [&](const std::string& credentials) {
    return statusOf(site, rawRequest("POST", "/echo", "Authorization: " + credentials + "\r\n"));
  };
  for (const char* wrong : {"Bearer secre", "Bearer secrets", "Bearer", "Basic secret", "secret"}) {
    CHECK(with(wrong) == 401);
  }
  CHECK(with("bearer secret") == 200);
}

Task<Result<void>> onlyOwnAccount(const http::Request& request) {
  const auto user = request.header("Authorization");
  if (user == "throw") throw std::runtime_error("the directory is away");
  if (!user || request.route().empty() || *user != request.parameter("id")) {
    co_return fail("that is not your account");
  }
  co_return {};
}

TEST_CASE("the authorisation hook sees the route, and what it does not allow is not handled") {
  Site site({}, {.authorise = onlyOwnAccount});
  const auto deposit = [&](const char* user) {
    return must(site.send(
        Site::posting("/account/ada/deposit", R"({"cents": 5})").with("Authorization", user)));
  };
  CHECK(deposit("bob").status == 403);
  CHECK(deposit("throw").status == 503);
  CHECK(site.post("/account/ada/balance").status == 401);
  CHECK(site.post("/none").status == 401);
  CHECK(deposit("ada").body == "5");
}

TEST_CASE("a stop lets requests finish, and ends idle connections and event streams") {
  Site site(addOwnRoutes, {.stopDelay = 1s});
  RawClient idle(site), busy(site), events(site), stuck(site);
  events.write(rawRequest("GET", "/events/money")).read(500ms);
  CHECK(site.get("/readyz").status == 200);
  busy.write(rawRequest("GET", "/slow/3"));
  stuck.write(rawRequest("GET", "/slow/100"));
  site.node.system().requestStop();
  site.simulation.advance(100ms);
  CHECK(site.get("/readyz").status == 503);
  CHECK(site.get("/healthz").status == 200);

  CHECK(events.read().ends_with("0\r\n\r\n"));
  CHECK(idle.read(500ms).empty());
  CHECK(idle.closed);
  const std::string last = busy.read(4s);
  CHECK(has(last, "Connection: close"));
  CHECK(last.ends_with("late"));
  CHECK(failsWith(site.send({"POST", "http://shop/echo"}), ErrorCode::Unavailable));
  CHECK(!site.node.appResult());
  CHECK(stuck.read(10s).empty());
  CHECK(stuck.closed);
  site.simulation.advance(100ms);
  CHECK(site.node.appResult().value());
}

Task<Result<void>> notReady() { co_return fail("the cache at /var/cache is cold"); }

TEST_CASE("readiness follows its hook") {
  Site site({}, {.ready = notReady});
  CHECK(site.get("/readyz").status == 503);
  CHECK(!has(site.get("/readyz").body, "/var"));
}

TEST_CASE("metrics count requests and their latency by route, never by path") {
  Site site(addOwnRoutes, {.metrics = true});
  site.get("/slow/0");
  site.get("/slow/2");
  site.get("/unrouted");
  const std::string text = site.get("/metrics").body;
  const std::string slow = R"({method="GET",route="/slow/{seconds}")";
  CHECK(has(text, "perdure_http_requests_total" + slow + ",status=\"200\"} 2\n"));
  CHECK(has(text, "duration_seconds_bucket" + slow + ",le=\"1\"} 1\n"));
  CHECK(has(text, "duration_seconds_bucket" + slow + ",le=\"2.5\"} 2\n"));
  CHECK(has(text, "perdure_commits_total"));
  CHECK(!has(text, "unrouted"));
}

}  // namespace
}  // namespace perdure::test
