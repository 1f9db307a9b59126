// The journal in a real directory: opening, space, readers and copies.
#include <atomic>
#include <csignal>
#include <filesystem>
#include <thread>

#include "journal/child.hpp"
#include "journal/model.hpp"
#include "perdure/journal/archive/archive.hpp"
#include "perdure/journal/embedded/lmdb/store.hpp"
#include "support/temp_dir.hpp"

namespace perdure::test {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t mebibyte = 1 << 20;

std::vector<TestRecord> filler(std::size_t count, std::size_t size) {
  return {count, {std::string(size, 'x')}};
}

/// Actors that each keep their last `depth` ledger records.
class Churn {
 public:
  Churn(Rig& rig, std::size_t actors, std::uint64_t depth)
      : rig_(rig), ends_(actors), depth_(depth), epoch_(rig.head("0").epoch) {}

  /// Gives the first `actors` of them `count` more records each, in one batch.
  void round(std::size_t actors, std::uint32_t count) {
    const auto batch = std::make_shared<WriteBatch>();
    const TestRecord record{std::string(recordSize, 'x')};
    for (std::size_t i = 0; i < actors; ++i) {
      AtomicWrite& write = batch->begin(ActorKey(keyOf(std::to_string(i))), epoch_, {0, ends_[i]});
      for (std::uint32_t n = 0; n < count; ++n) addRecord(*batch, Stream::Ledger, record);
      ends_[i] += count;
      write.trimLedger = ends_[i] - std::min(ends_[i], depth_);
    }
    must(rig_.append(batch));
  }
  std::uint64_t liveBytes() const { return ends_.size() * depth_ * recordSize; }

 private:
  static constexpr std::size_t recordSize = 200;
  Rig& rig_;
  std::vector<std::uint64_t> ends_;
  std::uint64_t depth_;
  std::uint64_t epoch_;
};

TEST_CASE("a journal is created with its directories, and keeps its id") {
  const TempDir directory;
  Rig rig(1);
  CHECK(failsWith(rig.open(directory / "a/b", {.readOnly = true}), ErrorCode::NotFound));
  CHECK(fs::is_empty(directory.path()));
  must(rig.open(directory / "a/b/"));
  const std::string id(rig->storeId());
  must(rig.open(directory / "a/b", {.readOnly = true}));
  CHECK(rig->storeId() == id);
  CHECK(failsWith(rig.write("a", {{"x"}}), ErrorCode::Invalid, "reading only"));
  must(rig.open(directory / "other"));
  CHECK(rig->storeId() != id);
}

TEST_CASE("a second writer is refused, in this process and in another, until the first is gone") {
  const TempDir directory;
  Rig first(1);
  Rig second(2);
  must(first.open(directory.path()));
  CHECK(failsWith(second.open(directory.path()), ErrorCode::Unavailable, "already open"));
  const auto refused = runProgram(childCommand("writer", directory.path()));
  CHECK(refused.output.find("already open") != std::string::npos);
  must(first.write("a", {{"x"}}));
  first.close();

  Process other(childCommand("writer", directory.path()));
  REQUIRE(other.readLine() == "open");
  CHECK(failsWith(first.open(directory.path()), ErrorCode::Unavailable, directory.path()));
  other.signal(SIGKILL);
  other.wait();
  must(first.open(directory.path()));
  CHECK(first.head("a").last.events == 1);
}

TEST_CASE("a place that cannot be written, or mapped, is refused with advice") {
  const TempDir directory;
  Rig rig(1);
  writeFile(directory / "file", "text");
  CHECK(failsWith(rig.open(directory / "file"), ErrorCode::Invalid, "a journal is a directory"));
  CHECK(failsWith(rig.open(""), ErrorCode::Invalid));

  fs::create_directory(directory / "shut");
  fs::permissions(directory / "shut", fs::perms::owner_read | fs::perms::owner_exec);
  const auto shut = runProgram(childCommand("writer", directory / "shut", "unprivileged"));
  CHECK(shut.output.find("must be writable") != std::string::npos);

  must(rig.open(directory / "journal", {.maxBytes = mebibyte}));
  must(rig.write("a", {{"x"}}));
  rig.close();
  const auto cramped = runProgram(childCommand("writer", directory / "journal", "cramped"));
  CHECK(cramped.output.find("ulimit -v") != std::string::npos);
  must(rig.open(directory / "journal"));
  CHECK(rig.head("a").last.events == 1);
}

TEST_CASE("a truncated file is refused and left as it is") {
  const TempDir directory;
  Rig rig(1);
  must(rig.open(directory.path()));
  for (int i = 0; i < 5; ++i) must(rig.write("a", filler(100, 1000)));
  rig.close();
  const std::string file = readFile(directory / "data.mdb");
  const bool readOnly = GENERATE(false, true);
  for (const std::size_t size : {0UL, 100UL, 4096UL, 8192UL, file.size() / 2, file.size() - 9000}) {
    CAPTURE(size);
    writeFile(directory / "data.mdb", file.substr(0, size));
    CHECK(failsWith(rig.open(directory.path(), {.readOnly = readOnly}), ErrorCode::Corrupt,
                    "truncated"));
    CHECK(fs::file_size(directory / "data.mdb") == size);
  }
}

TEST_CASE("somebody else's file is refused and left as it is") {
  const TempDir directory;
  SECTION("that is not LMDB's") { writeFile(directory / "data.mdb", std::string(20'000, 'x')); }
  SECTION("that is LMDB's") {
    const auto store = must(lmdb::openForWriting(directory.path(), mebibyte));
    WriteTransaction& change = store->beginWrite();
    change.put("a", "somebody's value");
    change.commit();
  }
  const std::string before = readFile(directory / "data.mdb");
  Rig rig(1);
  CHECK(failsWith(rig.open(directory.path()), ErrorCode::Invalid, "not a Perdure journal"));
  CHECK(failsWith(openLmdbSource(directory.path()), ErrorCode::Invalid, "not a Perdure journal"));
  CHECK((readFile(directory / "data.mdb") == before));
}

TEST_CASE("a full store refuses ordinary writes, drains, and resumes without a restart") {
  const TempDir directory;
  Rig rig(1);
  must(rig.open(directory.path(), {.maxBytes = 2 * mebibyte, .reserveBytes = mebibyte}));
  for (int cycle = 0; cycle < 3; ++cycle) {
    while (rig->checkRoom()) must(rig.write("queue", filler(100, 1000)));
    CHECK(failsWith(rig->checkRoom(), ErrorCode::Full, "raise the limit"));
    Result<void> written;
    while (written) written = rig.write("queue", filler(100, 1000));
    CHECK(failsWith(written, ErrorCode::Full));
    CHECK(rig->stats().usedBytes < 2 * mebibyte + 3 * mebibyte / 4);

    must(rig.write("queue", filler(100, 1000), true));
    const Head head = rig.head("queue");
    must(rig.run(
        rig->saveSnapshot(keyOf("queue"), head.epoch, {head.last.events, &textType(), "s"})));
    must(rig.deleteEvents("queue", head.last.events - 10));
    rig.eventually([&] { return rig->stats().usedBytes < mebibyte; });
    CHECK(must(rig.payloads("queue")).size() == 10);
  }
}

TEST_CASE("raising the limit needs only a reopening") {
  const TempDir directory;
  Rig rig(1);
  for (std::uint64_t limit = mebibyte / 4; limit <= 2 * mebibyte; limit *= 2) {
    must(rig.open(directory.path(), {.maxBytes = limit}));
    REQUIRE(rig->checkRoom());
    while (rig->checkRoom()) must(rig.write("a", filler(100, 1000)));
    CHECK(must(rig.payloads("a")).size() == rig.head("a").last.events);
  }
  must(rig.open(directory.path(), {.maxBytes = 1}));
  CHECK(must(rig.payloads("a")).size() > 1500);
  must(rig.open(directory.path(), {.maxBytes = ~std::uint64_t{0}, .readOnly = true}));
}

TEST_CASE("the file levels off under churn, with queries paused and a reader killed") {
  const TempDir directory;
  Rig rig(1);
  constexpr std::uint64_t slack = mebibyte / 2;
  must(rig.open(directory.path(), {.reclaimSlack = slack}));
  Churn churn(rig, 100, 50);
  for (int round = 0; round < 10; ++round) churn.round(100, 5);

  for (int i = 0; i < 200; ++i) rig.start(rig->waitForEvents(keyOf(std::to_string(i)), 0));
  Process reader(childCommand("reader", directory.path()));
  REQUIRE(reader.readLine() == "open");
  reader.signal(SIGKILL);
  reader.wait();
  // Nothing is used again until the dead reader is noticed, so begin with small commits.
  for (int round = 0; round < 40; ++round) {
    churn.round(1, 1);
    rig.head("0");  // has the log applied
  }

  // Half of the actors fall silent, which leaves their records among dead ones.
  for (int round = 0; round < 400; ++round) churn.round(round < 100 ? 100 : 50, 5);
  CHECK(fs::file_size(directory / "data.mdb") < 3 * churn.liveBytes() + 2 * slack);
  const VerifyReport report = must(rig->verify({}));
  CHECK(report.problems.empty());
  CHECK(report.records == 100 * 50);
}

TEST_CASE("a read-only journal follows a writer through its checkpoints and sweeps") {
  Random random(5);
  const TempDir directory;
  Rig writer(5);
  must(writer.open(directory.path(), tinyOptions(random)));
  Rig reader(6);
  must(reader.open(directory.path(), {.readOnly = true}));
  CHECK_FALSE(must(reader->refresh()));
  const auto waiting = reader.start(reader->waitForTag("t", 0));
  reader.head("a");
  Model model;
  for (int round = 0; round < 20; ++round) {
    runWorkload(writer, model, random, 4);
    CHECK(must(reader->refresh()));
    REQUIRE(firstDifference(askEverything(reader, random), model.answers()) == "");
  }
  CHECK(waiting->ready());
}

TEST_CASE("a backup and a restored archive answer as the original does, and take more writes") {
  const auto seed = GENERATE(range(0U, 3U));
  CAPTURE(seed);
  Random random(seed);
  const TempDir directory;
  Rig rig(seed);
  must(rig.open(directory / "original", tinyOptions(random)));
  Model model;
  runWorkload(rig, model, random, 80);
  const std::string id(rig->storeId());

  std::pair<std::uint64_t, std::uint64_t> progress;
  must(rig->backup(directory / "backup", [&](auto done, auto total) { progress = {done, total}; }));
  CHECK((progress.first == progress.second && progress.first != 0));
  CHECK(fs::file_size(directory / "backup/data.mdb") <
        fs::file_size(directory / "original/data.mdb"));
  CHECK(failsWith(rig->backup(directory / "backup"), ErrorCode::Invalid, "not an empty directory"));
  const auto source = must(openLmdbSource(directory / "original"));
  must(source->scan({}, *must(openLmdbRestorer(directory / "restored", tinyOptions(random)))));

  for (const char* copy : {"backup", "restored"}) {
    CAPTURE(copy);
    must(rig.open(directory / copy, tinyOptions(random)));
    CHECK(rig->storeId() == id);
    Model continued = model;
    CHECK(firstDifference(askEverything(rig, random), continued.answers()) == "");
    runWorkload(rig, continued, random, 30);
    CHECK(firstDifference(askEverything(rig, random), continued.answers()) == "");
    CHECK(must(rig->verify({})).problems.empty());
  }
}

TEST_CASE("a restore that does not finish leaves nothing, and none replaces what was written") {
  const TempDir directory;
  must(must(openLmdbRestorer(directory / "new"))->begin({"id"}));
  CHECK(fs::is_empty(directory.path()));

  Rig rig(1);
  must(rig.open(directory / "used"));
  CHECK(failsWith(openLmdbRestorer(directory / "used"), ErrorCode::Unavailable, "already open"));
  rig.close();
  CHECK(openLmdbRestorer(directory / "used").has_value());
  must(rig.open(directory / "used"));
  must(rig.write("a", {{"x"}}));
  rig.close();
  CHECK(failsWith(openLmdbRestorer(directory / "used"), ErrorCode::Invalid, "not empty"));
  must(rig.open(directory / "used"));
  CHECK(rig.head("a").last.events == 1);
}

TEST_CASE("readers never see damage while the writer checkpoints and reclaims", "[threads]") {
  const TempDir directory;
  Rig rig;
  must(rig.open(directory.path(),
                {.blockSize = 1024, .checkpointHeads = 3, .sliceBytes = 1024, .reclaimSlack = 1}));
  std::atomic<bool> writing = true;
  std::atomic<int> reads = 0;
  Result<void> trouble;
  std::jthread reader([&] {
    Rig own;
    for (std::uint64_t seen = 0; writing && trouble; ++reads) {
      const Head head = must(own.run(rig->head(keyOf("0"))));
      if (head.last.ledger < std::exchange(seen, head.last.ledger)) trouble = fail("it went back");
      const auto chunk =
          own.run(rig->read(keyOf("0"), Stream::Ledger, head.trimmed.ledger + 1, seen, mebibyte));
      if (!chunk && chunk.error().code != ErrorCode::NotFound) trouble = fail(chunk.error());
      if (reads % 50 == 0 && !must(rig->verify({})).problems.empty()) trouble = fail("unsound");
    }
    writing = false;
  });
  Churn churn(rig, 8, 6);
  for (int round = 0; writing && (round < 300 || reads < 300); ++round)
    churn.round(1 + round % 8, 2);
  writing = false;
  reader.join();
  CHECK(trouble);
}

}  // namespace
}  // namespace perdure::test
