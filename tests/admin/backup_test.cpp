// Backups from inside a running program, and the admin server's files in a journal's directory.
#include "perdure/admin/detail/backup.hpp"

#include <atomic>
#include <filesystem>
#include <fstream>
#include <future>

#include "admin/stored_rig.hpp"
#include "perdure/journal/archive/archive.hpp"
#include "perdure/journal/embedded/salvage.hpp"
#include "perdure/runtime/sleep.hpp"
#include "perdure/runtime/when.hpp"
#include "support/journal_rig.hpp"

namespace perdure::test::store {
namespace {

namespace fs = std::filesystem;

std::uint64_t lastEventIn(const std::string& journal) {
  const auto system = atRest(journal);
  return must(system->blockOn(stored::actor(*system, "clerk", "ada"))).lastEvent;
}

std::size_t adminFilesIn(const std::string& directory) {
  return std::ranges::count_if(fs::directory_iterator(directory), [](const auto& file) {
    return file.path().filename().string().starts_with("admin");
  });
}

std::string withAdminFiles(const std::string& directory) {
  fs::create_directories(directory);
  for (const char* name : {"admin.token", "admin-read.token", "admin.url", "admin.url.tmp"}) {
    std::ofstream(fs::path(directory) / name) << "secret";
  }
  return directory;
}

Task<void> untilBegun(std::string directory, System* toStop) {
  while (!fs::exists(directory + "/unfinished.mdb")) co_await yield();
  if (toStop == nullptr) co_return;
  toStop->requestStop();
  co_await sleep(std::chrono::hours(1));
}

Task<void> backUpInto(Result<void>& outcome, System& system, std::string directory) {
  auto backingUp = backUp(system, std::move(directory));
  outcome = co_await backingUp;
}

/// Once the copy has begun, it cancels the task or asks the system to stop.
Task<Result<void>> interruptedBackup(System& system, std::string directory, bool byStop) {
  Result<void> outcome;
  auto racing = whenAny(backUpInto(outcome, system, directory),
                        untilBegun(directory, byStop ? &system : nullptr));
  co_await racing;
  co_return outcome;
}

TEST_CASE("a backup holds every write acknowledged before it, while writes go on") {
  const Site site(GENERATE(from_range(Site::sorts())));
  const Program program(site.address);
  std::atomic<std::uint64_t> written = 0;
  std::atomic<bool> enough = false;
  auto writer = std::async(std::launch::async, [&] {
    for (; !enough; ++written) program.write("ada", {"note"});
  });
  awaitThat([&] { return written >= 20; });
  const std::uint64_t before = written;
  const std::string backup = site.scratch / "backups/first";
  const Result<void> made = program.system->blockOn(backUp(*program.system, backup));
  enough = true;
  writer.get();
  must(made);
  const std::uint64_t held = lastEventIn(backup);
  CHECK((held >= before && held <= written));

  CHECK(failsWith(program.system->blockOn(backUp(*program.system, backup)), ErrorCode::Invalid,
                  "empty"));
  Program(backup).write("ada", {"after a restore"});
  CHECK(lastEventIn(backup) == held + 1);
  program.write("ada", {"and the original goes on"});
}

TEST_CASE("a backup that is cancelled, or meets a stop, ends early and leaves nothing") {
  const Site site(GENERATE(from_range(Site::sorts())));
  const bool byStop = GENERATE(false, true);
  Program(site.address).write("ada", Texts(4, std::string(1 << 20, 'x')));
  // A backup may be done before the interruption comes.
  for (int attempt = 0;; ++attempt) {
    REQUIRE(attempt < 50);
    const Program program(site.address);
    const std::string backup = site.scratch / std::to_string(attempt);
    const auto outcome =
        program.system->blockOn(interruptedBackup(*program.system, backup, byStop));
    CHECK(fs::exists(backup) == outcome.has_value());
    if (outcome) continue;
    CHECK(codeOf(outcome) == (byStop ? ErrorCode::Stopped : ErrorCode::Cancelled));
    return;
  }
}

TEST_CASE("a backup that meets damage fails, and leaves nothing") {
  const Site site(GENERATE(from_range(Site::sorts())));
  Program(site.address).write("ada", {"to be damaged"});
  site.damage("to be damaged");
  const Program program(site.address);
  const std::string backup = site.scratch / "backup";
  CHECK(codeOf(program.system->blockOn(backUp(*program.system, backup))) == ErrorCode::Corrupt);
  CHECK_FALSE(fs::exists(backup));
}

TEST_CASE("the admin server's files are in no backup, and in nobody's way") {
  const Site site;
  const std::string backup = site.scratch / "backup";
  {
    const Program program(withAdminFiles(site.address));
    program.write("ada", {"one"});
    must(program.system->blockOn(backUp(*program.system, backup)));
  }
  CHECK(adminFilesIn(backup) == 0);

  JournalRig rig;
  rig.options.readOnly = true;
  const std::string restored = withAdminFiles(site.scratch / "restored");
  must(must(detail::openLmdbJournal(backup, rig.options, rig.loop.platform(), rig.logger))
           ->backup(restored));
  const std::string imported = withAdminFiles(site.scratch / "imported");
  must(must(detail::openLmdbSource(backup))->scan({}, *must(detail::openLmdbRestorer(imported))));
  const std::string salvaged = withAdminFiles(site.scratch / "salvaged");
  must(detail::salvageLmdbJournal(site.address, salvaged, {}));
  for (const std::string& directory : {restored, imported, salvaged}) {
    CHECK((lastEventIn(directory) == 1 && adminFilesIn(directory) == 4));
  }

  fs::remove(site.address + "/data.mdb");
  CHECK(failsWith(System::start(quietOptions(site.address)), ErrorCode::Corrupt, "is missing"));
}

}  // namespace
}  // namespace perdure::test::store
