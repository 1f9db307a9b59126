// Workflows over HTTP.
#include "http/rig.hpp"
#include "perdure/workflow/workflow.hpp"

namespace perdure::test {
namespace {

struct Order {
  using Reply = std::int64_t;
  int votes = 0;
  PERDURE_RECORD("order", votes);
};
struct Vote {
  std::int64_t weight = 0;
  PERDURE_RECORD("vote", weight);
};

Task<Result<void>> failToOpen(Attempt) {
  co_return fail(ErrorCode::Unavailable, "cannot open /var/lib/secret");
}

class Poll : public Workflow<Order, Signals<Vote>> {
 public:
  Flow<Result<std::int64_t>> run(Order order) {
    if (order.votes < 0) {
      const StepOptions once{.maxAttempts = 1};
      PERDURE_CHECK(co_await step("open", &failToOpen, once));
    }
    std::int64_t sum = 0;
    for (int count = 0; count < order.votes; ++count) {
      const Vote vote = co_await receive<Vote>();
      if (vote.weight < 0) co_return fail("vetoed");
      sum += vote.weight;
    }
    co_return sum;
  }
};

void exposePolls(System& system, http::Routes& routes) {
  routes.expose(hostWorkflow<Poll>(system, "poll"));
}

TEST_CASE("a run is started, signalled once for each key, and awaited") {
  Site site(exposePolls);
  CHECK(site.get("/poll/p/status").status == 404);
  CHECK(site.get("/poll/p/result").status == 404);
  CHECK(site.post("/poll/p/start", R"({"votes": 2})").status == 200);
  CHECK(site.post("/poll/p/order", R"({"votes": 2})").status == 200);
  CHECK(has(site.post("/poll/p/start", R"({"votes": 3})").body, "other input"));
  CHECK(site.post("/poll/p/vote", R"({"wait": 1})").status == 400);

  CHECK(site.post("/poll/p/vote", R"({"weight": 1})", "first").status == 200);
  CHECK(site.post("/poll/p/vote", R"({"weight": 1})", "first").status == 200);
  CHECK(site.post("/poll/p/vote", R"({"weight": 2})", "first").status == 422);
  const http::Response early = site.get("/poll/p/result");
  CHECK(early.status == 202);
  CHECK(has(early.body, R"({"state":"Waiting")"));
  CHECK(site.get("/poll/p/result?wait=301").status == 400);

  RawClient waiter(site);
  CHECK(waiter.write(rawRequest("GET", "/poll/p/result")).read().empty());
  CHECK(site.post("/poll/p/vote", R"({"weight": 10})", "second").status == 200);
  CHECK(waiter.read().ends_with("\r\n\r\n11"));
  CHECK(site.get("/poll/p/result?wait=0").body == "11");
  CHECK(site.post("/poll/p/vote", R"({"weight": 10})", "second").status == 200);
  CHECK(has(site.post("/poll/p/vote").body, "has ended"));
  CHECK(has(site.get("/openapi.json").body, R"("/poll/{id}/result":{"get")"));
}

TEST_CASE("a run that failed or was cancelled is a 4xx, which shows only a rejection's reason") {
  Site site(exposePolls);
  for (const std::string id : {"vetoed", "cancelled"}) {
    REQUIRE(site.post("/poll/" + id + "/start", R"({"votes": 1})").status == 200);
  }
  REQUIRE(site.post("/poll/broken/start", R"({"votes": -1})").status == 200);
  CHECK(site.post("/poll/vetoed/vote", R"({"weight": -1})").status == 200);
  CHECK(statusOf(site, rawRequest("POST", "/poll/cancelled/cancel")) == 200);
  const std::map<std::string, std::string> details{
      {"vetoed", "vetoed"}, {"cancelled", "the run was cancelled"}, {"broken", "the run failed"}};
  for (const auto& [id, detail] : details) {
    CHECK(has(site.get("/poll/" + id + "/result").body, R"(422,"detail":")" + detail));
    CHECK(!has(site.get("/poll/" + id + "/status").body, "/var/lib"));
  }
}

TEST_CASE("a run's status is sent as it changes, until the run ends") {
  Site site(exposePolls);
  REQUIRE(site.post("/poll/p/start", R"({"votes": 1})").status == 200);
  site.simulation.advance(1s);
  const auto follow = [](std::string_view text) {
    return rawRequest("GET", "/poll/p/events", "Last-Event-ID: " + lastEventId(text) + "\r\n");
  };
  const std::string first = answerTo(site, rawRequest("GET", "/poll/p/events"));
  CHECK(has(first, "event: status\ndata: {\"state\":\"Waiting\""));
  RawClient resumed(site);
  CHECK(!has(resumed.write(follow(first)).read(), "data:"));
  REQUIRE(site.post("/poll/p/vote").status == 200);
  const std::string last = resumed.read(500ms);
  CHECK(has(last, R"({"state":"Completed")"));
  CHECK(last.ends_with("0\r\n\r\n"));
  CHECK(statusOf(site, follow(last)) == 204);
}

}  // namespace
}  // namespace perdure::test
