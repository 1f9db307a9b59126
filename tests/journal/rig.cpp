#include "journal/rig.hpp"

#include <fstream>
#include <sstream>

#include "perdure/core/detail/codec.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/runtime/sleep.hpp"
#include "perdure/testkit/detail/sim_world.hpp"
#include "support/loop.hpp"

namespace perdure::test {
namespace {

using namespace std::chrono_literals;

Logger silentLogger() {
  return {[](auto&&...) {}, LogLevel::Error, [] { return Duration(); }};
}

Task<Result<void>> pollUntil(const std::function<bool()>& holds) {
  for (int tries = 0; !holds(); ++tries) {
    if (tries == 60'000) co_return fail("the condition never came true");
    co_await sleep(1ms);
  }
  co_return {};
}

Task<Result<void>> sleepFor(Duration duration) {
  co_await sleep(duration);
  co_return {};
}

}  // namespace

const Schema& textType() { return schemaOf<std::string>(); }

std::string keyOf(std::string_view name) { return ActorKey::make("kind", name); }

void addRecord(WriteBatch& batch, Stream stream, const TestRecord& record) {
  std::string& frames = batch.frames[stream];
  const auto start = beginRecord(frames, stream == Stream::Events ? textType().fingerprint() : 0);
  frames += record.payload;
  endRecord(frames, start, record.tags);
  batch.extend(stream, 1);
  batch.addType(textType());
}

BlockJournalOptions tinyOptions(Random& random) {
  BlockJournalOptions options;
  options.maxBytes = std::uint64_t{32} << 20;
  options.blockSize = std::size_t{64} << random.below(7);
  options.checkpointBytes = std::uint64_t{128} << random.below(10);
  options.checkpointHeads = 1 + random.below(12);
  options.sliceBytes = std::size_t{32} << random.below(7);
  options.reclaimSlack = std::uint64_t{1} << random.below(13);
  options.logWindowBytes = std::uint64_t{256} << random.below(10);
  options.logApplyDelay = std::chrono::milliseconds(1 << random.below(8));
  options.logSealDelay = std::chrono::milliseconds(1 << random.below(4));
  return options;
}

BlockJournalOptions withoutLog(BlockJournalOptions options) {
  options.logWindowBytes = 0;
  return options;
}

struct Rig::Machine {
  std::unique_ptr<Loop> loop;
  std::unique_ptr<SimWorld> world;
  Scheduler* scheduler = nullptr;
};

Rig::Rig() : machine_(std::make_unique<Machine>()), logger_(silentLogger()) {
  machine_->loop = std::make_unique<Loop>();
  machine_->scheduler = &machine_->loop->scheduler();
}

Rig::Rig(std::uint64_t seed) : machine_(std::make_unique<Machine>()), logger_(silentLogger()) {
  machine_->world = std::make_unique<SimWorld>(seed);
  machine_->scheduler = &machine_->world->addMachine("node").addScheduler();
}

Rig::~Rig() = default;

Scheduler& Rig::scheduler() { return *machine_->scheduler; }

Platform& Rig::platform() { return scheduler().platform(); }

Result<void> Rig::open(const std::string& directory, const BlockJournalOptions& options) {
  close();
  PERDURE_GET(journal_, openLmdbJournal(directory, options, platform(), logger_));
  return {};
}

Result<void> Rig::open(std::shared_ptr<KeyValueStore> store, const BlockJournalOptions& options) {
  close();
  PERDURE_GET(journal_, openBlockJournal(std::move(store), options, platform(), logger_));
  return {};
}

void Rig::runUntil(const std::function<bool()>& done) {
  if (machine_->world) return must(machine_->world->runUntil(done));
  scheduler().runUntil(done);
}

void Rig::pause(Duration duration) { must(run(sleepFor(duration))); }

void Rig::eventually(const std::function<bool()>& holds) { must(run(pollUntil(holds))); }

Result<void> Rig::append(const std::shared_ptr<WriteBatch>& batch) {
  bool done = false;
  journal_->append(batch,
                   [&done, port = scheduler().port()] { port->post([&done] { done = true; }); });
  runUntil([&] { return done; });
  if (batch->failures.empty()) return {};
  return fail(batch->failures.front().error);
}

Result<void> Rig::write(std::string_view name, const std::vector<TestRecord>& events, bool drains) {
  const std::string key = keyOf(name);
  PERDURE_GET(const Head head, run(journal_->head(key)));
  const auto batch = std::make_shared<WriteBatch>();
  AtomicWrite& write = batch->begin(ActorKey(key), head.epoch, head.last);
  write.drains = drains;
  for (const TestRecord& event : events) {
    addRecord(*batch, Stream::Events, event);
    write.tagged |= !event.tags.empty();
  }
  return append(batch);
}

Result<void> Rig::deleteEvents(std::string_view name, std::uint64_t upTo) {
  return run(journal_->deleteEvents(keyOf(name), head(name).epoch, upTo));
}

Result<std::vector<std::string>> Rig::payloads(std::string_view name) {
  PERDURE_GET(const Head head, run(journal_->head(keyOf(name))));
  std::vector<std::string> found;
  for (std::uint64_t next = head.trimmed.events + 1; next <= head.last.events;) {
    PERDURE_GET(const Chunk chunk,
                run(journal_->read(keyOf(name), Stream::Events, next, head.last.events, 1 << 18)));
    std::string_view frames = chunk.frames;
    for (RecordView record; takeRecord(frames, record);) found.emplace_back(record.payload);
    next += chunk.count;
  }
  return found;
}

std::string readFile(const std::string& path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return contents.str();
}

void writeFile(const std::string& path, std::string_view contents) {
  std::ofstream(path, std::ios::binary | std::ios::trunc) << contents;
}

}  // namespace perdure::test
