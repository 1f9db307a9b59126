// A journal whose files are removed or replaced, and the directories that may take a new one.
#include <filesystem>

#include "journal/child.hpp"
#include "journal/disk_spy.hpp"
#include "journal/rig.hpp"
#include "perdure/journal/archive/archive.hpp"
#include "perdure/journal/embedded/lmdb/store.hpp"
#include "support/temp_dir.hpp"

namespace perdure::test {
namespace {

void runIn(const TempDir& directory, const std::string& script) {
  const auto outcome = runProgram({"/bin/sh", "-ec", "cd \"$0\"; " + script, directory.path()});
  CAPTURE(script, outcome.errors);
  REQUIRE(outcome.status == 0);
}

void commitValue(KeyValueStore& store, const std::string& value) {
  WriteTransaction& change = store.beginWrite();
  change.put("key", value);
  change.commit();
}

template <class F>
bool failsFatally(const F& step) {
  try {
    step();
  } catch (const StoreFailure& failure) {
    return failure.effect() == StoreFailure::Effect::Fatal;
  }
  return false;
}

TEST_CASE("a directory that has lost its data file is no new journal, but takes an import") {
  const std::string loss = GENERATE("rm db/data.mdb", "rm db/*.mdb", "rm db/*; touch db/lock.mdb",
                                    "rm db/*; touch db/log.0", "rm db/*; touch db/log.1",
                                    "rm -r db; cp -a saved db; rm db/data.mdb");
  CAPTURE(loss);
  const TempDir directory;
  Rig rig(1);
  must(rig.open(directory / "db"));
  must(rig.write("a", {{"x"}}));
  must(rig->backup(directory / "saved"));
  rig.close();
  runIn(directory, loss);

  for (int again = 0; again < 2; ++again) {
    CHECK(failsWith(rig.open(directory / "db"), ErrorCode::Corrupt, "data.mdb is missing"));
    CHECK(failsWith(openLmdbSource(directory / "db"), ErrorCode::NotFound, "data.mdb is missing"));
    CHECK(openLmdbRestorer(directory / "db").has_value());  // and given up
  }
  const auto source = must(openLmdbSource(directory / "saved"));
  must(source->scan({}, *must(openLmdbRestorer(directory / "db"))));
  runIn(directory, "test ! -e db/log.0; test ! -e db/log.1");
  must(rig.open(directory / "db"));
  CHECK(rig.head("a").last.events == 1);
}

TEST_CASE("a fresh volume, or one where a creation was cut short, takes a journal or a backup") {
  const TempDir directory;
  runIn(directory, "mkdir -p db/lost+found saved/lost+found");
  if (GENERATE(false, true)) {
    runIn(directory, "for d in db saved; do touch $d/writer.lock; echo x >$d/unfinished.mdb; done");
  }
  Rig rig(1);
  must(rig.open(directory / "db"));
  must(rig.write("a", {{"x"}}));
  must(rig->backup(directory / "saved"));

  runIn(directory, "mkdir -p used/lost+found; touch used/notes file");
  for (const char* taken : {"saved", "used", "file"}) {
    CHECK(failsWith(rig->backup(directory / taken), ErrorCode::Invalid, "not an empty directory"));
  }
  must(rig.open(directory / "saved"));
  CHECK(rig.head("a").last.events == 1);
}

TEST_CASE("a journal that is removed or replaced while it runs acknowledges nothing more") {
  const std::string change =
      GENERATE("rm -r db", "rm db/data.mdb", "mv db moved", "rm -r db; mv saved db",
               "mv db moved; mv saved db", "mv saved/data.mdb db", "mv db moved; touch db",
               "rm link", "ln -sfn saved link");
  CAPTURE(change);
  const TempDir directory;
  runIn(directory, "mkdir db; ln -s db link");
  Rig rig(1);
  must(rig.open(directory / "link"));
  must(rig.write("a", {{"x"}}));
  must(rig->backup(directory / "saved"));
  Rig follower(2);
  must(follower.open(directory / "link", {.readOnly = true}));
  runIn(directory, change);
  CHECK(failsWith(follower->refresh(), ErrorCode::Unavailable, "while the journal was open"));
  CHECK(
      failsWith(rig.write("a", {{"y"}}), ErrorCode::OutcomeUnknown, "while the journal was open"));
  CHECK(failsWith(rig.write("a", {{"y"}}), ErrorCode::Stopped));
}

TEST_CASE("a store whose file is written over commits nothing more, and leaves that file alone") {
  const TempDir directory;
  const auto store = must(lmdb::openForWriting(directory.path(), 1 << 20));
  for (int i = 0; i < 10; ++i) commitValue(*store, "old");
  std::string other = readFile(directory / "data.mdb");
  commitValue(*store, "new");
  other.resize(GENERATE(0U, 8192U, 1U << 20));
  writeFile(directory / "data.mdb", other);
  CHECK(failsFatally([&] { commitValue(*store, "newer"); }));
  CHECK((readFile(directory / "data.mdb") == other));
}

TEST_CASE("a store that is removed in the middle of a commit does not call it durable") {
  const TempDir directory;
  const auto store = must(lmdb::openForWriting(directory.path(), 1 << 20));
  DiskSpy spy(directory / "data.mdb");
  spy.onCall([&](DiskSpy::Call) {
    std::filesystem::remove(directory / "data.mdb");
    return 0;
  });
  CHECK(failsFatally([&] { commitValue(*store, "x"); }));
  CHECK(failsFatally([&] { store->checkInPlace(); }));
}

TEST_CASE("a store stays in place when its files are touched or the working directory changes") {
  const TempDir directory;
  const std::filesystem::path before = std::filesystem::current_path();
  std::filesystem::current_path(directory.path());
  const auto store = lmdb::openForWriting("db", 1 << 20);
  std::filesystem::current_path(before);
  runIn(directory, "touch db/*; chmod 640 db/*; ln db/data.mdb linked; cp -a db copied");
  CHECK_NOTHROW(commitValue(*must(store), "x"));
}

TEST_CASE("the files of the log are made private with the others") {
  const TempDir directory;
  runIn(directory, "touch log.0 log.1; chmod 644 log.0 log.1");
  CHECK(lmdb::makeFilesPrivate(directory.path()));
  runIn(directory, "test -z \"$(find log.0 log.1 -perm /077)\"");
}

TEST_CASE("a writer removes the copy that a killed compaction has left") {
  const TempDir directory;
  Rig rig(1);
  must(rig.open(directory.path()));
  writeFile(directory / "unfinished.mdb", "half a copy");
  must(rig.open(directory.path()));
  CHECK_FALSE(std::filesystem::exists(directory / "unfinished.mdb"));
}

}  // namespace
}  // namespace perdure::test
