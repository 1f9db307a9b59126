// Erasure and salvage as a user meets them: a program with actors, and the journal tool.
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "perdure/system/system.hpp"
#include "support/catch.hpp"
#include "support/postgres_server.hpp"
#include "support/process.hpp"
#include "support/temp_dir.hpp"

namespace perdure::test::erasure {
namespace {

struct Noted {
  std::string text;
  PERDURE_RECORD("noted", text);
};
/// The second takes the place of the first.
struct Correct {
  std::string wrong;
  std::string right;
};
struct Forget {};
struct Remind {
  std::string text;
};
struct Recite {
  using Reply = std::string;
};

struct Note {
  using Events = perdure::Events<Noted>;
  std::string text;
  void apply(const Noted& event) { text = event.text; }
  PERDURE_RECORD("note", text);
};

struct Notebook : PersistentActor<Note, Messages<Noted, Correct, Forget, Remind, Recite>> {
  Task<void> handle(Noted noted) { co_await persist(noted); }
  Task<void> handle(Correct correct) {
    const Noted wrong{correct.wrong};
    const Noted right{correct.right};
    co_await persist(wrong, right);
  }
  Task<Result<void>> handle(Forget) {
    PERDURE_CHECK(co_await saveSnapshot());
    co_return co_await deleteEvents(lastEventNumber() - 1);
  }
  Task<void> handle(Remind remind) {
    const Noted later{remind.text};
    co_await persist(schedule("reminder", now() + std::chrono::hours(1000), later));
  }
  Task<std::string> handle(Recite) { co_return state().text; }
};

struct Program {
  explicit Program(const std::string& journal) {
    Options options;
    options.journal = journal;
    options.log = [](auto&&...) {};
    system = must(System::start(std::move(options)));
    notebooks = system->host<Notebook>("notebook");
  }

  template <class Message, class... Fields>
  auto ask(const std::string& name, Fields... fields) {
    return system->blockOn((*notebooks)[name].ask<Message>(fields...));
  }
  void storeAndDelete(const std::string& text) {
    must(ask<Correct>("ada", text, "kept"));
    must(ask<Forget>("ada"));
  }

  std::unique_ptr<System> system;
  std::optional<Entities<Notebook>> notebooks;
};

Process::Outcome tool(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), {PERDURE_COMMAND, "journal"});
  return runProgram(std::move(arguments));
}

std::string succeeds(const std::vector<std::string>& arguments) {
  const Process::Outcome outcome = tool(arguments);
  CAPTURE(arguments, outcome.errors);
  REQUIRE(outcome.status == 0);
  return outcome.output;
}

bool failsSaying(const std::vector<std::string>& arguments, std::string_view words) {
  const Process::Outcome outcome = tool(arguments);
  UNSCOPED_INFO(outcome.errors);
  return outcome.status == 1 && outcome.errors.find(words) != std::string::npos;
}

std::string bytesOf(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

bool filesHold(const std::string& directory, std::string_view text) {
  return std::ranges::any_of(std::filesystem::directory_iterator(directory), [&](const auto& file) {
    return file.path().filename() != "lock.mdb" &&
           bytesOf(file.path()).find(text) != std::string::npos;
  });
}

void flipBitsIn(const std::string& store, std::string_view text) {
  std::string data = bytesOf(store + "/data.mdb");
  for (std::size_t at = 0; (at = data.find(text, at)) != std::string::npos;) data[at] ^= 1;
  std::ofstream(store + "/data.mdb", std::ios::binary) << data;
}

TEST_CASE("a running program erases what it has deleted, and its backups never hold that") {
  const TempDir directory;
  const std::string store = directory / "store";
  Program program(store);
  program.storeAndDelete("to be forgotten");
  REQUIRE(filesHold(store, "to be forgotten"));
  succeeds({"backup", store, directory / "copy"});
  CHECK(!filesHold(directory / "copy", "to be forgotten"));
  CHECK(succeeds({"export", store, "-"}).find("to be forgotten") == std::string::npos);
  CHECK(failsSaying({"erase", store}, "open for writing"));
  CHECK(failsSaying({"compact", store}, "open for writing"));

  must(program.system->blockOn(program.system->eraseDeleted()));
  CHECK(!filesHold(store, "to be forgotten"));
  CHECK(must(program.ask<Recite>("ada")) == "kept");
}

TEST_CASE("the tool erases and compacts a stopped store, in the same generation") {
  const TempDir directory;
  const std::string store = directory / "store";
  for (const char* command : {"erase", "compact"}) {
    CHECK(failsSaying({command, store}, "no journal"));
  }
  Program(store).storeAndDelete(std::string(1 << 20, 'x') + "to be forgotten");
  REQUIRE(filesHold(store, "to be forgotten"));
  succeeds({"erase", store});
  CHECK(!filesHold(store, "to be forgotten"));
  const auto sizes = nlohmann::json::parse(succeeds({"compact", store}));
  CHECK((sizes["before"] > 1 << 20 && sizes["after"] < 1 << 18));

  CHECK(must(Program(store).ask<Recite>("ada")) == "kept");
  const auto stats = nlohmann::json::parse(succeeds({"stats", store}));
  CHECK((stats["generation"] == 0 && stats["copy"] == false));
}

#ifdef PERDURE_POSTGRES_BIN
TEST_CASE("on PostgreSQL an erasure cuts deleted events out of a row that stays") {
  PostgresServer& server = PostgresServer::shared();
  const std::string schema = server.freshSchema();
  const std::string address = server.address(schema);
  const auto rowsWith = [&](const std::string& text) {
    return server.sql("select count(*) from " + schema + ".runs where position('" + text +
                      "'::bytea in frames) > 0");
  };
  Program program(address);
  program.storeAndDelete("first secret");
  REQUIRE(rowsWith("first secret") == "1");
  must(program.system->blockOn(program.system->eraseDeleted()));
  CHECK(rowsWith("first secret") == "0");
  program.storeAndDelete("second secret");
  succeeds({"erase", address});
  CHECK((rowsWith("second secret") == "0" && rowsWith("kept") == "1"));
  succeeds({"verify", address});
  CHECK(failsSaying({"compact", address}, "VACUUM"));
}
#endif

TEST_CASE("after a salvage, an actor has its exact state or an error that names what is lost") {
  const TempDir directory;
  const std::string store = directory / "store";
  for (const char* text : {"one", "damaged", "three"}) {
    Program program(store);
    for (const char* name : {"ada", "bob"}) must(program.ask<Noted>(name, text));
  }
  {
    Program program(store);
    must(program.ask<Correct>("bob", "four", "five"));
    must(program.ask<Forget>("bob"));
    must(program.ask<Noted>("cy", "sound"));
    must(program.ask<Remind>("cy", "damaged"));
  }
  succeeds({"erase", store});
  flipBitsIn(store, "damaged");
  CHECK(failsSaying({"backup", store, directory / "copy"}, "perdure journal salvage"));
  CHECK(failsSaying({"export", store, directory / "file"}, "perdure journal salvage"));

  CHECK(succeeds({"salvage", store, directory / "strict"}) ==
        R"({"kind":"notebook","name":"ada","lost":"events","first":2,"last":2}
{"kind":"notebook","name":"cy","lost":"ledger","first":1,"last":1}
{"losses":2,"mended":0}
)");
  succeeds({"verify", directory / "strict"});
  succeeds({"export", directory / "strict", "-"});
  Program strict(directory / "strict");
  CHECK(failsWith(strict.ask<Recite>("ada"), ErrorCode::Invalid, "event 2: its type perdure.lost"));
  CHECK(must(strict.ask<Recite>("bob")) == "five");
  CHECK(failsWith(strict.ask<Recite>("cy"), ErrorCode::Corrupt, "ledger record 1 is lost"));

  succeeds({"salvage", store, directory / "lenient", "--accept-ledger-loss"});
  CHECK(must(Program(directory / "lenient").ask<Recite>("cy")) == "sound");
}

}  // namespace
}  // namespace perdure::test::erasure
