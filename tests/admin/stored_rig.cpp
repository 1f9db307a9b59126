#include "admin/stored_rig.hpp"

#include <fmt/format.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <thread>

#include "perdure/projection/projection.hpp"
#include "perdure/queue/queue.hpp"
#include "perdure/schedule/schedule.hpp"
#include "perdure/system/detail/at_rest.hpp"
#include "perdure/workflow/workflow.hpp"
#include "support/postgres_server.hpp"

namespace perdure::test::store {
namespace {

struct WriteNotes {
  Texts notes;
  PERDURE_RECORD("store.write", notes);
};
struct SendNotes {
  Place to;
  Texts notes;
};
struct Remind {
  std::string key;
  Timestamp due;
};
struct Snap {
  std::uint64_t deleteUpTo = 0;
};

class Clerk : public PersistentActor<Notes, Messages<Note, WriteNotes, SendNotes, Remind, Snap>> {
 public:
  Task<Result<void>> handle(Note note) {
    if (note.text != "fail") co_await persist(note);
    if (note.text == "fail" || note.text == "half")
      co_return fail(ErrorCode::Unavailable, "no ink");
    co_return {};
  }
  Task<void> handle(WriteNotes write) {
    Batch batch;
    for (const std::string& text : write.notes) batch.add(event<Note>(text));
    co_await persist(batch);
  }
  Task<void> handle(SendNotes send) {
    const std::string kind =
        send.to.peer.empty() ? send.to.kind : send.to.peer + "/" + send.to.kind;
    const auto to = system().entities<Messages<Note>>(kind)[send.to.id];
    Batch batch;
    for (const std::string& text : send.notes) batch.add(deliver<Note>(to, text));
    co_await persist(batch);
  }
  Task<void> handle(Remind remind) {
    co_await persist(schedule<Note>(remind.key, remind.due, "fail"));
  }
  Task<Result<void>> handle(Snap snap) {
    PERDURE_CHECK(co_await saveSnapshot());
    co_return co_await deleteEvents(snap.deleteUpTo);
  }
};

struct Errand {
  bool waits = false;
  PERDURE_RECORD("store.errand", waits);
};

Task<Result<std::string>> fetch() { co_return "parcel"; }

class Runner : public Workflow<Errand, Signals<Note>> {
 public:
  Flow<Result<void>> run(Errand errand) {
    PERDURE_CHECK(co_await step("fetch", [](Attempt) { return fetch(); }));
    PERDURE_CHECK(co_await step("carry", [](Attempt) { return fetch(); }));
    if (errand.waits) co_await receive<Note>(std::chrono::hours(72));
    co_return {};
  }
};

ActorRef<Clerk> clerkOf(System& system, const std::string& id) {
  return id == "chief" ? system.remote<Clerk>("/chief") : system.entities<Clerk>("clerk")[id];
}

std::string bytesOf(const std::filesystem::path& file) {
  std::ostringstream bytes;
  bytes << std::ifstream(file, std::ios::binary).rdbuf();
  return bytes.str();
}

}  // namespace

#ifdef PERDURE_POSTGRES_BIN
std::vector<Site::Sort> Site::sorts() { return {Sort::Directory, Sort::Postgres}; }
#else
std::vector<Site::Sort> Site::sorts() { return {Sort::Directory}; }
#endif

Site::Site([[maybe_unused]] Sort sort) : address(scratch / "journal") {
#ifdef PERDURE_POSTGRES_BIN
  if (sort == Sort::Directory) return;
  schema_ = PostgresServer::shared().freshSchema();
  address = PostgresServer::shared().address(schema_);
#endif
}

void Site::damage(const std::string& text) const {
#ifdef PERDURE_POSTGRES_BIN
  if (!isDirectory()) {
    PostgresServer::shared().sql(fmt::format(
        "update {0}.runs set frames = overlay(frames placing '#' from position('{1}' in frames)) "
        "where position('{1}' in frames) > 0",
        schema_, text));
    return;
  }
#endif
  const std::string file = address + "/data.mdb";
  const std::string bytes = bytesOf(file);
  std::fstream out(file, std::ios::in | std::ios::out | std::ios::binary);
  for (auto at = bytes.find(text); at != std::string::npos; at = bytes.find(text, at + 1)) {
    out.seekp(static_cast<std::streamoff>(at)).put('#');
  }
}

std::string Site::contents() const {
#ifdef PERDURE_POSTGRES_BIN
  if (!isDirectory()) {
    return PostgresServer::shared().sql(
        fmt::format("select md5(schema_to_xml('{}', true, false, '')::text)", schema_));
  }
#endif
  std::map<std::string, std::size_t> digests;
  for (const auto& file : std::filesystem::directory_iterator(address)) {
    const std::string name = file.path().filename();
    digests[name] = name == "lock.mdb" ? 0 : std::hash<std::string>()(bytesOf(file));
  }
  std::string all;
  for (const auto& [name, digest] : digests) all += fmt::format("{} {}\n", name, digest);
  return all;
}

Options quietOptions(const std::string& journal) {
  return {.journal = journal, .log = [](LogLevel, std::string_view) {}};
}

Program::Program(const Options& options) : system(must(System::start(options))) {
  system->host<Clerk>("clerk");
  system->spawn<Clerk>("chief");
}

void Program::write(const std::string& id, const Texts& notes) const {
  must(system->blockOn(clerkOf(*system, id).ask<WriteNotes>(notes)));
}

void Program::writeWithKey(const std::string& id) const {
  const Texts notes{"keyed"};
  must(system->blockOn(clerkOf(*system, id).withKey("once").ask<WriteNotes>(notes)));
}

void Program::send(const std::string& id, const Place& to, const Texts& notes) const {
  must(system->blockOn(clerkOf(*system, id).ask<SendNotes>(to, notes)));
}

void Program::remind(const std::string& id, const std::string& key, Timestamp due) const {
  must(system->blockOn(clerkOf(*system, id).ask<Remind>(key, due)));
}

void Program::snapshot(const std::string& id, std::uint64_t deleteUpTo) const {
  must(system->blockOn(clerkOf(*system, id).ask<Snap>(deleteUpTo)));
}

void Program::addLibraryActors() const {
  const auto errands = hostWorkflow<Runner>(*system, "errand");
  must(system->blockOn(errands["done"].start<Errand>(false)));
  must(system->blockOn(errands["done"].result()));
  must(system->blockOn(errands["waiting"].start<Errand>(true)));
  awaitThat([&] { return !must(system->blockOn(listRuns(*system, RunState::Waiting))).empty(); });

  const Schedules schedules = hostSchedules(*system);
  for (const char* name : {"paused", "removed", "yearly"}) {
    const auto action = ScheduleAction::start<Errand>(errands, false);
    must(system->blockOn(schedules[name].declare(Timing::every(std::chrono::years(1)), action)));
  }
  must(system->blockOn(schedules["paused"].pause()));
  must(system->blockOn(schedules["removed"].remove()));

  write("ada", {"for the tally"});
  must(system->blockOn(must(projection::intoState<Notes>(*system, "tally", "notes")).caughtUp()));

  const auto broker = must(queue::spawnBroker(*system, "post", {.defaults = {.maxAttempts = 1}}));
  for (const char* body : {"first dead letter", "second dead letter"}) {
    must(system->blockOn(broker.ask<queue::Enqueue>("mail", body, "key")));
    const auto received = must(system->blockOn(broker.ask<queue::Receive>("mail")));
    const std::vector receipts{received.at(0).receipt};
    must(system->blockOn(broker.ask<queue::Release>(receipts)));
  }
  must(system->blockOn(broker.ask<queue::Enqueue>("mail", "still ready")));
}

std::unique_ptr<System> atRest(const std::string& journal) {
  return must(detail::openAtRest(quietOptions(journal)));
}

void awaitThat(const std::function<bool()>& holds) {
  for (int tries = 0; !holds(); ++tries) {
    if (tries == 6000) throw std::runtime_error("a condition never came to hold");
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

Timestamp inYear(int year) { return std::chrono::sys_days(std::chrono::year(year) / 1 / 1); }

std::string textOf(const AnyValue& note) { return must(note.as<Note>()).text; }

}  // namespace perdure::test::store
