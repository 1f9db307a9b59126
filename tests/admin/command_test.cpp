#include <algorithm>
#include <csignal>
#include <fstream>
#include <sstream>

#include "admin/served.hpp"

namespace perdure::test::served {
namespace {

Json linesOf(const Process::Outcome& outcome) {
  REQUIRE(outcome.errors.empty());
  Json lines = Json::array();
  for (std::size_t at = 0; at < outcome.output.size(); at = outcome.output.find('\n', at) + 1) {
    lines.push_back(Json::parse(outcome.output.substr(at, outcome.output.find('\n', at) - at)));
  }
  return lines;
}

TEST_CASE("perdure admin shows each view as a table, and as JSON in a pipe") {
  const Served served;
  served.program->addLibraryActors();
  served.program->send("ada", {{}, "clerk", "bob"}, {"half"});
  served.awaitStuck(2);
  const std::string delivery =
      served.get("stuck?subject=delivery")["items"][0]["stuck"]["item"]["part"];
  for (const auto& [words, shown] : std::vector<std::pair<Texts, std::string>>{
           {{"status"}, "1 delivery is stuck"},
           {{"stuck"}, "no ink"},
           {{"search", "wai"}, "waiting"},
           {{"workflows"}, "errand"},
           {{"runs", "completed", "--kind", "errand"}, "done"},
           {{"run", "errand", "waiting"}, "carry"},
           {{"steps", "errand", "done"}, "parcel"},
           {{"schedules"}, "yearly"},
           {{"kinds"}, "store.notes"},
           {{"actors", "clerk"}, "bob"},
           {{"actor", "clerk", "ada"}, delivery},
           {{"actor", "post"}, "perdure.queue.state"},
           {{"events", "clerk", "ada"}, "for the tally"},
           {{"delivery", "clerk", "ada", delivery}, "half"},
           {{"queues"}, "mail"},
           {{"dead-letters", "post", "mail"}, "second dead letter"},
           {{"projections"}, "tally"}}) {
    CAPTURE(words);
    CHECK_THAT(linesOf(served.command(words)).dump(), has(shown));
    Texts asTable = words;
    asTable.emplace_back("--table");
    const Process::Outcome table = served.command(asTable);
    CHECK_THAT(table.output, has(shown));
    CHECK(!Json::accept(table.output.substr(0, table.output.find('\n'))));
  }
  CHECK_THAT(served.command({"retry", "order"}).errors, has("delivery, timer, run, projection"));
  CHECK(served.command({"link"}).output == served.url("/#token=" + served.token() + "\n"));
  CHECK_THAT(served.command({"link", "--read-only"}).output, has(served.token(Role::Reader)));
}

TEST_CASE("what users have stored reaches a terminal as text") {
  const Served served;
  const std::string id = "a\x1b]0;x\x07\n\xe2\x80\xae\xc2\x9b\xff";
  served.program->write(id, {"\x1b[2J\xc2\x9b\xe2\x80\xae\x7f"});
  served.program->send(id, {{}, "clerk", id + "2"}, {"half"});
  served.awaitStuck(1);
  for (Texts words : std::vector<Texts>{{"stuck"},
                                        {"actors", "clerk"},
                                        {"actor", "clerk", id},
                                        {"events", "clerk", id},
                                        {"snapshot", "actor", "clerk", id, "--note", id},
                                        {"purge", "actor", "clerk", id, "--dry-run"},
                                        {"audit"}}) {
    words.emplace_back(GENERATE("--table", "--json"));
    CAPTURE(words);
    const Process::Outcome outcome = served.command(words);
    CHECK(outcome.status == 0);
    CHECK(!outcome.output.empty());
    CHECK(std::ranges::all_of(
        outcome.output, [](char each) { return each == '\n' || (each >= ' ' && each <= '~'); }));
  }
}

TEST_CASE("a name that perdure admin prints means that item in a shell, or none") {
  const Served served;
  const Texts ids{"-x", "\\xff", "a", std::string("a\0b", 3), "it's\n", "it's $HOME", "\xff"};
  for (const std::string& id : ids) served.program->write(id, {"note"});
  std::istringstream table(served.command({"actors", "clerk", "--table"}).output);
  std::string row;
  std::getline(table, row);
  for (const std::string& id : ids) {
    REQUIRE(std::getline(table, row));
    CAPTURE(row);
    const Process::Outcome outcome = runProgram(
        {"/bin/bash", "-c", R"("$0" admin --at "$1" actor )" + row.substr(0, row.find("  ")),
         PERDURE_COMMAND, served.directory});
    if (id.find('\0') != std::string::npos) {
      CHECK(outcome.status != 0);
    } else {
      CHECK(linesOf(outcome).at(0)["id"] == detail::textToJson(id));
    }
  }
}

TEST_CASE("perdure admin destroys nothing until it is told to, and says what it would") {
  const Served served;
  served.program->addLibraryActors();
  const auto dead = [&] { return served.all("dead-letters?broker=post&queue=mail", 50); };
  const Process::Outcome asked = served.command({"discard", "dead-letter", "post", "mail"});
  CHECK(asked.status == 1);
  CHECK_THAT(asked.errors, has("for good") && has("2 dead-letters") && has("--yes"));
  for (const Texts& unset : std::vector<Texts>{{"post", "mail", ""}, {"--kind", ""}, {}}) {
    Texts words{"discard", "dead-letter", "--yes"};
    words.insert(words.end(), unset.begin(), unset.end());
    CHECK(served.command(words).status != 0);
  }
  CHECK(served.command({"discard", "dead-letter", "post", "mial", "-y"}).status == 1);
  CHECK(served.command({"kill", "run", "--stuck", "--state", "waiting", "-y"}).status == 2);
  CHECK(served.command({"purge", "actor", "--stuck", "--kind", "clerk", "--prefix", "a", "-y"})
            .status == 2);
  REQUIRE(dead().size() == 2);

  const std::string first = dead()[0]["id"].dump();
  CHECK(served.command({"discard", "dead-letter", "post", "mail", first, "-y"}).status == 0);
  CHECK(column(dead(), "/body") == Texts{"second dead letter"});
  const Process::Outcome again = served.command({"requeue", "dead-letter", "post", "mail", first});
  CHECK(again.status == 1);
  CHECK_THAT(again.errors, has("no dead letter"));

  CHECK(linesOf(served.command({"requeue", "dead-letter", "--older-than", "1h"}))[0]["chosen"] ==
        0);
  CHECK(linesOf(served.command({"requeue", "dead-letter", "--stuck"}))[0]["done"] == 1);
  CHECK(dead().empty());
}

TEST_CASE("perdure admin steers runs, by name and by state") {
  const Served served;
  served.program->addLibraryActors();
  const auto stateOf = [&](const std::string& id) {
    return served.get("run?kind=errand&id=" + id)["state"];
  };
  REQUIRE(
      served.command({"fork", "run", "errand", "waiting", "--as", "twin", "--step", "carry", "-y"})
          .status == 0);
  REQUIRE(served.command({"signal", "run", "errand", "waiting", "--signal", "store.note"}).status ==
          0);
  store::awaitThat(
      [&] { return stateOf("waiting") == "Completed" && stateOf("twin") == "Waiting"; });
  CHECK(linesOf(served.command({"kill", "run", "--state", "Waiting", "--yes"}))[0]["done"] == 1);
  CHECK(stateOf("twin") == "Cancelled");
  CHECK(stateOf("done") == "Completed");
}

TEST_CASE("perdure console shows a store whose program is down, and changes nothing") {
  Served served(GENERATE(from_range(store::Site::sorts())));
  served.program->addLibraryActors();
  served.act({.verb = Verb::Trigger, .items = {{Subject::Schedule, "", "yearly"}}});
  served.program.reset();
  const std::string before = served.site.contents();

  Process console({PERDURE_COMMAND, "console", served.site.address});
  const std::string link = console.readLine().value_or("");
  const std::string token = served.site.scratch / "token";
  std::ofstream(token) << link.substr(link.find('=') + 1);
  const auto admin = [&](Texts words) {
    words.insert(words.begin(), {"--url", link.substr(0, link.find('#')), "--token-file", token});
    return served.command(words);
  };
  CHECK(linesOf(admin({"run", "errand", "waiting"}))[0]["state"] == "Waiting");
  CHECK(column(linesOf(admin({"stuck", "--subject", "dead-letter"})), "/stuck/item/id") ==
        Texts{"mail"});
  CHECK(column(linesOf(admin({"audit"})), "/verb") == Texts{"Trigger"});
  CHECK_THAT(admin({"kill", "run", "errand", "waiting", "-y"}).errors, has("without its program"));
  console.signal(SIGINT);
  CHECK(console.wait().status == 0);
  CHECK(served.site.contents() == before);
}

}  // namespace
}  // namespace perdure::test::served
