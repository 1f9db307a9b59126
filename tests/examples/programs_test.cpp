// The small examples, run as their users would.
#include "support/catch.hpp"
#include "support/process.hpp"
#include "support/temp_dir.hpp"

namespace perdure::test {
namespace {

std::string outputOf(std::vector<std::string> command) {
  const auto outcome = runProgram(std::move(command));
  CAPTURE(outcome.errors);
  REQUIRE(outcome.status == 0);
  return outcome.output;
}

TEST_CASE("the README's example carries on from its last run") {
  const TempDir directory;
  const std::vector<std::string> deposit{"/usr/bin/env", "-C", directory.path(), DEPOSIT};
  CHECK(outputOf(deposit) == "ada has 500 cents\n");
  CHECK(outputOf(deposit) == "ada has 1000 cents\n");
}

TEST_CASE("bank carries on from its last run") {
  const TempDir directory;
  const std::vector<std::string> bank{"/usr/bin/env", "-C", directory.path(), BANK};
  CHECK(outputOf(bank) == "ada has 700 cents\nbob has 300 cents\n");
  CHECK(outputOf(bank) == "ada has 1400 cents\nbob has 600 cents\n");
  // Its accounts have other events, so the README's program must not meet them.
  CHECK(runProgram({"/usr/bin/env", "-C", directory.path(), DEPOSIT}).status == 0);
}

TEST_CASE("projection counts each sale once, from run to run") {
  const TempDir directory;
  const std::string journal = directory / "shops";
  CHECK(outputOf({PROJECTION, journal}).empty());
  CHECK(outputOf({PROJECTION, journal, "north", "apples", "south", "apples", "south", "pears"}) ==
        "2 apples\n1 pears\n");
  CHECK(outputOf({PROJECTION, journal, "north", "pears"}) == "2 apples\n2 pears\n");
  CHECK(outputOf({PROJECTION, journal}) == "2 apples\n2 pears\n");
  CHECK(runProgram({PROJECTION, journal, "north"}).status == 2);
}

TEST_CASE("saga shows each way that an order can end, and repeats none when run again") {
  const TempDir directory;
  const std::string first = outputOf({SAGA, directory / "shop"});
  const std::string second = outputOf({SAGA, directory / "shop"});
  for (const char* end : {"card declined", "not approved", "completed: payment", "sold out"}) {
    CAPTURE(first, second, end);
    CHECK(first.find(end) != std::string::npos);
    CHECK(second.find(end) != std::string::npos);
  }
  CHECK(first.find("charges 2500") != std::string::npos);
  CHECK(second.find("gateway") == std::string::npos);
}

}  // namespace
}  // namespace perdure::test
