// Actors and tags over HTTP.
#include "http/rig.hpp"

namespace perdure::test {
namespace {

TEST_CASE("an exposed message is asked, and its reply is the body") {
  Site site;
  CHECK(site.post("/account/ada/deposit", R"({"cents": 500})").body == "500");
  const http::Response balance = site.post("/account/ada/balance");
  CHECK(balance.status == 200);
  CHECK(balance.contentType == "application/json");
  CHECK(balance.body == "500");
  CHECK(has(answerTo(site, rawRequest("POST", "/account/ada/balance")), "\r\n\r\n500"));
}

TEST_CASE("an id is percent-decoded after the path is split") {
  Site site;
  const std::string id("a/b +%\0\xc3\xa9", 9);
  CHECK(site.post("/account/" + http::percentEncode(id) + "/deposit", R"({"cents": 7})").status ==
        200);
  const auto account = site.node.system().entities<Account>("account")[id];
  CHECK(site.simulation.blockOn(account.ask<Balance>()) == 7);
  CHECK(site.post("/account/a%zz/balance").status == 400);
  CHECK(site.post("/account/" + std::string(256, 'a') + "/balance").status == 400);
  CHECK(site.post("/account//balance").status == 404);
}

TEST_CASE("only what is exposed can be reached") {
  Site site([](System& system, http::Routes& routes) {
    system.host<Account>("vault");
    routes.expose(ActorRef<Messages<Audit>>(system.spawn<Account>("till")));
  });
  CHECK(site.post("/till/audit").body == "null");
  for (const char* path : {"/account/ada/audit", "/vault/ada/balance", "/till/balance", "/"}) {
    CHECK(site.post(path).status == 404);
  }
  CHECK(site.get("/metrics").status == 404);
  CHECK(site.get("/events/other").status == 404);
  const http::Response wrongMethod = site.get("/account/ada/deposit");
  CHECK(wrongMethod.status == 405);
  CHECK(wrongMethod.header("allow") == "POST");
}

TEST_CASE("a body reads the same however it was saved") {
  Site site;
  const auto [type, body] = GENERATE(table<std::string, std::string>({
      {"application/json", "\xEF\xBB\xBF{\r\n\"cents\": 5,\r\n\"note\": \"\xc3\xa9\"}\r\n"},
      {"Application/JSON ; Charset=\"UTF-8\"", "{\"cents\": 5, \"note\": \"\xc3\xa9\"}"},
      {"application/vnd.bank+json", R"({"cents": 5, "note": "\u00e9"})"},
      {"application/json;charset=ISO-8859-1", "{\"cents\": 5, \"note\": \"\xe9\"}"},
      {"application/json; charset=utf-8",
       std::string("\xFF\xFE{\0\"\0c\0e\0n\0t\0s\0\"\0:\0"
                   "5\0,\0\"\0n\0o\0t\0e\0\"\0:\0\"\0\xe9\0\"\0}\0",
                   46)},
  }));
  CAPTURE(type);
  const auto request = http::ClientRequest("POST", "http://shop/account/a/deposit");
  CHECK(must(site.send(http::ClientRequest(request).withBody(type, body))).body == "5");
  auto stored = site.node.system().eventsByTag<Deposited>("money", {});
  CHECK(std::get<0>(must(site.simulation.blockOn(stored.poll())).at(0).event).note == "\xc3\xa9");
}

TEST_CASE("a body that does not fit gets a problem that names the cause, and does nothing") {
  Site site;
  const http::Response unknown = site.post("/account/ada/deposit", R"({"cents": 5, "euros": 5})");
  CHECK(unknown.contentType == "application/problem+json");
  CHECK(unknown.body ==
        R"({"title":"Bad Request","status":400,"detail":"field 'euros' is unknown to deposit"})");
  CHECK(site.post("/account/ada/deposit", "").status == 400);
  for (const char* headers :
       {"", "Content-Type: text/plain\r\n", "Content-Type: application/x-www-form-urlencoded\r\n",
        "Content-Type: application/json; charset=utf-7\r\n",
        "Content-Type: application/json\r\nContent-Encoding: gzip\r\n"}) {
    CHECK(statusOf(site, rawRequest("POST", "/account/ada/deposit", headers, R"({"cents":5})")) ==
          415);
  }
  CHECK(site.post("/account/ada/balance").body == "0");
}

TEST_CASE("an error's status says whether to retry, and only a rejection shows its message") {
  Site site;
  const http::Response rejected = site.post("/account/ada/deposit");
  CHECK(rejected.status == 422);
  CHECK(has(rejected.body, R"("detail":"a deposit must be above 0","code":"rejected")"));

  const std::map<std::string, int> statuses{
      {"Unavailable", 503}, {"Full", 503},     {"Stopped", 503},       {"Fenced", 503},
      {"Invalid", 422},     {"NotFound", 404}, {"TooLarge", 413},      {"Corrupt", 500},
      {"Cancelled", 500},   {"TimedOut", 504}, {"OutcomeUnknown", 500}};
  for (const auto& [code, status] : statuses) {
    const auto response = site.post("/account/ada/break", fmt::format(R"({{"code":"{}"}})", code));
    CAPTURE(code, response.body);
    CHECK(response.status == status);
    CHECK(response.header("Retry-After").has_value() == (status == 503));
    CHECK(!has(response.body, "/var/lib"));
  }
}

TEST_CASE("a write whose outcome is unknown gets a 5xx that says so") {
  Site site;
  REQUIRE(site.post("/account/ada/deposit", R"({"cents": 1})").status == 200);
  site.node.failNextCommit(CommitFailure::AfterLanding);
  const http::Response response = site.post("/account/ada/deposit", R"({"cents": 5})");
  CHECK(response.status == 500);
  CHECK(has(response.body, "the outcome is unknown"));
}

struct DepositedAsText {
  std::string cents;
  PERDURE_RECORD("deposited", cents);
};
struct TextLedger {
  using Events = perdure::Events<DepositedAsText>;
  void apply(const DepositedAsText&) {}
};
class ChangedAccount : public PersistentActor<TextLedger, Messages<Deposit>> {
 public:
  Task<std::int64_t> handle(Deposit) { co_return 0; }
};

TEST_CASE("an actor that cannot recover does not seem to refuse the request") {
  bool deployed = false;
  Site site([&](System& system, http::Routes& routes) {
    if (deployed) {
      routes.expose(system.host<ChangedAccount>("savings"));
    } else {
      routes.expose(system.host<Account>("savings"));
    }
  });
  REQUIRE(site.post("/savings/ada/deposit", R"({"cents": 1})").status == 200);
  deployed = true;
  site.node.restart();
  site.simulation.advance(1s);
  CHECK(site.post("/savings/ada/deposit", R"({"cents": 1})").status == 503);
}

TEST_CASE("no response comes before its write is durable") {
  Site site;
  REQUIRE(site.post("/account/ada/deposit", R"({"cents": 1})").status == 200);
  site.node.holdCommits();
  RawClient client(site);
  client.write(rawRequest("POST", "/account/ada/deposit", asJson, R"({"cents": 5})"));
  CHECK(client.read().empty());
  site.node.releaseCommits();
  CHECK(client.read().ends_with("\r\n\r\n6"));
}

TEST_CASE("a repeat with an Idempotency-Key gets the first answer, and another message a 422") {
  Site site;
  const auto deposit = [&](std::string_view key, std::string_view body) {
    const std::string headers = fmt::format("{}Idempotency-Key: {}\r\n", asJson, key);
    return answerTo(site, rawRequest("POST", "/account/ada/deposit", headers, body));
  };
  CHECK(deposit(R"("k1")", R"({"cents": 5})").ends_with("\r\n\r\n5"));
  CHECK(deposit(R"("k2")", R"({"cents": 5})").ends_with("\r\n\r\n10"));
  site.node.restart();
  site.simulation.advance(1s);
  CHECK(deposit("k1", R"({ "note": "", "cents": 5 })").ends_with("\r\n\r\n5"));
  CHECK(has(deposit(R"("k1")", R"({"cents": 6})"), R"(422,"detail":"this Idempotency-Key)"));
  for (const std::string& malformed : std::vector<std::string>{
           R"("")", R"("a)", R"("a", "b")", R"("a\b")", "\xc3\xa9", std::string(256, 'k')}) {
    CHECK(statusesIn(deposit(malformed, R"({"cents": 5})")) == std::vector{400});
  }
  CHECK(site.post("/account/ada/balance").body == "10");
}

Task<Result<void>> depositUntilAnswered(http::Client client, int count) {
  const Deposit deposit{1, ""};
  for (int done = 0; done < count;) {
    const std::string key = fmt::format("k{}", done);
    const auto total = co_await client.call("http://shop/account/ada/deposit", deposit, key);
    if (total && *total != ++done) co_return fail(fmt::format("{} gave {}", key, *total));
    if (!total && total.error().code == ErrorCode::Rejected) co_return fail(total.error());
    co_await sleep(20ms);
  }
  co_return {};
}

TEST_CASE("a client that retries with keys takes effect once, through any faults") {
  const std::uint64_t seed = GENERATE(range(0U, 10U));
  CAPTURE(seed);
  Site site({}, {}, seed);
  site.simulation.startFaults();
  auto deposits = site.simulation.launch(depositUntilAnswered(http::Client({.timeout = 1s}), 40));
  site.simulation.advance(3s);
  site.simulation.stopFaults();
  CHECK(site.simulation.wait(deposits));
  CHECK(site.post("/account/ada/balance").body == "40");
}

TEST_CASE("a tag's exposed events are sent as they come, and resume by Last-Event-ID") {
  Site site;
  const auto deposit = [&](int cents) {
    const std::string body = fmt::format(R"({{"cents": {}, "note": "a\nb"}})", cents);
    REQUIRE(site.post("/account/ada/deposit", body).status == 200);
  };
  deposit(11);
  must(
      site.simulation.blockOn(site.node.system().entities<Account>("account")["ada"].ask<Audit>()));
  RawClient reader(site);
  const std::string first = reader.write(rawRequest("GET", "/events/money")).read();
  CHECK(has(first, "Content-Type: text/event-stream"));
  CHECK(has(first,
            "event: deposited\n"
            R"(data: {"kind":"account","id":"ada","number":1,"time":")"));
  CHECK(has(first, R"("event":{"cents":11,"note":"a\nb"}})"
                   "\n\n"));
  CHECK(!has(first, "audited"));
  deposit(22);
  const std::string second = reader.read();
  CHECK(has(second, R"("cents":22)"));
  site.simulation.advance(20s);
  CHECK(has(reader.read(), ":\n\n"));

  deposit(33);
  site.node.restart();
  site.simulation.advance(1s);
  const std::string resumed = answerTo(
      site, rawRequest("GET", "/events/money", "Last-Event-ID: " + lastEventId(second) + "\r\n"));
  CHECK(has(resumed, R"("cents":33)"));
  CHECK(!has(resumed, R"("cents":22)"));
  CHECK(site.get("/events/money?after=00ff").status == 400);
  CHECK(site.get("/events/money?after=x").status == 400);
}

}  // namespace
}  // namespace perdure::test
