// What a release stored opens, whole, in every later one. Never change a fixture or the types here:
// a new format gets fixtures of its own. The hidden test at the end wrote those of format 2.
#include <filesystem>
#include <fstream>
#include <sstream>

#include "perdure/perdure.hpp"
#include "perdure/queue/queue.hpp"
#include "releases/additions.hpp"
#include "support/catch.hpp"
#include "support/postgres_server.hpp"
#include "support/process.hpp"
#include "support/temp_dir.hpp"

namespace perdure::test {
namespace {

using namespace std::chrono_literals;
using Texts = std::vector<std::string>;

struct Line {
  std::string text;
  std::vector<std::string> tags() const { return {"lines"}; }
  PERDURE_RECORD("fixture.line", text);
};
using Reader = ActorRef<Messages<Line>>;
struct Marked {
  Offset offset;
  Reader reader;
  std::optional<DeliveryId> delivery;
  std::map<std::string, std::variant<double, std::int32_t>> numbers;
  PERDURE_RECORD("fixture.marked", offset, reader, delivery, numbers);
};
struct Page {
  using Events = perdure::Events<Line, Marked>;
  Texts lines;
  Marked mark;
  void apply(const Line& line) { lines.push_back(line.text); }
  void apply(const Marked& marked) { mark = marked; }
  PERDURE_RECORD("fixture.page", lines, mark);
};

struct Fill {};
struct Read {
  using Reply = Page;
};

const Timestamp farAhead = std::chrono::sys_days(std::chrono::year(2200) / 1 / 1);

class Diary : public PersistentActor<Page, Messages<Line, Fill, Read>> {
 public:
  Task<void> handle(Line line) { co_await persist(line); }
  Task<Page> handle(Read) {
    co_await unconfirmedAtMost(0);
    co_return state();
  }

  Task<Result<void>> handle(Fill) {
    co_await persist(event<Line>("one"), event<Line>("two"), event<Line>("three"));
    auto lines = system().eventsByTag<Line>("lines", {});
    PERDURE_TRY(const auto stored, co_await lines.poll());
    const Reader absent = system().entities<Messages<Line>>("later")["reader"];
    const decltype(Marked::numbers) numbers{{"pi", 3.25}, {"minus", -7}};
    co_await persist<Marked>(stored.at(2).offset, absent, DeliveryId(), numbers);
    PERDURE_CHECK(co_await saveSnapshot());
    PERDURE_CHECK(co_await deleteEvents(2));
    co_await persist(event<Line>("four"), deliver<Line>(absent, "first"),
                     deliver<Line>(absent, "second"), schedule<Line>("far", farAhead, "too early"));
    co_return {};
  }

  // Set at the last moment, so that it is still stored when the system has stopped.
  Task<void> onStop() override {
    if (lastEventNumber() == 5) co_await persist(schedule<Line>("due", now() + 1s, "timer"));
  }
};

Task<Result<Page>> awaitLines(ActorRef<Diary> diary, std::size_t count) {
  for (int attempt = 0;; ++attempt) {
    PERDURE_TRY(Page page, co_await diary.ask(Read{}));
    if (page.lines.size() >= count || attempt == 3000) co_return page;
    co_await sleep(10ms);
  }
}

void checkStore(const std::string& journal, int format) {
  const auto pending = runProgram({PERDURE_COMMAND, "journal", "pending", journal});
  CHECK(pending.output.find(R"("timer":"far","due":"2200-01-01T00:00:00.000000Z")") !=
        std::string::npos);
  CHECK(runProgram({PERDURE_COMMAND, "journal", "verify", journal}).status == 0);

  const TempDir tokens;
  const auto system = must(System::start(additions::optionsFor(journal, tokens.path())));
  const auto diaries = system->host<Diary>("diary");
  const auto reader = system->host<Diary>("later")["reader"];
  // Nothing has touched the sender: the wake index loads it.
  CHECK(must(system->blockOn(awaitLines(reader, 2))).lines == Texts{"first", "second"});
  const Page page = must(system->blockOn(awaitLines(diaries["ada"], 5)));
  CHECK(page.lines == Texts{"one", "two", "three", "four", "timer"});
  CHECK(page.mark.reader == Reader(reader));
  CHECK(page.mark.delivery == DeliveryId());
  CHECK(page.mark.numbers == decltype(Marked::numbers){{"pi", 3.25}, {"minus", -7}});

  const auto resumed =
      must(system->blockOn(system->eventsByTag<Line>("lines", page.mark.offset).poll()));
  REQUIRE(resumed.size() == 4);
  CHECK(std::get<Line>(resumed[0].event).text == "four");
  CHECK(resumed[0].number == 5);
  CHECK(codeOf(system->blockOn(system->eventsById<Line>("diary", "ada").poll())) ==
        ErrorCode::NotFound);

  const auto broker = must(queue::spawnBroker(*system, "queue"));
  const auto received = must(system->blockOn(broker.ask<queue::Receive>("mail", 10U)));
  REQUIRE(received.size() == 2);
  CHECK(received[0].body == "released");
  CHECK(received[0].attempts == 2);
  CHECK(received[1].body == "waiting");
  CHECK(received[1].key == "key");
  if (format >= 2) additions::check(*system, tokens.path());
}

std::string fixture(int format, std::string_view extension) {
  return (FIXTURES "/store-" + std::to_string(format)).append(extension);
}

TEST_CASE("a directory of format 1 opens") {
  const TempDir directory;
  std::filesystem::copy_file(fixture(1, ".mdb"), directory / "data.mdb");
  checkStore(directory.path(), 1);
}

TEST_CASE("a directory of format 2 opens, with writes that are only in its commit log") {
  const TempDir directory;
  REQUIRE(runProgram({"/usr/bin/env", "tar", "-xzf", fixture(2, ".tar.gz"), "--no-same-owner", "-C",
                      directory.path()})
              .status == 0);
  checkStore(directory / "journal", 2);
}

TEST_CASE("an export of each format can be imported") {
  const int format = GENERATE(1, 2);
  const TempDir directory;
  const std::string journal = directory / "journal";
  REQUIRE(runProgram({PERDURE_COMMAND, "journal", "import", journal, fixture(format, ".export")})
              .status == 0);
  checkStore(journal, format);
}

#ifdef PERDURE_POSTGRES_BIN
TEST_CASE("PostgreSQL tables of each format open") {
  const int format = GENERATE(1, 2);
  std::ostringstream dump;
  dump << std::ifstream(fixture(format, ".sql")).rdbuf();
  PostgresServer::shared().sql("drop schema if exists fixture cascade;" + dump.str());
  checkStore(PostgresServer::shared().address("fixture"), format);
}

// Remove the comments, and the commands of psql, from the dump.
TEST_CASE("write fixtures into the working directory", "[.]") {
  const TempDir directory;
  const std::string journal = directory / "journal";
  const Options options = additions::optionsFor(journal, directory / "tokens");
  {
    const auto system = must(System::start(options));
    additions::store(*system, options.admin.directory);
    REQUIRE(system->blockOn(system->host<Diary>("diary")["ada"].ask(Fill{})));
  }
  {
    const auto system = must(System::start(options));
    const auto broker = must(queue::spawnBroker(*system, "queue"));
    for (const char* body : {"deleted", "released"}) {
      REQUIRE(system->blockOn(broker.ask<queue::Enqueue>("mail", body)));
    }
    const auto received = must(system->blockOn(broker.ask<queue::Receive>("mail", 2U)));
    REQUIRE(system->blockOn(broker.ask<queue::Delete>(std::vector{received.at(0).receipt})));
    REQUIRE(system->blockOn(broker.ask<queue::Release>(std::vector{received.at(1).receipt})));
    REQUIRE(system->blockOn(broker.ask<queue::Enqueue>("mail", "waiting", "key")));
    // As a crash would leave it.
    REQUIRE(runProgram({"/usr/bin/env", "tar", "-czf", "store-2.tar.gz", "--owner=0", "--group=0",
                        "-C", directory.path(), "journal"})
                .status == 0);
  }
  const std::string postgres = PostgresServer::shared().address("fixture");
  REQUIRE(runProgram({PERDURE_COMMAND, "journal", "export", journal, "store-2.export"}).status ==
          0);
  REQUIRE(runProgram({PERDURE_COMMAND, "journal", "import", postgres, "store-2.export"}).status ==
          0);
  REQUIRE(
      runProgram({"/usr/bin/env", "PGPASSWORD=" + PostgresServer::shared().password(),
                  std::string(PERDURE_POSTGRES_BIN "/pg_dump"), "--host=127.0.0.1",
                  "--port=" + std::to_string(PostgresServer::shared().port()), "--username=perdure",
                  "--schema=fixture", "--inserts", "--no-owner", "--file=store-2.sql", "postgres"})
          .status == 0);
}
#endif

}  // namespace
}  // namespace perdure::test
