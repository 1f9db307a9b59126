// `perdure journal`, as a user runs it.
#include <fcntl.h>
#include <unistd.h>

#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <future>
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>

#include "conformance/suite/cases.hpp"
#include "perdure/core/record.hpp"
#include "perdure/delivery/detail/ledger.hpp"
#include "perdure/journal/archive/archive.hpp"
#include "support/journal_rig.hpp"
#include "support/postgres_server.hpp"
#include "support/seccomp.hpp"

namespace perdure::test {
namespace {

using namespace detail;
using namespace detail::conformance;
using Json = nlohmann::json;

struct Deposited {
  std::int64_t cents = 0;
  std::string note{};
  PERDURE_RECORD("account.deposited", cents, note);
};

struct Measured {
  std::vector<Deposited> parts;
  std::map<std::string, double> rates;
  std::optional<bool> checked;
  PERDURE_RECORD("meter.measured", parts, rates, checked);
};

template <class Event>
TestEvent eventOf(const Event& event, Strings tags = {}) {
  return {encode(event), std::move(tags), &schemaOf<Event>()};
}

Process::Outcome journalCommand(Strings arguments, std::string_view input = {}) {
  arguments.insert(arguments.begin(), {PERDURE_COMMAND, "journal"});
  return runProgram(std::move(arguments), input);
}

std::string outputOf(const Strings& arguments, std::string_view input = {}) {
  Process::Outcome outcome = journalCommand(arguments, input);
  CAPTURE(arguments, outcome.errors, outcome.status);
  REQUIRE((outcome.status == 0 && outcome.errors.empty()));
  return std::move(outcome.output);
}

/// Throws unless each line is valid JSON.
std::vector<Json> parseLines(const std::string& output) {
  std::vector<Json> lines;
  std::istringstream stream(output);
  for (std::string line; std::getline(stream, line);) lines.push_back(Json::parse(line));
  return lines;
}

std::vector<Json> linesOf(const Strings& arguments) { return parseLines(outputOf(arguments)); }

bool refuses(const Strings& arguments, std::string_view words, std::string_view input = {}) {
  const Process::Outcome outcome = journalCommand(arguments, input);
  UNSCOPED_INFO(outcome.status << ": " << outcome.errors);
  return outcome.status == 1 && outcome.errors.starts_with("perdure: ") &&
         outcome.errors.find(words) != std::string::npos;
}

std::string contentsOf(const std::string& path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return contents.str();
}

/// Three deliveries, of which the first is settled, and a timer.
Strings sampleLedger(Timestamp time) {
  Ledger ledger(0);
  std::string frames;
  const std::uint64_t type = schemaOf<Deposited>().fingerprint();
  for (const std::uint64_t sequence : {1, 2, 3}) {
    const std::string to = (sequence == 3 ? std::string("\4east") : std::string(1, '\0')) + bob;
    const std::string message = encode(Deposited{static_cast<std::int64_t>(sequence)});
    Lane& lane = ledger.outbox.laneTo(Address(to));
    ledger.outbox.add(lane, {sequence, {7, 8}}, type, time, message).write(frames);
  }
  ledger.writeSettled(std::array<std::uint64_t, 1>{1}, frames);
  ledger.timers
      .set("interest", {4, {7, 8}}, time + std::chrono::hours(24), type, encode(Deposited{4}))
      .write(frames);
  Strings records;
  std::string_view rest = frames;
  for (RecordView record; takeRecord(rest, record);) records.emplace_back(record.payload);
  return records;
}

enum class StoreKind : std::uint8_t { Lmdb, Postgres };

auto storeKinds() {
#ifdef PERDURE_POSTGRES_BIN
  return Catch::Generators::values({StoreKind::Lmdb, StoreKind::Postgres});
#else
  return Catch::Generators::values({StoreKind::Lmdb});
#endif
}

struct JournalTool : JournalRig {
  std::string freshAddress([[maybe_unused]] StoreKind kind) {
#ifdef PERDURE_POSTGRES_BIN
    if (kind == StoreKind::Postgres) {
      return PostgresServer::shared().address(PostgresServer::shared().freshSchema());
    }
#endif
    return directory / ("store" + std::to_string(++stores));
  }

  static void fill(BlockingJournal& journal) {
    journal.write(
        {ada, {eventOf(Deposited{1}, {"money"}), eventOf(Deposited{2, "two"}, {"money"})}});
    journal.time += std::chrono::microseconds(1'000'005);
    journal.write({.key = ada,
                   .events = {eventOf(Deposited{-3, "\"\n\xc3\xa9"})},
                   .ledger = sampleLedger(journal.time),
                   .wake = atOnce});
    journal.write(
        {ActorKey::make("account", "adam"), {eventOf(Deposited{4, "needle"}, {"money"})}});
    journal.write({ActorKey::make("", "m\xff"),
                   {eventOf(Measured{{{5, "\xc3"}}, {{"a", 0.5}, {"b", NAN}}, {}}, {"\xfe"})}});
    const std::uint64_t epoch = journal.head(ada).epoch;
    journal.get(journal->saveSnapshot(ada, epoch, {1, &opaqueType(), ""}));
    journal.get(journal->saveSnapshot(ada, epoch, {3, &opaqueType(), noise(snapshotSize, 1)}));
    journal.get(journal->deleteEvents(ada, epoch, 1));
    journal.get(journal->deleteEvents(bob, journal.head(bob).epoch, 1));  // which creates no actor
  }

  std::string filledStore(StoreKind kind) {
    std::string address = freshAddress(kind);
    BlockingJournal journal = openBlocking(address);
    fill(journal);
    return address;
  }

  /// By way of LMDB, because each kind of journal cuts a snapshot into parts of its own size.
  std::string everythingIn(const std::string& address) {
    const std::string copy = freshAddress(StoreKind::Lmdb);
    outputOf({"import", copy, "-"}, outputOf({"export", address, "-"}));
    return outputOf({"export", copy, "-"});
  }

  static constexpr std::size_t snapshotSize = archiveItemSize + 7;
  TempDir directory;
  int stores = 0;
};

TEST_CASE("the command explains itself, and tells a wrong command line from a failure") {
  CHECK(runProgram({PERDURE_COMMAND, "--version"}).output.starts_with("perdure 0."));
  CHECK(outputOf({"--help"}).find("verify") != std::string::npos);
  CHECK(runProgram({PERDURE_COMMAND}).status == 2);
  for (const Strings& wrong :
       {Strings{}, Strings{"frob"}, Strings{"dump"}, Strings{"dump", "x", "--from", "-1"}}) {
    CHECK(journalCommand(wrong).status == 2);
  }
  const Process::Outcome extra =
      journalCommand({"list", "x", "postgresql://u:hunter2@127.0.0.1/d"});
  CHECK(extra.status == 2);
  CHECK(extra.errors.find("hunter2") == std::string::npos);
}

TEST_CASE_METHOD(JournalTool, "a journal that is not there is an error, and is not created") {
  const std::string address = freshAddress(GENERATE(storeKinds()));
  for (const char* command : {"list", "dump", "stats", "pending", "verify"}) {
    CHECK(refuses({command, address}, "no journal"));
  }
  CHECK(refuses({"export", address, directory / "file"}, "no journal"));
  CHECK(refuses({"backup", address, directory / "copy"}, "no journal"));
  CHECK(std::filesystem::is_empty(directory.path()));
}

TEST_CASE_METHOD(JournalTool, "a journal can be looked into while it is open") {
  const std::string address = freshAddress(GENERATE(storeKinds()));
  BlockingJournal journal = openBlocking(address);
  fill(journal);

  CHECK(Json(linesOf({"list", address})) == Json::parse(R"([
    {"kind":"", "name":{"hex":"6dff"}, "lastEvent":1, "deletedUpTo":0, "snapshots":[],
     "pending":false},
    {"kind":"account", "name":"ada", "lastEvent":3, "deletedUpTo":1, "snapshots":[3,1],
     "pending":true},
    {"kind":"account", "name":"adam", "lastEvent":1, "deletedUpTo":0, "snapshots":[],
     "pending":false}])"));
  CHECK(linesOf({"list", address, "--kind", "account"}).size() == 2);
  CHECK(refuses({"list", address, "--name", "ada"}, "give --kind too"));

  CHECK(Json(linesOf({"dump", address, "--kind", "account", "--name", "ada"})) == Json::parse(R"([
    {"kind":"account", "name":"ada", "number":2, "time":"2023-11-14T22:13:20.000000Z",
     "tags":["money"], "type":"account.deposited", "event":{"cents":2, "note":"two"}},
    {"kind":"account", "name":"ada", "number":3, "time":"2023-11-14T22:13:21.000005Z",
     "type":"account.deposited", "event":{"cents":-3, "note":"\"\n\u00e9"}}])"));
  const std::vector<Json> all = linesOf({"dump", address});
  REQUIRE(all.size() == 4);
  CHECK(all[0]["tags"] == Json::parse(R"([{"hex":"fe"}])"));
  CHECK(all[0]["event"] == Json::parse(R"({"parts":[{"cents":5, "note":{"hex":"c3"}}],
                                           "rates":[["a",0.5], ["b","nan"]], "checked":null})"));
  CHECK(linesOf({"dump", address, "--from", "3"}) == std::vector{all[2]});

  const std::vector<Json> pending = linesOf({"pending", address});
  REQUIRE(pending.size() == 3);
  CHECK(pending[0]["delivery"] == toString(publicId({2, {7, 8}})));
  CHECK(pending[0]["message"]["cents"] == 2);
  CHECK(pending[1]["to"] == Json::parse(R"({"peer":"east", "kind":"account", "name":"bob"})"));
  CHECK(pending[2] == Json::parse(R"({"kind":"account", "name":"ada", "timer":"interest",
    "due":"2023-11-15T22:13:21.000005Z", "type":"account.deposited",
    "message":{"cents":4, "note":""}})"));

  const Json stats = linesOf({"stats", address}).at(0);
  const Json counts = {{"actors", 3},        {"actorsPending", 1},           {"events", 4},
                       {"deletedEvents", 1}, {"ledgerRecords", 5},           {"snapshots", 2},
                       {"tags", 2},          {"snapshotBytes", snapshotSize}};
  for (const auto& count : counts.items()) CHECK(stats[count.key()] == count.value());
  CHECK(stats["usedBytes"] > snapshotSize);
  CHECK(stats["kinds"][1] == Json::parse(R"({"kind":"account", "actors":2, "events":3})"));
  CHECK(stats["types"][0]["events"] == 3);

  CHECK(Json(linesOf({"verify", address})) ==
        Json::parse(R"([{"problems":0, "actors":3, "records":9, "snapshots":2}])"));
}

TEST_CASE_METHOD(JournalTool, "dump goes on past an event that it cannot decode, and then fails") {
  const std::string address = freshAddress(StoreKind::Lmdb);
  openBlocking(address).write({ada, {{"\xff", {}, &schemaOf<Deposited>()}, eventOf(Deposited{2})}});
  const Process::Outcome outcome = journalCommand({"dump", address});
  const std::vector<Json> lines = parseLines(outcome.output);
  CHECK(outcome.status == 1);
  REQUIRE(lines.size() == 2);
  CHECK((lines[0].contains("error") && lines[0]["bytes"]["hex"] == "ff"));
  CHECK(lines[1]["event"]["cents"] == 2);
}

TEST_CASE_METHOD(JournalTool, "dump follows a journal and prints each event once") {
  const std::string address = freshAddress(GENERATE(storeKinds()));
  BlockingJournal journal = openBlocking(address);
  journal.write({ada, {eventOf(Deposited{1})}});
  Process dump({PERDURE_COMMAND, "journal", "dump", "--follow", address});
  for (std::int64_t cents = 1; cents <= 4; ++cents) {
    CHECK(Json::parse(dump.readLine().value())["event"]["cents"] == cents);
    // Large, so that the file outgrows what the follower first saw.
    journal.write(
        {cents % 2 == 0 ? ada : bob, {eventOf(Deposited{cents + 1, std::string(50'000, 'x')})}});
  }
}

TEST_CASE_METHOD(JournalTool, "export and import carry a whole store between any two journals") {
  const std::string from = filledStore(GENERATE(storeKinds()));
  const std::string to = freshAddress(GENERATE(storeKinds()));
  const std::string file = directory / "export";
  outputOf({"export", from, file});
  CHECK(refuses({"export", from, file}, "exists"));
  outputOf({"import", to, file});
  CHECK(refuses({"import", to, file}, "not empty"));
  CHECK((everythingIn(to) == everythingIn(from)));
  outputOf({"verify", to});

  BlockingJournal journal = openBlocking(to);
  CHECK(journal->storeId() == must(open(from))->storeId());
  CHECK(journal.get(journal->wakeEntries("account", {}, 9)).size() == 1);
  CHECK((journal.get(journal->loadSnapshot(ada, 3)).payload == noise(snapshotSize, 1)));
  journal.write({ada, {eventOf(Deposited{6}, {"money"})}});
  const std::vector<TaggedEvent> money = journal.tagged("money", 1);
  REQUIRE(money.size() == 3);
  CHECK((money[2].position == 4 && money[2].number == 4));
}

TEST_CASE_METHOD(JournalTool, "export works on a file system whose rename takes no flags") {
  const std::string from = filledStore(StoreKind::Lmdb);
  const std::string file = directory / "export";
  const auto onNfs = [&] {
    blockRenameFlags();
    return journalCommand({"export", from, file}).errors;
  };
  CHECK(std::async(std::launch::async, onNfs).get().empty());
  CHECK((contentsOf(file) == outputOf({"export", from, "-"})));
}

TEST_CASE_METHOD(JournalTool, "thousands of actors, tags and events are carried over whole") {
  const std::string from = freshAddress(StoreKind::Lmdb);
  BlockingJournal journal = openBlocking(from);
  const std::uint64_t epoch = journal.head(ada).epoch;
  std::vector<TestWrite> writes{{ada, std::vector<TestEvent>(5000, {noise(300, 1)})}};
  for (const std::string& name : numbered(1, 2000)) {
    writes.push_back({ActorKey::make("k", name), {{name, {name, "all"}}}, {}, Numbers{}, epoch});
  }
  REQUIRE(journal.await(journal.submit(writes)).empty());

  const std::string to = freshAddress(GENERATE(storeKinds()));
  outputOf({"import", to, "-"}, outputOf({"export", from, "-"}));
  CHECK((everythingIn(to) == everythingIn(from)));
  CHECK(linesOf({"verify", to}).at(0)["records"] == 7000);
}

TEST_CASE_METHOD(JournalTool, "a damaged or cut-off import leaves nothing behind") {
  const std::string file = outputOf({"export", filledStore(StoreKind::Lmdb), "-"});
  const std::string to = freshAddress(GENERATE(storeKinds()));
  std::string damaged = file;
  damaged[file.size() - 20] ^= 1;
  CHECK(refuses({"import", to, "-"}, "damaged at byte", damaged));
  CHECK(refuses({"import", to, "-"}, "cut off after " + std::to_string(file.size() - 1),
                file.substr(0, file.size() - 1)));
  CHECK(refuses({"list", to}, "no journal"));

  BlockingJournal journal = openBlocking(to);
  std::ofstream(directory / "export", std::ios::binary) << file;
  CHECK(journalCommand({"import", to, directory / "export"}).status == 1);
  journal.close();
#ifdef PERDURE_POSTGRES_BIN
  if (isPostgresAddress(to)) {
    PostgresServer::shared().awaitSql("select count(*) from pg_locks where locktype = 'advisory'",
                                      "0");
  }
#endif
  outputOf({"import", to, "-"}, file);
  CHECK(linesOf({"list", to}).size() == 3);
}

TEST_CASE_METHOD(JournalTool, "a backup of an open journal is a journal with the same contents") {
  const std::string address = freshAddress(GENERATE(storeKinds()));
  BlockingJournal journal = openBlocking(address);
  fill(journal);
  const std::string copy = directory / "copy";
  outputOf({"backup", address, copy});
  CHECK((everythingIn(copy) == everythingIn(address)));
  CHECK(refuses({"backup", address, copy}, "empty"));
  CHECK(openBlocking(copy).head(ada).last.events == 3);
}

TEST_CASE_METHOD(JournalTool, "verify names the actor that a flipped bit affects") {
  const std::string address = filledStore(StoreKind::Lmdb);
  std::string data = contentsOf(address + "/data.mdb");
  for (std::size_t at = 0; (at = data.find("needle", at)) != std::string::npos;) data[at] ^= 1;
  std::ofstream(address + "/data.mdb", std::ios::binary) << data;

  const Process::Outcome outcome = journalCommand({"verify", address});
  const std::vector<Json> lines = parseLines(outcome.output);
  CHECK(outcome.status == 1);
  REQUIRE(lines.size() >= 2);
  for (std::size_t index = 0; index + 1 < lines.size(); ++index)
    CHECK(lines[index]["name"] == "adam");
  CHECK(refuses({"export", address, directory / "file"}, "adam"));
  CHECK(std::distance(std::filesystem::directory_iterator(directory.path()), {}) == 1);
  CHECK(linesOf({"dump", address, "--kind", "account", "--name", "ada"}).size() == 2);
}

TEST_CASE_METHOD(JournalTool, "damage in LMDB's own pages is reported and never ends in a signal") {
  const std::string address = freshAddress(StoreKind::Lmdb);
  openBlocking(address).write({ada, {eventOf(Deposited{1}, {"money"})}});
  const std::string sound = contentsOf(address + "/data.mdb");
  const auto pageSize = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  int reported = 0;
  for (std::size_t page = 0; page < sound.size(); page += pageSize) {
    CAPTURE(page);
    std::string data = sound;
    data.replace(page + 12, 40, noise(40, page));
    std::ofstream(address + "/data.mdb", std::ios::binary) << data;
    const int status = journalCommand({"verify", address}).status;
    CHECK(status <= 1);
    CHECK(journalCommand({"dump", address}).status <= 1);
    reported += status;
  }
  CHECK(reported >= 3);
}

TEST_CASE_METHOD(JournalTool, "a crash within LMDB is reported as damage") {
  const std::string address = filledStore(StoreKind::Lmdb);
  Process dump({PERDURE_COMMAND, "journal", "dump", "--follow", address});
  REQUIRE(dump.readLine());
  // What is mapped and no longer in the file raises SIGBUS.
  std::filesystem::resize_file(address + "/data.mdb", 0);
  const Process::Outcome outcome = dump.wait();
  CHECK(outcome.status == 1);
  CHECK(outcome.errors.find("damage in LMDB's own pages") != std::string::npos);
}

TEST_CASE_METHOD(JournalTool, "a long command shows progress on a terminal, and wipes it") {
  const std::string address = filledStore(StoreKind::Lmdb);
  const int terminal = ::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
  REQUIRE((terminal >= 0 && ::grantpt(terminal) == 0 && ::unlockpt(terminal) == 0));
  Process command({PERDURE_COMMAND, "journal", "export", address, directory / "file"},
                  {.logFile = ::ptsname(terminal)});
  CHECK(command.wait().status == 0);
  std::string shown;
  for (char byte = 0; ::read(terminal, &byte, 1) == 1;) shown += byte;
  ::close(terminal);
  CHECK(shown.find("exporting: ") != std::string::npos);
  CHECK(shown.ends_with("\r\033[K"));
}

}  // namespace
}  // namespace perdure::test
