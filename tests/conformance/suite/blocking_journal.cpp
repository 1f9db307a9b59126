#include "conformance/suite/blocking_journal.hpp"

#include <numeric>

#include "perdure/core/record.hpp"

namespace perdure::detail {
namespace {

struct OpaqueRecord {
  std::string text;
  PERDURE_RECORD("conformance.record", text);
};

void addRecord(std::string& frames, std::uint64_t type, std::string_view payload,
               std::span<const std::string> tags = {}) {
  const std::size_t start = beginRecord(frames, type);
  frames.append(payload);
  endRecord(frames, start, tags);
}

}  // namespace

const Schema& opaqueType() { return schemaOf<OpaqueRecord>(); }

BlockingJournal::BlockingJournal(Scheduler& scheduler, Open open, std::string node,
                                 RunUntil runUntil)
    : scheduler_(scheduler),
      runUntil_(std::move(runUntil)),
      open_(std::move(open)),
      node_(std::move(node)) {
  if (!runUntil_) runUntil_ = [&scheduler](const auto& done) { scheduler.runUntil(done); };
  reopen();
}

void BlockingJournal::reopen() {
  close();
  journal_ = valueOf(open_());
  incarnation_ = scheduler_.platform().entropy();
  Leases* leases = journal_->leases();
  if (leases == nullptr) return;
  // The store may take a moment to see that the last journal of this name is closed.
  const Duration deadline = scheduler_.platform().monotonic() + std::chrono::seconds(30);
  while (get(leases->heartbeat(claim())).find(node_, incarnation_) == nullptr) {
    if (scheduler_.platform().monotonic() > deadline) {
      throw std::runtime_error("another journal is open as node " + node_);
    }
  }
}

Heartbeat BlockingJournal::claim() const {
  Heartbeat heartbeat{node_, incarnation_, "", std::chrono::hours(1), {}, {}};
  heartbeat.take.resize(journal_->leases()->partitionCount());
  std::iota(heartbeat.take.begin(), heartbeat.take.end(), 0U);
  return heartbeat;
}

std::shared_ptr<BlockingJournal::Appended> BlockingJournal::submit(
    const std::vector<TestWrite>& writes) {
  auto appended = std::make_shared<Appended>();
  WriteBatch& batch = appended->batch;
  batch.time = time;
  for (const TestWrite& each : writes) {
    const Head present = each.epoch && each.expected ? Head{} : head(each.key);
    AtomicWrite& write = batch.begin(ActorKey(each.key), each.epoch.value_or(present.epoch),
                                     each.expected.value_or(present.last));
    for (const TestEvent& event : each.events) {
      addRecord(batch.frames.events, event.type->fingerprint(), event.payload, event.tags);
      batch.addType(*event.type);
      write.tagged = write.tagged || !event.tags.empty();
    }
    for (const std::string& record : each.ledger) addRecord(batch.frames.ledger, 0, record);
    batch.extend(Stream::Events, static_cast<std::uint32_t>(each.events.size()));
    batch.extend(Stream::Ledger, static_cast<std::uint32_t>(each.ledger.size()));
    write.trimLedger = each.trimLedger;
    write.wake = each.wake;
    std::string operations;
    for (const WriteOperation& operation : each.operations) {
      std::visit([&](const auto& which) { addOperation(operations, which); }, operation);
    }
    batch.addOperations(operations);
  }
  journal_->append({appended, &batch}, [this, appended, port = scheduler_.port()] {
    appended->rank = ++completed_;
    port->post([] {});
  });
  return appended;
}

std::vector<WriteBatch::Failure> BlockingJournal::await(const std::shared_ptr<Appended>& appended) {
  runUntil_([&] { return appended->rank != 0; });
  return appended->batch.failures;
}

Result<void> BlockingJournal::tryWrite(const TestWrite& write) {
  const std::vector<WriteBatch::Failure> failures = await(submit({write}));
  if (!failures.empty()) return fail(failures.front().error);
  return {};
}

std::vector<std::string> BlockingJournal::payloads(const std::string& key, Stream stream,
                                                   std::uint64_t from, std::uint64_t to,
                                                   std::size_t maxBytes) {
  std::vector<std::string> found;
  for (;;) {
    const std::uint64_t next = from + found.size();
    const Chunk chunk = get(journal_->read(key, stream, next, to, maxBytes));
    if (chunk.count == 0) return found;
    std::string_view frames = chunk.frames;
    for (RecordView record; takeRecord(frames, record);) found.emplace_back(record.payload);
    std::uint64_t stamped = 0;
    for (const Chunk::Stamp& stamp : chunk.stamps) stamped += stamp.count;
    if (chunk.first != next || from + found.size() != next + chunk.count || !frames.empty() ||
        stamped != chunk.count) {
      throw std::runtime_error("a chunk's numbers, frames and stamps do not agree");
    }
  }
}

std::vector<TaggedEvent> BlockingJournal::tagged(const std::string& tag, std::uint64_t after,
                                                 bool skipDeleted) {
  constexpr std::size_t page = 100;
  std::vector<TaggedEvent> found;
  for (;; after = found.back().position) {
    const std::vector<TaggedEvent> events = get(journal_->readTag(tag, after, page, skipDeleted));
    if (events.empty()) return found;
    found.insert(found.end(), events.begin(), events.end());
  }
}

}  // namespace perdure::detail
