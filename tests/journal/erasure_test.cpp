// Deleted data leaves the real files: by a backup, an erasure or a compaction.
#include <fmt/format.h>

#include <filesystem>
#include <fstream>
#include <map>

#include "journal/disk_spy.hpp"
#include "journal/secrets.hpp"
#include "perdure/journal/embedded/compaction.hpp"
#include "perdure/journal/embedded/lmdb/store.hpp"
#include "perdure/runtime/timeout.hpp"
#include "support/process.hpp"
#include "support/temp_dir.hpp"

namespace perdure::test {
namespace {

struct DeletedSecrets {
  explicit DeletedSecrets(std::uint64_t seed = 0) : random(seed), rig(seed) {
    if (seed % 2 == 1) {
      options.blockSize = std::size_t{512} << random.below(3);
      options.checkpointHeads = 4;
      options.sliceBytes = 4096;
      options.reclaimSlack = 50'000;
    }
    must(rig.open(store, options));
    storeAndDeleteSecrets(rig, model, random);
    REQUIRE(anyFileHoldsSecret(store));
  }

  /// Gives the erasure time, and says whether it is still waiting.
  bool keepsWaiting(const std::shared_ptr<Outcome<void>>& erasing) {
    int turns = 0;
    rig.eventually([&] { return erasing->ready() || ++turns == 2000; });
    return !erasing->ready();
  }

  Result<Compaction> compact(const ProgressCallback& progress = {}) {
    Logger silent([](auto&&...) {}, LogLevel::Error, [] { return Duration(); });
    return compactLmdbJournal(store, rig.platform(), silent, progress);
  }

  /// Flips a bit wherever the closed store has `text`.
  void damage(std::string_view text) {
    rig.close();
    std::string file = readFile(store + "/data.mdb");
    REQUIRE(file.find(text) != std::string::npos);
    for (std::size_t at = 0; (at = file.find(text, at)) != std::string::npos;) file[at] ^= 1;
    writeFile(store + "/data.mdb", file);
  }

  TempDir directory;
  const std::string store = directory / "store";
  Random random;
  Rig rig;
  Model model;
  BlockJournalOptions options{.maxBytes = 32 << 20};
};

TEST_CASE("a backup holds nothing that was deleted, and all else") {
  DeletedSecrets test(GENERATE(0U, 1U));
  must(test.rig->backup(test.directory / "copy"));
  CHECK(!anyFileHoldsSecret(test.directory / "copy"));
  must(test.rig.open(test.directory / "copy", test.options));
  requireTheRestIsKept(test.rig, test.model, test.random);
  runWorkload(test.rig, test.model, test.random, 20);
  must(test.rig.open(test.directory / "copy", test.options));
  requireTheRestIsKept(test.rig, test.model, test.random);
}

TEST_CASE("an erasure leaves deleted data in no file, while writes go on and after") {
  const auto seed = GENERATE(range(0U, 4U));
  CAPTURE(seed);
  DeletedSecrets test(seed);
  Rig& rig = test.rig;
  writeFile(test.store + "/unfinished.mdb", secretText(100));
  // A commit that failed may have written past the last page.
  std::ofstream(test.store + "/data.mdb", std::ios::app)
      << std::string(1 << 20, '\0') << secretText(4096);
  const auto first = rig.start(rig->eraseDeleted());
  while (seed >= 2 && !first->ready()) runWorkload(rig, test.model, test.random, 1);
  must(rig.finish(first));
  CHECK(!anyFileHoldsSecret(test.store));
  runWorkload(rig, test.model, test.random, 30);
  CHECK(!anyFileHoldsSecret(test.store));
  requireTheRestIsKept(rig, test.model, test.random);

  must(rig.open(test.store, test.options));
  CHECK(rig->generation() == Generation());
  requireTheRestIsKept(rig, test.model, test.random);
}

TEST_CASE("reads and writes on other threads go on through an erasure", "[threads]") {
  const TempDir directory;
  Random random(5);
  Model model;
  Rig rig;
  must(rig.open(directory.path(), {.maxBytes = 32 << 20, .blockSize = 2000}));
  storeAndDeleteSecrets(rig, model, random);
  const auto erasing = rig.start(rig->eraseDeleted());
  while (!erasing->ready()) {
    runWorkload(rig, model, random, 1);
    REQUIRE(must(rig.run(rig->readIndex({"index"}, 100))).size() == 100);
  }
  must(rig.finish(erasing));
  CHECK(!anyFileHoldsSecret(directory.path()));
  requireTheRestIsKept(rig, model, random);
}

TEST_CASE("a call that comes during an erasure is not served by it") {
  DeletedSecrets test;
  Rig& rig = test.rig;
  must(rig.write("late", {{secretText(100)}}));
  auto reader = must(lmdb::openForReading(test.store))->beginRead();
  const auto early = rig.start(rig->eraseDeleted());
  REQUIRE(test.keepsWaiting(early));
  must(rig.deleteEvents("late", 1));
  const std::array late{rig.start(rig->eraseDeleted()), rig.start(rig->eraseDeleted())};
  reader.reset();
  must(rig.finish(late[1]));
  CHECK(!anyFileHoldsSecret(test.store));
  must(rig.finish(late[0]));
  must(rig.finish(early));
}

TEST_CASE("an erasure waits for an older reader, whose view stays whole, or is cancelled") {
  DeletedSecrets test;
  const auto store = must(lmdb::openForReading(test.store));
  auto view = store->beginRead();
  const auto contents = [&] {
    std::string all;
    for (auto entry = view->atOrAfter("a"); entry; entry = view->next(*entry)) all += entry->value;
    return all;
  };
  const std::string before = contents();
  REQUIRE(holdsSecret(before));
  CHECK(failsWith(test.rig.run(timeout(std::chrono::seconds(10), test.rig->eraseDeleted())),
                  ErrorCode::TimedOut));
  const auto erasing = test.rig.start(test.rig->eraseDeleted());
  CHECK(test.keepsWaiting(erasing));
  runWorkload(test.rig, test.model, test.random, 5);
  CHECK((contents() == before));
  view.reset();
  must(test.rig.finish(erasing));
  CHECK(!anyFileHoldsSecret(test.store));
}

TEST_CASE("an erasure waits for a reader in another process, until that is killed") {
  DeletedSecrets test;
  std::optional<Process> reader;
  reader.emplace(std::vector<std::string>{PERDURE_JOURNAL_CHILD, "reader", test.store});
  REQUIRE(reader->readLine() == "open");
  const auto erasing = test.rig.start(test.rig->eraseDeleted());
  CHECK(test.keepsWaiting(erasing));
  reader.reset();
  must(test.rig.finish(erasing));
  CHECK(!anyFileHoldsSecret(test.store));
}

TEST_CASE("a power cut during an erasure loses nothing, and one after it brings nothing back") {
  DeletedSecrets test(2);
  Rig& rig = test.rig;
  must(rig.open(test.store, {.maxBytes = 32 << 20, .reclaim = false}));
  const DiskSpy spy(test.store + "/data.mdb");
  must(rig.run(rig->eraseDeleted()));
  const std::size_t steps = spy.steps();
  for (int cut = 0; cut < 5; ++cut) CHECK(!holdsSecret(spy.imageAfter(steps, test.random)));
  for (std::size_t cut = 0; cut < steps; cut += 1 + test.random.below(steps / 6)) {
    CAPTURE(cut);
    const TempDir other;
    writeFile(other / "data.mdb", spy.imageAfter(cut, test.random));
    must(rig.open(other.path(), test.options));
    must(rig.run(rig->eraseDeleted()));
    CHECK(!anyFileHoldsSecret(other.path()));
    requireTheRestIsKept(rig, test.model, test.random);
    rig.close();
  }
}

TEST_CASE("an erasure that damage or the disk has hindered does not report success") {
  DeletedSecrets test;
  Rig& rig = test.rig;
  SECTION("a record that stays is damaged, in one run with a deleted one") {
    must(rig.write("hurt", {{"FORGOTTEN"}, {"NEEDLE"}}));
    must(rig.deleteEvents("hurt", 1));
    test.damage("NEEDLE");
    must(rig.open(test.store, test.options));
    CHECK(
        failsWith(rig.run(rig->eraseDeleted()), ErrorCode::Corrupt, "event 2 of actor kind/hurt"));
    CHECK(!anyFileHoldsSecret(test.store));
    CHECK(failsWith(rig->backup(test.directory / "copy"), ErrorCode::Corrupt, "kind/hurt"));
  }
  SECTION("a snapshot was damaged when it was dropped, so nothing leads to its pieces") {
    must(rig.write("hurt", {{"1"}, {"2"}}));
    const std::uint64_t epoch = rig.head("hurt").epoch;
    must(rig.run(rig->saveSnapshot(keyOf("hurt"), epoch, {1, &textType(), secretText(70'000)})));
    rig.close();
    {
      const auto store = must(lmdb::openForWriting(test.store, test.options.capacity()));
      WriteTransaction& write = store->beginWrite();
      const auto entry = write.atOrAfter(std::string("s\0\x09", 3) + keyOf("hurt")).value();
      const std::string key(entry.key);
      write.put(key, std::string(entry.value) + "!");
      write.commit();
    }
    must(rig.open(test.store, test.options));
    must(rig.deleteEvents("hurt", 2));
    CHECK(failsWith(rig.run(rig->eraseDeleted()), ErrorCode::Corrupt, "left pieces"));
    must(rig->backup(test.directory / "copy"));
    CHECK(!anyFileHoldsSecret(test.directory / "copy"));
  }
  SECTION("a write fails") {
    DiskSpy spy(test.store + "/data.mdb");
    auto reader = must(lmdb::openForReading(test.store))->beginRead();
    const auto erasing = rig.start(rig->eraseDeleted());
    REQUIRE(test.keepsWaiting(erasing));
    spy.onCall([](DiskSpy::Call call) { return call == DiskSpy::Call::Write ? EIO : 0; });
    reader.reset();
    CHECK(failsWith(rig.finish(erasing), ErrorCode::Unavailable, "overwrite deleted data"));
  }
}

TEST_CASE("a scrubber catches up with commits between all its steps, and changes no entry") {
  Random random(GENERATE(1U, 2U));
  const TempDir directory;
  const auto store = must(lmdb::openForWriting(directory.path(), 64 << 20));
  std::map<std::string, std::string> kept;
  const auto anyKey = [&] { return fmt::format("{:05}", random.below(100'000)); };
  const auto change = [&](int puts) {
    WriteTransaction& write = store->beginWrite();
    for (int put = 0; put < puts; ++put) {
      const std::string key = anyKey() + "k";
      write.put(key, kept[key] = std::string(random.below(put % 20 == 0 ? 6000 : 400), 'k'));
    }
    for (int erased = 0; erased < puts / 4; ++erased) {
      const auto entry = kept.lower_bound(anyKey());
      if (entry != kept.end()) write.erase(kept.extract(entry).key());
    }
    write.commit();
  };
  change(6000);
  std::vector<std::string> secrets;
  WriteTransaction& write = store->beginWrite();
  for (int put = 0; put < 4000; ++put) {
    write.put(secrets.emplace_back(anyKey() + secretText(100)),
              secretText(random.below(put % 20 == 0 ? 6000 : 200)));
  }
  write.commit();
  store->beginWrite();
  for (const std::string& key : secrets) write.erase(key);
  write.commit();

  const auto scrubber = store->makeScrubber();
  int steps = 0;
  for (; scrubber->step() != Scrubber::Need::Nothing; ++steps) change(60);
  CHECK(steps > 3);
  CHECK(!anyFileHoldsSecret(directory.path()));
  change(3000);
  CHECK(!anyFileHoldsSecret(directory.path()));
  store->checkStructure();
  const auto view = store->beginRead();
  CHECK(std::ranges::all_of(kept, [&](const auto& e) { return view->get(e.first) == e.second; }));
  std::size_t entries = 0;
  for (auto entry = view->atOrAfter("0"); entry; entry = view->next(*entry)) ++entries;
  CHECK(entries == kept.size());
}

TEST_CASE("a compaction shrinks the file, and keeps the generation and the permissions") {
  namespace fs = std::filesystem;
  DeletedSecrets test(GENERATE(0U, 1U));
  const std::string storeId(test.rig->storeId());
  const std::uint64_t epoch = test.rig.head("a").epoch;
  test.rig.close();
  const fs::path file = test.store + "/data.mdb";
  const fs::perms shared = fs::status(file).permissions() | fs::perms::group_read;
  fs::permissions(file, shared);
  const Compaction compaction = must(test.compact());
  CHECK(compaction.bytesAfter == fs::file_size(file));
  CHECK(compaction.bytesAfter < compaction.bytesBefore / 2);
  CHECK(!holdsSecret(readFile(file)));
  CHECK(fs::status(file).permissions() == shared);

  must(test.rig.open(test.store, test.options));
  CHECK(test.rig->storeId() == storeId);
  CHECK(test.rig->generation() == Generation());
  CHECK(test.rig.head("a").epoch > epoch);
  runWorkload(test.rig, test.model, test.random, 10);
  requireTheRestIsKept(test.rig, test.model, test.random);
}

TEST_CASE("a compaction that is refused or cut short leaves the store as it was") {
  DeletedSecrets test;
  CHECK(failsWith(test.compact(), ErrorCode::Unavailable, "open for writing"));
  test.rig.close();
  std::optional<Process> reader;
  const auto startReader = [&](auto&&...) {
    reader.emplace(std::vector<std::string>{PERDURE_JOURNAL_CHILD, "reader", test.store});
    REQUIRE(reader->readLine() == "open");
  };
  startReader();
  CHECK(failsWith(test.compact(), ErrorCode::Unavailable, "another program has it open"));
  reader.reset();
  CHECK(failsWith(test.compact(startReader), ErrorCode::Unavailable, "another program"));
  reader.reset();
  CHECK(!std::filesystem::exists(test.store + "/unfinished.mdb"));

  writeFile(test.store + "/unfinished.mdb", "what a compaction that was killed has left");
  must(test.rig.open(test.store, test.options));
  CHECK(test.rig->generation() == Generation());
  requireTheRestIsKept(test.rig, test.model, test.random);
  test.rig.close();
  must(test.compact());
}

}  // namespace
}  // namespace perdure::test
