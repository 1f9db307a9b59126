#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "admin/served.hpp"
#include "perdure/admin/detail/audit_log.hpp"
#include "perdure/admin/detail/overview.hpp"
#include "perdure/admin/detail/verbs.hpp"

namespace perdure::test::served {
namespace {

using namespace std::chrono_literals;

/// Each of those clerks gets a delivery that is partly done.
void holdDeliveriesOf(const Served& served, const Texts& senders) {
  std::size_t stuck = served.get("stuck?limit=1000")["items"].size();
  for (const std::string& sender : senders) {
    served.program->send(sender, {{}, "clerk", "for-" + sender}, {"half"});
    served.awaitStuck(++stuck);
  }
}

struct Substitute : PersistentActor<store::Notes, Messages<>> {};

Action abandonAll() { return {.verb = Verb::Abandon, .filter = Filter{Subject::Delivery}}; }

TEST_CASE("stuck work of all sorts is one list, oldest first, in pages of any size") {
  const Served served(GENERATE(from_range(store::Site::sorts())));
  holdDeliveriesOf(served, {"z", "y"});
  served.program->addLibraryActors();
  served.awaitStuck(3);
  holdDeliveriesOf(served, {"x"});
  for (const std::size_t limit : {1U, 2U, 4U, 5U}) {
    CHECK(column(served.all("stuck?", limit), "/stuck/item/id") == Texts{"z", "y", "mail", "x"});
  }
  CHECK(column(served.all("stuck?subject=dead-letter", 1), "/stuck/item/id") == Texts{"mail"});
  CHECK(column(served.all("stuck?contains=for-y", 1), "/stuck/item/id") == Texts{"y"});

  const Json overview = served.get("overview");
  CHECK(overview["health"] == "Warning");
  CHECK(column(overview["findings"], "/problem") ==
        Texts{"3 deliveries are stuck", "2 messages are dead"});
  CHECK_THAT(overview.dump(), !has("password"));
  const std::string metrics = served.send({"GET", served.url("/metrics")}, Role::Reader).body;
  CHECK_THAT(metrics, has("perdure_stuck{subject=\"delivery\"} 3\n") &&
                          has("perdure_stuck{subject=\"run\"} 0\n") &&
                          has("{broker=\"post\",queue=\"mail\",state=\"dead\"} 2\n") &&
                          has("perdure_projection_lag{name=\"tally\""));
  CHECK(runProgram({PERDURE_PROMTOOL, "check", "metrics"}, metrics).errors.empty());
}

TEST_CASE("work that a deploy has left without its kind is stuck, until that is hosted again") {
  Served served;
  served.program->send("ada", {{}, "gone", "x"}, {"never"});
  served.program->remind("bob", "later", store::inYear(2200));
  served.program.reset();
  Options options = store::quietOptions(served.site.address);
  options.admin.listen = "127.0.0.1:0";
  const auto system = must(System::start(options));
  const Process::Outcome stuck = served.command({"stuck"});
  CHECK_THAT(stuck.output, has("\"ada\"") && has("does not host its kind") && !has("bob"));
  system->host<Substitute>("clerk");
  CHECK_THAT(served.command({"stuck"}).output, !has("does not host"));
}

TEST_CASE("a projection that the program no longer starts is not shown as running") {
  Served served;
  served.program->addLibraryActors();
  served.restart();
  served.program->write("ada", {"unread"});
  CHECK(served.get("projections")["items"].at(0)["live"]["phase"] == "Stopped");
  CHECK_THAT(served.get("stuck?subject=projection").dump(), has("does not start it"));
}

TEST_CASE("each list gives every item once, whatever the size of its pages") {
  const Served served;
  served.program->addLibraryActors();
  served.program->write("ada", {"2", "3"});
  served.program->write("adam", {"1"});
  served.program->write("bob", {"1"});
  const std::size_t limit = GENERATE(1U, 2U, 50U);
  CHECK(column(served.all("actors?kind=clerk&prefix=ad", limit), "/id") == Texts{"ada", "adam"});
  CHECK(column(served.all("events?kind=clerk&id=ada", limit), "/event/value/text") ==
        Texts{"3", "2", "for the tally"});
  CHECK(column(served.all("steps?kind=errand&id=done", limit), "/value/value") ==
        Texts{"parcel", "parcel"});
  CHECK(column(served.all("runs?state=waiting", limit), "/id") == Texts{"waiting"});
  CHECK(served.all("runs?state=Completed&kind=errand&prefix=done", limit).size() == 1);
  CHECK(served.all("runs?state=Completed&kind=errand&prefix=don", limit).size() == 1);
  CHECK(served.all("runs?state=Completed&kind=errand&prefix=dom", limit).empty());
  CHECK(served.all("runs?state=Completed&kind=erran", limit).empty());
  CHECK(column(served.all("schedules?", limit), "/status/name") == Texts{"paused", "yearly"});
  CHECK(column(served.all("dead-letters?broker=post&queue=mail", limit), "/body") ==
        Texts{"first dead letter", "second dead letter"});
  CHECK(column(served.all("kinds?", limit), "/name") == Texts{"clerk", "errand", "perdure.schedule",
                                                              "chief", "perdure.projection:tally",
                                                              "perdure.scheduleClock", "post"});
  CHECK(column(served.get("search?text=ada")["items"], "/id") == Texts{"ada", "adam"});
  CHECK(column(served.get("search?text=errand%2Fdo")["items"], "/subject") == Texts{"Run"});
}

TEST_CASE("a page loads no actor that it does not show") {
  Served served;
  for (int number = 0; number < 20; ++number) served.program->write(std::to_string(number), {"a"});
  served.restart();
  store::awaitThat([&] { return served.program->system->metrics().recoveries == 1; });  // chief
  for (const char* view : {"overview", "stuck", "kinds", "actors?kind=clerk", "workflows",
                           "events?kind=clerk&id=1", "search?text=1"}) {
    served.get(view);
  }
  CHECK(served.program->system->metrics().recoveries == 1);
  CHECK(served.get("events?kind=clerk&id=nobody")["items"].empty());
  CHECK(served.get("actor?kind=clerk&id=7")["state"]["value"]["count"] == 1);
  CHECK(served.program->system->metrics().recoveries == 2);
}

TEST_CASE("a malformed request names its fault, and an action that is one does nothing") {
  const Served served;
  for (const auto& [view, fault] : {std::pair{"stuck?limit=0", "`limit` is 1 to 1000"},
                                    {"stuck?after=zz", "`after`"},
                                    {"stuck?after=ffff", "`after`"},
                                    {"stuck?subject=order", "is one of delivery, timer"},
                                    {"runs", "`state` is one of running"},
                                    {"runs?state=paused&prefix=a", "needs a kind"},
                                    {"actor?kind=clerk", "`id` is required"},
                                    {"samples?after=noon", "RFC 3339"}}) {
    CHECK_THROWS_WITH(served.get(view), has(fault));
  }
  const Item ada{Subject::Actor, "clerk", "ada"};
  const Filter clerks{.subject = Subject::Actor, .kind = "clerk", .prefix = ""};
  Filter aged = clerks;
  aged.until = store::inYear(2000);
  for (const auto& [action, fault] : std::vector<std::pair<Action, std::string>>{
           {{.items = {ada}}, "needs a verb"},
           {{.verb = Verb::Purge}, "either items or a filter"},
           {{.verb = Verb::Purge, .items = {ada}, .filter = clerks}, "either items or a filter"},
           {{.verb = Verb::Kill, .items = {ada}}, "there is restart, snapshot, purge"},
           {{.verb = Verb::Purge, .items = {ada, {Subject::Run, "errand", "a"}}}, "one subject"},
           {{.verb = Verb::Purge, .filter = aged}, "have no age"},
           {{.verb = Verb::Purge, .items = {ada}, .selection = "guessed"}, "selection"}}) {
    CHECK_THROWS_WITH(served.act(action), has(fault));
  }
  CHECK(served.get("audit")["items"].empty());
}

TEST_CASE("a confirmed action touches only what its dry run has shown") {
  const Served served;
  holdDeliveriesOf(served, {"a", "b"});
  Action action = abandonAll();
  action.dryRun = true;
  const Outcome plan = served.act(action);
  CHECK(plan.destructive);
  CHECK(plan.chosen == 2);
  CHECK(plan.done == 0);
  holdDeliveriesOf(served, {"late"});

  action.dryRun = false;
  action.selection = plan.selection;
  Action other = action;
  other.verb = Verb::Compensate;
  CHECK(served.tryAct(other).status == 422);
  CHECK(served.act(action).done == 2);
  CHECK(column(served.get("stuck")["items"], "/stuck/item/id") == Texts{"late"});
  CHECK(served.tryAct(action).status == 422);
}

TEST_CASE("an action leaves a record that outlasts the program, with what failed") {
  Served served(GENERATE(from_range(store::Site::sorts())));
  served.program->write("ada", {"1"});
  const Item ada{Subject::Actor, "clerk", "ada"};
  const Outcome outcome = served.act({.verb = Verb::Snapshot,
                                      .items = {ada, ada, {Subject::Actor, "clerk", "nobody"}},
                                      .note = "before the move"});
  CHECK(outcome.done == 1);
  CHECK(outcome.failures.at(0).code == ErrorCode::NotFound);
  const std::string path = served.act({.verb = Verb::Backup}).path;
  CHECK(path.starts_with(served.directory + ".backups/"));
  CHECK(runProgram({PERDURE_COMMAND, "journal", "verify", path}).status == 0);

  served.restart();
  const Json entries = served.all("audit?", 1);
  CHECK(column(entries, "/verb") == Texts{"Backup", "Snapshot"});
  CHECK(entries[0]["detail"] == path);
  CHECK(entries[1]["note"] == "before the move");
  CHECK(entries[1]["chosen"] == 2);
  CHECK(entries[1]["failures"][0]["item"]["id"] == "nobody");
  CHECK(!entries[1]["ended"].is_null());
}

TEST_CASE("the record comes before the action") {
  const Served served;
  const std::string path = served.act({.verb = Verb::Backup}).path;
  const auto copy = store::atRest(path);
  AuditLog log(*copy);
  const Page<AuditEntry> page = must(copy->blockOn(log.list({{}, 10})));
  REQUIRE(page.items.size() == 1);
  CHECK(!page.items[0].ended);
}

TEST_CASE("an operator can purge entities on a full store, and that is recorded") {
  const Served served(store::Site::Sort::Directory, {.maxJournalBytes = 8 << 20});
  const Texts notes(4, std::string(60'000, 'x'));
  CHECK_THROWS([&] {
    for (int number = 0; number < 1000; ++number) {
      served.program->write(fmt::format("big-{}", number), notes);
    }
  }());
  store::awaitThat([&] { return served.get("overview")["health"] == "Critical"; });

  const Filter big{.subject = Subject::Actor, .kind = "clerk", .prefix = "big-"};
  const Outcome outcome = served.act({.verb = Verb::Purge, .filter = big});
  CHECK(outcome.done > 10);
  CHECK(outcome.failed == 0);
  CHECK(served.get("audit")["items"][0]["done"] == outcome.done);
  store::awaitThat([&] { return served.get("overview")["health"] == "Good"; });
}

TEST_CASE("the state and the timers of the library's own actors cannot be taken from under them") {
  const Served served;
  served.program->addLibraryActors();
  const std::string timer = served.get("actor?kind=errand&id=waiting")["timers"].at(0)["key"];
  for (const Action& action : std::vector<Action>{
           {.verb = Verb::Purge, .items = {{Subject::Actor, "errand", "waiting"}}},
           {.verb = Verb::Purge, .items = {{Subject::Actor, "", "post"}}},
           {.verb = Verb::Purge, .items = {{Subject::Actor, "", "perdure.projection:tally"}}},
           {.verb = Verb::Abandon, .items = {{Subject::Timer, "errand", "waiting", timer}}}}) {
    CHECK_THAT(served.act(action).failures.at(0).reason, has("use the actions of that"));
  }
}

TEST_CASE("a signal is checked against its type, and a repeat with a key sends it once") {
  const Served served;
  served.program->addLibraryActors();
  Action signal{
      .verb = Verb::Signal, .items = {{Subject::Run, "errand", "waiting"}}, .signal = "x"};
  CHECK_THAT(served.act(signal).failures.at(0).reason, has("it takes store.note"));
  signal.signal = "store.note";
  signal.body = R"({"text": 5})";
  CHECK_THAT(served.act(signal).failures.at(0).reason, has("field 'text'"));
  signal.body = R"({"text": "go"})";
  for (int time = 0; time < 2; ++time) {
    auto request = http::ClientRequest("POST", served.url("/api/actions")).withJson(signal);
    const http::Response response = served.send(std::move(request).withKey("k"), Role::Operator);
    CHECK(must(response.json<Outcome>()).done == 1);
  }
  CHECK(served.get("steps?kind=errand&id=waiting")["items"][2]["value"]["value"]["text"] == "go");
}

TEST_CASE("every verb has an effect, under its own name") {
  for (int number = 0; number <= static_cast<int>(Verb::Backup); ++number) {
    const auto verb = static_cast<Verb>(number);
    std::string name = toJson(verb);
    std::ranges::transform(name, name.begin(), [](char each) { return std::tolower(each); });
    std::string spelt(toString(verb));
    std::erase(spelt, '-');
    CHECK(name == '"' + spelt + '"');
    CHECK(std::ranges::count(effects(), verb, &Effect::verb) > 0);
  }
}

TEST_CASE("rates leave out a node that has restarted, whose counts begin again") {
  const auto node = [](const char* name, int year, std::uint64_t commits) {
    return NodeView{.name = name,
                    .started = store::inYear(year),
                    .metrics = {.commits = commits, .commitTime = commits * 200ms}};
  };
  Sampler sampler;
  sampler.add(store::inYear(2030), 2s, {{node("a", 2020, 100), node("b", 2020, 100)}});
  sampler.add(store::inYear(2031), 2s, {{node("a", 2020, 120), node("b", 2021, 1)}});
  const std::vector<Sample> samples = sampler.after({});
  REQUIRE(samples.size() == 1);
  CHECK(samples[0].commitRate == 10);
  CHECK(findingsOf({}, samples).at(0).problem == "Commits take 200 ms");
}

}  // namespace
}  // namespace perdure::test::served
