// The real LMDB file under power cuts, failing calls and flipped bits.
#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include "journal/disk_spy.hpp"
#include "journal/model.hpp"
#include "support/temp_dir.hpp"

namespace perdure::test {
namespace {

using Call = DiskSpy::Call;

/// Opens a copy of a data file.
Result<void> openImage(Rig& rig, const TempDir& directory, std::string_view image,
                       const BlockJournalOptions& options) {
  rig.close();
  writeFile(directory / "data.mdb", image);
  return rig.open(directory.path(), options);
}

TEST_CASE("a power cut loses no acknowledged write and leaves no part of another") {
  const auto seed = GENERATE(range(0U, 3U));
  CAPTURE(seed);
  Random random(seed);
  const TempDir directory;
  Rig rig(seed);
  must(rig.open(directory.path()));
  rig.close();
  const DiskSpy spy(directory / "data.mdb");
  must(rig.open(directory.path(), withoutLog(tinyOptions(random))));

  Model model;
  std::vector<Answers> states{model.answers()};
  std::vector<std::size_t> acknowledgedAt;
  runWorkload(rig, model, random, 60, [&] {
    states.push_back(model.answers());
    acknowledgedAt.push_back(spy.steps());
  });
  rig.close();
  REQUIRE(spy.steps() > 180);

  const TempDir other;
  for (std::size_t cut = 0; cut <= spy.steps(); cut += 1 + random.below(12)) {
    CAPTURE(cut);
    must(openImage(rig, other, spy.imageAfter(cut, random), tinyOptions(random)));
    const auto acknowledged = static_cast<std::size_t>(
        std::ranges::upper_bound(acknowledgedAt, cut) - acknowledgedAt.begin());
    const Answers got = askEverything(rig, random);
    if (!firstDifference(got, states[acknowledged]).empty()) {
      REQUIRE(firstDifference(got, states.at(acknowledged + 1)) == "");
    }
    REQUIRE(must(rig->verify({})).problems.empty());
  }
}

TEST_CASE("a full disk fails the commit, and writes resume once there is room") {
  const auto [failing, fault] = GENERATE(table<Call, DiskSpy::Fault>(
      {{Call::Write, ENOSPC}, {Call::Write, DiskSpy::shortWrite}, {Call::Sync, ENOSPC}}));
  CAPTURE(failing, fault);
  Random random(1);
  const TempDir directory;
  Rig rig(1);
  must(rig.open(directory.path(), withoutLog(tinyOptions(random))));
  DiskSpy spy(directory / "data.mdb");
  Model model;
  for (int outage = 0; outage < 4; ++outage) {
    runWorkload(rig, model, random, 10);
    spy.onCall([only = failing, how = fault](Call call) { return call == only ? how : 0; });
    const auto refused = rig.append(model.randomBatch(random, rig.head("a").epoch));
    CHECK(failsWith(refused, ErrorCode::Full, "free some disk space"));
    CHECK(firstDifference(askEverything(rig, random), model.answers()) == "");
    spy.onCall({});
  }
  runWorkload(rig, model, random, 10);
  must(rig.open(directory.path()));
  CHECK(firstDifference(askEverything(rig, random), model.answers()) == "");
}

TEST_CASE("an I/O error or a failed meta page stops the journal, which opens with nothing lost") {
  const auto [failing, fault] = GENERATE(table<Call, DiskSpy::Fault>({
      {Call::Write, EIO},
      {Call::Sync, EIO},
      {Call::SyncedWrite, EIO},
      {Call::SyncedWrite, ENOSPC},
      {Call::SyncedWrite, DiskSpy::shortWrite},
  }));
  CAPTURE(failing, fault);
  Random random(2);
  const TempDir directory;
  Rig rig(2);
  must(rig.open(directory.path(), withoutLog()));
  Model model;
  runWorkload(rig, model, random, 10);

  const auto batch = model.randomBatch(random, rig.head("a").epoch);
  DiskSpy spy(directory / "data.mdb");
  spy.onCall([only = failing, how = fault](Call call) { return call == only ? how : 0; });
  CHECK(failsWith(rig.append(batch), ErrorCode::OutcomeUnknown));
  CHECK(failsWith(rig.write("a", {{"x"}}), ErrorCode::Stopped));
  spy.onCall({});

  must(rig.open(directory.path()));
  const Answers got = askEverything(rig, random);
  if (!firstDifference(got, model.answers()).empty()) model.apply(*batch);
  CHECK(firstDifference(got, model.answers()) == "");
  CHECK(must(rig->verify({})).problems.empty());
}

TEST_CASE("a plain commit writes a handful of pages, and syncs them before its meta page") {
  const TempDir directory;
  Rig rig(3);
  must(rig.open(directory.path(), withoutLog()));
  for (int i = 0; i < 100; ++i) must(rig.write("a", {{std::string(100, 'x')}}));
  DiskSpy spy(directory / "data.mdb");
  std::vector<Call> calls;
  spy.onCall([&](Call call) {
    calls.push_back(call);
    return 0;
  });
  must(rig.write("a", {{std::string(100, 'x')}}));
  CHECK(calls.size() <= 6);
  std::erase(calls, Call::Write);
  CHECK(calls == std::vector{Call::Sync, Call::SyncedWrite});
}

TEST_CASE("one flipped bit anywhere in the file gives exact answers or errors") {
  Random random(4);
  const TempDir directory;
  Rig rig(4);
  must(rig.open(directory.path(), {.blockSize = 700, .checkpointBytes = 12'000}));
  Model model;
  runWorkload(rig, model, random, 50);
  rig.close();
  const Answers expected = model.answers();
  const std::string file = readFile(directory / "data.mdb");

  const char* wanted = std::getenv("PERDURE_JOURNAL_FLIPS");
  const int flips = wanted != nullptr ? std::stoi(wanted) : 300;
  int noticed = 0;
  for (int flip = 0; flip < flips; ++flip) {
    // Every other one is near the start of a page, where LMDB's own structures are.
    std::size_t at = random.below(file.size());
    if (flip % 2 == 0) at = at / 4096 * 4096 + random.below(at < 8192 ? 144 : 48);
    std::string image = file;
    const auto bit = random.below(8);
    image[at] = static_cast<char>(image[at] ^ (1 << bit));
    CAPTURE(at, bit);
    const bool writable = flip % 8 < 2;
    if (!openImage(rig, directory, image, {.maxBytes = 1 << 20, .readOnly = !writable})) {
      ++noticed;
      continue;
    }
    Answers got = askEverything(rig, random);
    const bool erred = std::erase_if(got, [](const auto& each) { return !each.second; }) != 0;
    REQUIRE(firstDifference(got, expected) == "");
    const bool reported = !must(rig->verify({})).problems.empty();
    REQUIRE((reported || !erred));
    noticed += reported ? 1 : 0;
  }
  CHECK(noticed > flips / 10);
}

Task<Result<void>> writeAndRead(Journal& journal, std::string key, std::atomic<int>& submitted) {
  PERDURE_TRY(const Head head, co_await journal.head(key));
  const auto batch = std::make_shared<WriteBatch>();
  batch->begin(ActorKey(key), head.epoch, head.last);
  const TestRecord event{key};
  addRecord(*batch, Stream::Events, event);
  journal.append(batch, [] {});
  PERDURE_CHECK(co_await journal.names("kind", "", 3));
  ++submitted;
  Chunk chunk;
  while (chunk.count == 0) {
    PERDURE_CHECK(co_await journal.waitForEvents(key, 0));
    PERDURE_TRY(chunk, co_await journal.read(key, Stream::Events, 1, 1, 100));
  }
  if (!chunk.frames.ends_with(key)) co_return fail("it read another actor's event");
  co_return {};
}

TEST_CASE("reads and timers go on, on several threads, while a commit is stalled", "[threads]") {
  constexpr int threadCount = 4;
  constexpr int tasksEach = 250;
  const TempDir directory;
  Rig rig;
  must(rig.open(directory.path(), {.checkpointHeads = 100, .readerThreads = 4}));
  DiskSpy spy(directory / "data.mdb");
  std::atomic<bool> stalled = true;
  spy.onCall([&](Call) {
    stalled.wait(true);
    return 0;
  });

  std::atomic<int> submitted = 0;
  std::atomic<int> succeeded = 0;
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < threadCount; ++thread) {
    threads.emplace_back([&, thread] {
      Rig own;
      std::vector<std::shared_ptr<Outcome<void>>> tasks;
      for (int i = 0; i < tasksEach; ++i) {
        const std::string key = keyOf(std::to_string(thread * tasksEach + i));
        tasks.push_back(own.start(writeAndRead(*rig, key, submitted)));
      }
      for (const auto& task : tasks) succeeded += own.finish(task) ? 1 : 0;
    });
  }
  rig.eventually([&] { return submitted == threadCount * tasksEach; });
  CHECK(must(rig.run(rig->names("kind", "", 10))).empty());
  stalled = false;
  stalled.notify_all();
  threads.clear();
  CHECK(succeeded == threadCount * tasksEach);
  rig.close();
}

}  // namespace
}  // namespace perdure::test
