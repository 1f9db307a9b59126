// The commit log: what goes through it, what it does about damage and failures, and its bounds.
#include <atomic>
#include <filesystem>
#include <thread>

#include "journal/disk_spy.hpp"
#include "journal/model.hpp"
#include "perdure/journal/archive/archive.hpp"
#include "perdure/journal/embedded/blocks/whole_view.hpp"
#include "perdure/journal/embedded/log/frame.hpp"
#include "perdure/journal/embedded/log/mark.hpp"
#include "perdure/journal/embedded/log/recovery.hpp"
#include "perdure/journal/embedded/salvage.hpp"
#include "perdure/runtime/detail/driver.hpp"
#include "perdure/runtime/detail/wait_list.hpp"
#include "perdure/testkit/detail/sim_machine.hpp"
#include "perdure/testkit/detail/sim_store.hpp"
#include "support/temp_dir.hpp"

namespace perdure::test {
namespace {

using namespace std::chrono_literals;
using Payloads = std::vector<std::string>;

/// Neither applies nor seals by itself within a test.
constexpr BlockJournalOptions patient{.logApplyDelay = 1h, .logSealDelay = 1h};

/// Writes without looking up a head, which would have the log applied.
class BlindWriter {
 public:
  explicit BlindWriter(Rig& rig) : rig_(rig), epoch_(rig.head("nobody").epoch) {
    // The first write of a type goes direct, and starts the log.
    must(write("starter", {"start"}));
  }

  std::shared_ptr<WriteBatch> batch(const std::string& name, const TestRecord& event) {
    auto batch = std::make_shared<WriteBatch>();
    batch->time = Timestamp(std::chrono::milliseconds(++writes_));
    batch->begin(ActorKey(keyOf(name)), epoch_, {events_[name]++, 0});
    addRecord(*batch, Stream::Events, event);
    return batch;
  }
  Result<void> write(const std::string& name, const TestRecord& event) {
    return rig_.append(batch(name, event));
  }

 private:
  Rig& rig_;
  std::uint64_t epoch_;
  std::map<std::string, std::uint64_t> events_;
  int writes_ = 0;
};

/// A store that was killed with three frames in its log, of one page each.
struct KilledStore {
  explicit KilledStore(Duration idle = {}) {
    must(rig.open(store.connect(), {.logApplyDelay = 1h}));
    BlindWriter writer(rig);
    for (const char* payload : {"one", "two", "three"}) must(writer.write("a", {payload}));
    if (idle != Duration()) rig.pause(idle);
    store.kill();
    rig.close();
  }

  /// By a reader and by a writer, and without a change.
  void checkRefused(std::string_view words) {
    const std::uint64_t commits = store.commits();
    CHECK(failsWith(rig.open(store.connect(), {.readOnly = true}), ErrorCode::Corrupt, words));
    CHECK(failsWith(rig.open(store.connect()), ErrorCode::Corrupt, words));
    CHECK(store.commits() == commits);
  }

  SimStore store;
  Rig rig{1};
};

SimMachine::WorkerSpeed& applierOf(Rig& rig) {
  return static_cast<SimMachine&>(rig.platform()).speedOf("journal-writer");
}

TEST_CASE("a write is acknowledged with no commit of the store, and is applied once it is old") {
  SimStore store;
  Rig rig(1);
  must(rig.open(store.connect()));
  BlindWriter writer(rig);
  const std::uint64_t commits = store.commits();
  for (int i = 0; i < 10; ++i) must(writer.write("a", {"x"}));
  CHECK(store.commits() == commits);
  CHECK(rig->stats().records == 11);
  rig.pause(1s);
  CHECK(store.commits() == commits + 1);
  CHECK(rig->stats().records == 11);
}

TEST_CASE("interleaved writes are stored as one run for each actor, with their times and tags") {
  SimStore store;
  Rig rig(2);
  must(rig.open(store.connect(), patient));
  BlindWriter writer(rig);
  Payloads written;
  for (int i = 0; i < 30; ++i) {
    must(writer.write(std::string(1, "abc"[i % 3]),
                      {written.emplace_back(std::to_string(i)), {"t"}}));
  }
  Payloads tagged;
  Timestamp time(1ms);
  for (const TaggedEvent& event : must(rig.run(rig->readTag("t", 0, 100, false)))) {
    tagged.push_back(event.payload);
    CHECK(event.time == (time += 1ms));
  }
  CHECK(tagged == written);

  blocks::BlockDirectory directory;
  const auto connection = store.connect();
  const auto view = connection->beginRead();
  directory.read(2, view->get(blocks::blockKey(2)).value());
  CHECK(directory.runs().size() == 3);
}

TEST_CASE("a read of what the store has does not wait for the rest of the log") {
  SimStore store;
  Rig rig(3);
  must(rig.open(store.connect(), patient));
  BlindWriter writer(rig);
  applierOf(rig).held = true;
  must(writer.write("starter", {"logged"}));
  CHECK(rig.head("other").last.events == 0);
  CHECK(must(rig.run(rig->read(keyOf("starter"), Stream::Events, 1, 1, 100))).count == 1);

  const auto head = rig.start(rig->head(keyOf("starter")));
  rig.pause(1s);
  CHECK_FALSE(head->ready());
  applierOf(rig).held = false;
  CHECK(must(rig.finish(head)).last.events == 2);
}

TEST_CASE("writers wait for an applier that falls behind, and the log stays within its bound") {
  constexpr std::uint64_t window = 16 << 10;
  SimStore store;
  Rig rig(4);
  must(rig.open(store.connect(), {.logWindowBytes = window}));
  BlindWriter writer(rig);
  applierOf(rig).held = true;
  std::size_t done = 0;
  for (int i = 0; i < 300; ++i) {
    rig->append(writer.batch("a", {std::string(1000, 'x')}), [&] { ++done; });
    rig.pause(5ms);
  }
  CHECK(done > 4);
  CHECK(done * 1000 < 4 * window);
  applierOf(rig).held = false;
  rig.runUntil([&] { return done == 300; });
  CHECK(must(rig.payloads("a")).size() == 300);
  for (const unsigned index : {0, 1}) {
    CHECK(store.logFile(index).value().contents().size() < 8 * window);
  }
}

TEST_CASE("damage to a frame that a later one vouches for is reported, and not taken for the end") {
  const std::uint64_t frame = GENERATE(1, 2, 3);
  const std::uint64_t byte = GENERATE(0, 8, 16, 24, 32, 45, 60);
  CAPTURE(frame, byte);
  KilledStore killed(100ms);  // in which the last frame gets a seal
  killed.store.logFile(0).value().flipBit(frame * logPageSize + byte, 3);
  killed.checkRefused("frame " + std::to_string(frame) + " of its commit log is damaged");
}

TEST_CASE("a last frame that is torn is dropped, and its place is not read again") {
  KilledStore killed;
  killed.store.logFile(0).value().flipBit(3 * logPageSize + 50, 0);
  must(killed.rig.open(killed.store.connect(), patient));
  CHECK(must(killed.rig.payloads("a")) == Payloads{"one", "two"});
  must(killed.rig.write("a", {{"anew"}}));
  killed.store.logFile(0).value().flipBit(3 * logPageSize + 50, 0);
  killed.store.crash();
  must(killed.rig.open(killed.store.connect()));
  CHECK(must(killed.rig.payloads("a")) == Payloads{"one", "two", "anew"});
}

TEST_CASE("a log that is missing, cut short or from another time is refused") {
  KilledStore killed;
  std::optional<SimFile>& file = killed.store.logFile(0);
  const SimFile whole = file.value();
  SECTION("missing") {
    file.reset();
    killed.checkRefused("log.0 is missing");
  }
  SECTION("cut short") {
    file.emplace().write(0, whole.contents().substr(0, 3 * logPageSize));
    killed.checkRefused("log.0 has been cut short");
  }
  SECTION("the other file") {
    file = killed.store.logFile(1);
    killed.checkRefused("from another time");
  }
  SECTION("older") {
    must(killed.rig.open(killed.store.connect(), patient));
    must(killed.rig.write("a", {{"four"}}));
    killed.store.kill();
    file = whole;
    killed.checkRefused("from another time");
  }
}

TEST_CASE("a store that is older than its log is refused") {
  SimStore store;
  Rig rig(5);
  must(rig.open(store.connect(), patient));
  BlindWriter writer(rig);
  const auto old = store.backup();
  for (int window = 0; window < 3; ++window) {
    must(writer.write("a", {"x"}));
    rig.head("a");
  }
  const std::array logs{store.logFile(0), store.logFile(1)};
  store.replace(old.get());
  for (const unsigned index : {0, 1}) store.logFile(index) = logs.at(index);
  CHECK(failsWith(rig.open(store.connect()), ErrorCode::Corrupt, "older than the log"));
}

TEST_CASE("a log that is older than its store is refused") {
  SimStore store;
  Rig rig(17);
  must(rig.open(store.connect(), patient));
  BlindWriter writer(rig);
  const std::array logs{store.logFile(0), store.logFile(1)};
  must(writer.write("a", {"applied"}));
  rig.head("a");
  must(writer.write("a", {"logged"}));
  store.kill();
  for (const unsigned index : {0, 1}) store.logFile(index) = logs.at(index);
  CHECK(failsWith(rig.open(store.connect()), ErrorCode::Corrupt, "from another time"));
}

TEST_CASE("a store that was closed in good order needs no log") {
  SimStore store;
  Rig rig(6);
  must(rig.open(store.connect(), patient));
  must(BlindWriter(rig).write("a", {"x"}));
  rig.close();
  for (const unsigned index : {0, 1}) store.logFile(index).reset();
  must(rig.open(store.connect()));
  CHECK(must(rig.payloads("a")) == Payloads{"x"});
}

TEST_CASE("a window that cannot be applied is kept, and no write or read gets past it") {
  SimStore store;
  Rig rig(7);
  must(rig.open(store.connect(), patient));
  BlindWriter writer(rig);
  must(writer.write("a", {"acknowledged"}));
  store.onCommit([] { return CommitFate::FailBeforeLanding; });
  for (int attempt = 0; attempt < 12; ++attempt) {
    CHECK(failsWith(rig.run(rig->head(keyOf("a"))), ErrorCode::Unavailable));
  }
  CHECK(failsWith(writer.write("b", {"refused"}), ErrorCode::Unavailable));
  store.onCommit({});
  CHECK(must(rig.payloads("a")) == Payloads{"acknowledged"});
  CHECK(must(rig.payloads("b")).empty());
}

TEST_CASE("a tagged write that fails does not take its actor's acknowledged ones with it") {
  SimStore store;
  Rig rig(18);
  must(rig.open(store.connect(), patient));
  BlindWriter writer(rig);
  must(writer.write("a", {"acknowledged"}));
  store.onCommit(
      [&] { return store.commitIsAwaited() ? CommitFate::FailBeforeLanding : CommitFate::Ok; });
  CHECK_FALSE(writer.write("a", {"failed", {"t"}}));
  CHECK(must(rig.payloads("a")) == Payloads{"acknowledged"});
}

TEST_CASE("a batch that comes just as the log is sealed still goes direct if it must") {
  SimStore store;
  Rig rig(19);
  must(rig.open(store.connect(), {.logApplyDelay = 1h}));
  BlindWriter writer(rig);
  auto& speed = static_cast<SimMachine&>(rig.platform()).speedOf("journal-log");
  speed.latency = {};
  speed.slowness = 5ms;
  for (int wait = 0; wait < 25; ++wait) {
    must(writer.write("a", {"small"}));
    rig.pause(std::chrono::milliseconds(wait));
    auto batch = writer.batch("a", {"x"});
    batch->frames.events.append(wal::largestFrameBody, '\0');  // makes it too large for a frame
    const std::uint64_t commits = store.commits();
    must(rig.append(batch));
    CHECK(store.commits() > commits);
  }
}

TEST_CASE("a write goes past a log that cannot grow") {
  SimStore store;
  Rig rig(16);
  must(rig.open(store.connect(), patient));
  BlindWriter writer(rig);
  store.onCommit(
      [&] { return store.commitIsAwaited() ? CommitFate::Ok : CommitFate::UnknownNotLanded; });
  for (const char* payload : {"one", "two"}) must(writer.write("a", {payload}));
  CHECK(must(rig.payloads("a")) == Payloads{"one", "two"});
}

TEST_CASE("a head that is damaged after a write was logged costs only its actor") {
  SimStore store;
  Rig rig(8);
  BlockJournalOptions options = patient;
  options.checkpointHeads = 0;
  must(rig.open(store.connect(), options));
  BlindWriter writer(rig);
  rig.pause(1s);
  must(writer.write("starter", {"logged"}));
  must(writer.write("other", {"logged"}));
  store.kill();
  const auto connection = store.connect();
  WriteTransaction& change = connection->beginWrite();
  const blocks::Key key = blocks::Key(blocks::Table::Heads).add(keyOf("starter"));
  std::string head(change.get(key).value());
  head.back() ^= 1;
  change.put(key, head);
  change.commit();

  must(rig.open(store.connect()));
  CHECK(failsWith(rig.payloads("starter"), ErrorCode::Corrupt, "kind/starter"));
  CHECK(must(rig.payloads("other")) == Payloads{"logged"});
}

/// A store on which `meanwhile` runs just before its second transaction.
class Overtaken final : public KeyValueStore {
 public:
  Overtaken(std::shared_ptr<KeyValueStore> store, std::function<void()> meanwhile)
      : store_(std::move(store)), meanwhile_(std::move(meanwhile)) {}

  const std::string& name() const override { return store_->name(); }
  FileIdentity identity() const override { return store_->identity(); }
  std::unique_ptr<ReadTransaction> beginRead() override {
    if (++reads_ == 2) meanwhile_();
    return store_->beginRead();
  }
  WriteTransaction& beginWrite() override { return store_->beginWrite(); }
  std::uint64_t usedBytes() override { return store_->usedBytes(); }
  std::unique_ptr<LogFile> openLog(unsigned index, LogFile::Mode mode) override {
    return store_->openLog(index, mode);
  }

 private:
  std::shared_ptr<KeyValueStore> store_;
  std::function<void()> meanwhile_;
  int reads_ = 0;
};

TEST_CASE("a reader sees one moment of all actors, also if the writer overtakes it in mid-window") {
  constexpr int actors = 10;
  const std::uint64_t window = GENERATE(2, 3, 5);
  SimStore store;
  Rig rig(15);
  BlockJournalOptions options = patient;
  options.blockSize = options.sliceBytes = 64;
  options.logWindowBytes = 64 << 10;
  must(rig.open(store.connect(), options));
  BlindWriter writer(rig);
  int written = 0;
  const auto writeUntilHalfApplied = [&] {
    for (wal::LogMark mark; mark.window < window || mark.partlyBefore == 0;
         mark = wal::findLogMark(*store.connect()->beginRead()).value()) {
      must(writer.write(std::to_string(written++ % actors), {std::string(100, 'x')}));
    }
  };
  const auto whole =
      wal::withLog(std::make_shared<Overtaken>(store.connect(), writeUntilHalfApplied));
  blocks::WholeView view(*whole);
  std::vector<std::uint64_t> counts(actors);
  for (int i = 0; i < actors; ++i)
    counts[i] = view.head(keyOf(std::to_string(i))).streams.events.last;
  CHECK(std::ranges::is_sorted(counts, std::greater()));
  CHECK(counts.front() <= counts.back() + 1);
}

TEST_CASE("readers, backups and exports of real files have what only the log holds") {
  const TempDir directory;
  Rig rig(9);
  must(rig.open(directory / "db", patient));
  BlindWriter writer(rig);
  Rig reader(10);
  must(reader.open(directory / "db", {.readOnly = true}));
  Payloads written;
  for (int i = 0; i < 3; ++i) {
    must(writer.write("a", {written.emplace_back(std::to_string(i)), {"t"}}));
    CHECK(must(reader.payloads("a")) == written);
  }
  REQUIRE(readFile(directory / "db/data.mdb").find(keyOf("a")) == std::string::npos);
  CHECK(must(reader->verify({})).records == 4);

  must(reader->backup(directory / "backup"));
  const auto restorer = must(openLmdbRestorer(directory / "import"));
  must(must(openLmdbSource(directory / "db"))->scan({}, *restorer));
  std::filesystem::copy(directory / "db", directory / "copy");
  CHECK_FALSE(std::filesystem::exists(directory / "backup/log.0"));
  for (const char* name : {"backup", "import", "copy"}) {
    CAPTURE(name);
    must(reader.open(directory / name));
    CHECK(must(reader.payloads("a")) == written);
    CHECK(must(reader.run(reader->readTag("t", 0, 9, false))).size() == 3);
  }
}

TEST_CASE("a salvage has the log up to any damage, and says where that is") {
  const TempDir directory;
  Rig rig(13);
  must(rig.open(directory / "db", patient));
  BlindWriter writer(rig);
  for (const char* payload : {"one", "two", "three"}) must(writer.write("a", {payload}));
  std::filesystem::copy(directory / "db", directory / "killed");
  CHECK(must(salvageLmdbJournal(directory / "killed", directory / "whole", {})).losses.empty());
  std::filesystem::remove(directory / "killed/log.1");
  CHECK(must(salvageLmdbJournal(directory / "killed", directory / "all", {})).losses.at(0).first >=
        4);
  std::string log = readFile(directory / "killed/log.0");
  log.at(log.find("two")) ^= 1;
  writeFile(directory / "killed/log.0", log);
  CHECK(must(salvageLmdbJournal(directory / "killed", directory / "part", {})).losses ==
        std::vector{Loss{.kind = Loss::Kind::CommitLog, .first = 2}});

  must(rig.open(directory / "whole"));
  CHECK(must(rig.payloads("a")) == Payloads{"one", "two", "three"});
  must(rig.open(directory / "part"));
  CHECK(must(rig.payloads("a")) == Payloads{"one"});
}

TEST_CASE("an erasure empties the log, which then starts again") {
  const TempDir directory;
  Rig rig(14);
  must(rig.open(directory.path(), patient));
  BlindWriter writer(rig);
  const auto logHas = [&](std::string_view text) {
    return (readFile(directory / "log.0") + readFile(directory / "log.1")).find(text) !=
           std::string::npos;
  };
  must(writer.write("a", {"a secret"}));
  must(rig.deleteEvents("a", 1));
  REQUIRE(logHas("a secret"));
  must(rig.run(rig->eraseDeleted()));
  CHECK_FALSE(logHas("a secret"));
  for (const char* payload : {"direct", "logged"}) must(writer.write("a", {payload}));
  CHECK(logHas("logged"));
}

TEST_CASE("a log that is rotated under the writer loses nothing that was acknowledged") {
  const int how = GENERATE(0, 1, 2);
  const TempDir directory;
  Rig rig(11);
  must(rig.open(directory / "db", patient));
  BlindWriter writer(rig);
  must(writer.write("a", {"before"}));
  if (how == 0) std::filesystem::remove(directory / "db/log.0");
  if (how == 1) std::filesystem::rename(directory / "db/log.0", directory / "db/log.0.1");
  if (how == 2) std::filesystem::resize_file(directory / "db/log.0", 0);
  CHECK(failsWith(writer.write("a", {"unknown"}), ErrorCode::OutcomeUnknown, "log.0 was removed"));
  for (int i = 0; i < 3; ++i) must(writer.write("a", {"after"}));
  std::filesystem::copy(directory / "db", directory / "copy");
  must(rig.open(directory / "copy"));
  CHECK(must(rig.payloads("a")) == Payloads{"before", "unknown", "after", "after", "after"});
}

TEST_CASE("an I/O error in the log stops the journal, and a lack of room does not") {
  const int fault = GENERATE(EIO, ENOSPC);
  const TempDir directory;
  Rig rig(12);
  must(rig.open(directory.path(), patient));
  BlindWriter writer(rig);
  must(writer.write("a", {"before"}));
  {
    DiskSpy spy(directory / "log.0");
    spy.onCall([=](DiskSpy::Call) { return fault; });
    CHECK(failsWith(writer.write("a", {"failed"}), ErrorCode::OutcomeUnknown));
  }
  if (fault == EIO) {
    CHECK(failsWith(rig.write("a", {{"x"}}), ErrorCode::Stopped));
    must(rig.open(directory.path()));
  }
  must(rig.write("a", {{"after"}}));
  CHECK(must(rig.payloads("a")) == Payloads{"before", "after"});
}

Task<Result<void>> writeInTurn(Journal& journal, BlindWriter& writer, int count) {
  WaitList landed;
  const auto port = Scheduler::here().port();
  for (int i = 0; i < count; ++i) {
    const auto batch = writer.batch("starter", {"x"});
    journal.append(batch, [&] { port->post([&] { landed.wakeAll(); }); });
    co_await landed.waitIgnoringCancellation("the journal");
    if (!batch->failures.empty()) co_return fail(batch->failures.front().error);
  }
  co_return {};
}

TEST_CASE("a lone scheduler writes its frames through its ring, if it has one", "[threads]") {
  const TempDir directory;
  Rig rig;
  BlockJournalOptions options = patient;
  options.oneScheduler = true;
  must(rig.open(directory / "db", options));
  BlindWriter writer(rig);
  std::size_t systemCalls = 0;
  {
    const DiskSpy spy(directory / "db/log.0");
    must(rig.run(writeInTurn(*rig, writer, 200)));
    systemCalls = spy.steps();
  }
  // A frame for which the file has to grow goes to the log's thread.
  CHECK((rig.scheduler().driver().writesFiles() ? systemCalls < 30 : systemCalls > 200));
  std::filesystem::copy(directory / "db", directory / "copy");
  must(rig.open(directory / "copy"));
  CHECK(must(rig.payloads("starter")).size() == 201);
}

TEST_CASE("a reader beside a busy writer has every write that was acknowledged", "[threads]") {
  const TempDir directory;
  Rig rig;
  must(rig.open(directory.path(), {.logWindowBytes = 16 << 10, .logSealDelay = 1ms}));
  BlindWriter writer(rig);
  std::atomic<std::uint64_t> acknowledged = 0;
  std::atomic<bool> ended = false;
  std::string problem;
  std::jthread reading([&] {
    while (!ended && problem.empty()) {
      const std::uint64_t wanted = acknowledged;
      Rig reader;
      const auto payloads = reader.open(directory.path(), {.readOnly = true}).and_then([&] {
        return reader.payloads("a");
      });
      if (!payloads) problem = payloads.error().message;
      if (payloads && payloads->size() < wanted) problem = "an acknowledged write is missing";
    }
  });
  // Now and then one is too large for a frame, and goes direct.
  for (int i = 0; i < 600 && writer.write("a", {std::string(i % 50 == 0 ? 20'000 : 9, 'x')}); ++i) {
    ++acknowledged;
  }
  ended = true;
  reading.join();
  CHECK(acknowledged == 600);
  CHECK(problem == "");
}

}  // namespace
}  // namespace perdure::test
