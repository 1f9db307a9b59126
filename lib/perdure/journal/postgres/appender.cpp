#include "perdure/journal/postgres/appender.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <utility>

#include "perdure/core/detail/invariant.hpp"
#include "perdure/journal/detail/leases.hpp"
#include "perdure/journal/postgres/indexes.hpp"
#include "perdure/journal/postgres/notifier.hpp"
#include "perdure/journal/postgres/partitions.hpp"
#include "perdure/journal/postgres/purges.hpp"

namespace perdure::detail::pg {
namespace {

/// A commit takes no further batch past either of these. Larger commits share their round trips and
/// sync among more writes, and hold their locks and memory for longer (`postgres`).
constexpr std::size_t groupBytes = std::size_t{16} << 20;
constexpr std::size_t groupWrites = 20'000;
/// Past this many, all cached heads are dropped. It trades memory for reading heads again
/// (`postgres`, whose actors all fit).
constexpr std::size_t maxCachedHeads = std::size_t{256} << 10;
constexpr Duration measureEvery = std::chrono::seconds(10);

/// Whether `write` has as many records as it counts, and says so if any of them has a tag.
bool describesItsRecords(const WriteBatch& batch, const AtomicWrite& write) {
  return std::ranges::all_of(std::array{Stream::Events, Stream::Ledger}, [&](Stream stream) {
    std::string_view frames = batch.framesOf(write, stream);
    std::uint64_t count = 0;
    for (RecordView record; takeRecord(frames, record); ++count) {
      if (!record.tags.empty() && !write.tagged) return false;
    }
    return frames.empty() && count == write.count[stream];
  });
}

}  // namespace

/// The statements of one transaction.
class Appender::Commit {
 public:
  Commit(Appender& appender, Connection& connection, const std::vector<Queued>& group)
      : appender_(appender), connection_(connection) {
    const std::uint32_t partitionCount = appender.sessions_.store().partitions;
    for (const Queued& queued : group) {
      WriteBatch& batch = *queued.batch;
      batch.failures.clear();
      for (const AtomicWrite& write : batch.writes) {
        items_.push_back({&batch, &write, partitionOf(batch.keyOf(write), partitionCount)});
      }
    }
  }

  /// Returns the number of records stored.
  std::uint64_t run() {
    invariant(appender_.cachedUnder_ == 0,
              "cached heads count as stale until their commit is stored");
    appender_.runs_.clear();
    fence();
    findHeads();
    for (const Item& item : items_) {
      if (accept(item)) add(item);
    }
    for (const Stream stream : {Stream::Events, Stream::Ledger}) closeRun(stream);
    lockPurged();
    connection_.copy(copyRuns, appender_.runs_);
    storeActors();
    indexUpdates_.store(connection_);
    notification_.send(connection_, appender_.sessions_.store());
    storeTags();
    // The events that a purge takes may have got their positions only just now.
    for (const auto& [key, upTo] : purges_) purgeActor(connection_, key, upTo);
    return records_;
  }

 private:
  struct Item {
    WriteBatch* batch;
    const AtomicWrite* write;
    std::uint32_t partition;
    /// Null if this node does not hold the partition.
    CachedHead* head = nullptr;

    std::string_view key() const { return batch->keyOf(*write).bytes(); }
  };
  struct Change {
    std::string_view key;
    CachedHead* head;
    std::uint64_t trimmedBefore;
  };
  struct EventId {
    std::string_view key;
    std::uint64_t number;
  };

  void fence() {
    std::vector<bool> touched(appender_.partitions_.size());
    Numbers ids;
    for (const Item& item : items_) {
      if (!touched[item.partition]) ids.add(std::uint64_t{item.partition});
      touched[item.partition] = true;
    }
    const std::vector<std::uint64_t> epochs = lockHeld(connection_, appender_.sessions_, ids);
    for (std::size_t id = 0; id < epochs.size(); ++id) {
      CachedPartition& partition = appender_.partitions_[id];
      if (touched[id] && partition.epoch != epochs[id]) partition = {epochs[id], {}};
    }
  }

  void findHeads() {
    Strings keys;
    std::vector<CachedHead*> unknown;
    for (Item& item : items_) {
      auto& [epoch, heads] = appender_.partitions_[item.partition];
      if (epoch == 0 || epoch != item.write->epoch) continue;
      auto found = heads.find(item.key());
      if (found == heads.end()) {
        found = heads.try_emplace(std::string(item.key())).first;
        keys.add(item.key());
        unknown.push_back(&found->second);
      }
      item.head = &found->second;
    }
    if (unknown.empty()) return;
    const Rows rows = connection_.query(R"(
        select wanted.place, h.* from unnest($1) with ordinality wanted(key, place),
        lateral (select last_event, last_ledger, trimmed_ledger, wake from heads
                 where key = wanted.key offset 0) h)",
                                        {keys});
    for (const Row row : rows) {
      *unknown.at(row.number(0) - 1) = {{row.number(1), row.number(2)}, row.number(3), row.time(4)};
    }
  }

  static bool accept(const Item& item) {
    const AtomicWrite& write = *item.write;
    const auto index = static_cast<std::size_t>(&write - item.batch->writes.data());
    if (item.head != nullptr && item.head->last == write.expected) {
      if (write.operations.size == 0) return true;
      const Result<void> valid = checkOperations(*item.batch, write);
      if (!valid) item.batch->failures.push_back({index, valid.error()});
      return valid.has_value();
    }
    if (item.head == nullptr) {
      item.batch->failures.push_back({index, notHeld(item.key())});
      return false;
    }
    const auto& [events, ledger] = item.head->last;
    item.batch->failures.push_back(
        {index, Error(ErrorCode::Fenced,
                      fmt::format("a write of {} was to follow event {} and ledger record {}, but "
                                  "the last are {} and {}: an earlier write failed, or there is a "
                                  "second writer",
                                  toString(ActorKey(item.key())), write.expected.events,
                                  write.expected.ledger, events, ledger))});
    return false;
  }

  void add(const Item& item) {
    const AtomicWrite& write = *item.write;
    CachedHead& head = *item.head;
    audit([&] { return describesItsRecords(*item.batch, write); },
          "a write counts its records, and says whether any has a tag");
    const bool isNew = head.last == PerStream<std::uint64_t>{};
    if (write.tagged) addTags(item);
    if (write.count.events > 0) notification_.add(item.key());
    const std::optional<std::uint64_t> purged = addOperations(item);
    for (const Stream stream : {Stream::Events, Stream::Ledger}) {
      if (write.count[stream] == 0) continue;
      head.last[stream] += write.count[stream];
      records_ += write.count[stream];
      const RunRow run{item.key(),          stream,           head.last[stream],
                       write.count[stream], item.batch->time, item.batch->framesOf(write, stream)};
      purged ? addRunAfter(run, stream == Stream::Events ? *purged : write.trimLedger)
             : addRun(run);
    }

    const std::uint64_t trimmed =
        std::clamp(write.trimLedger, head.trimmedLedger, head.last.ledger);
    const Timestamp wake = write.wake.value_or(head.wake);
    if (!head.changed && (isNew || trimmed != head.trimmedLedger || wake != head.wake)) {
      head.changed = true;
      changes_.push_back({item.key(), &head, head.trimmedLedger});
    }
    head.trimmedLedger = trimmed;
    head.wake = wake;
  }

  /// Gives the event up to which the write purges, if it does.
  std::optional<std::uint64_t> addOperations(const Item& item) {
    std::optional<std::uint64_t> purged;
    std::string_view rest = item.batch->operationsOf(*item.write);
    for (WriteOperation operation; takeOperation(rest, operation);) {
      if (const auto* purge = std::get_if<Purge>(&operation)) {
        purged = purges_[item.key()] = purge->upTo;
        indexUpdates_.removeAll(item.key());
        // No row may hold records from both sides of a purge.
        for (const Stream stream : {Stream::Events, Stream::Ledger}) closeRun(stream);
      } else {
        indexUpdates_.add(item.key(), std::get<IndexUpdate>(std::move(operation)));
      }
    }
    return purged;
  }

  void lockPurged() {
    std::vector<std::string_view> keys;
    keys.reserve(purges_.size());
    for (const auto& [key, upTo] : purges_) keys.push_back(key);
    if (!keys.empty()) lockActors(connection_, keys);
  }

  /// Leaves out the records up to `trimmed`.
  void addRunAfter(RunRow run, std::uint64_t trimmed) {
    for (RecordView record; run.count > 0 && run.last - run.count < trimmed; --run.count) {
      takeRecord(run.frames, record);
    }
    if (run.count > 0) addRun(run);
  }

  /// Successive writes of one actor share rows.
  void addRun(const RunRow& run) {
    RunRow& open = open_[run.stream];
    if (open.frames.data() + open.frames.size() == run.frames.data() && open.key == run.key &&
        open.time == run.time) {
      invariant(open.last + run.count == run.last, "a row holds consecutive records");
      open.frames = {open.frames.data(), open.frames.size() + run.frames.size()};
      open.count += run.count;
      open.last = run.last;
      return;
    }
    closeRun(run.stream);
    open = run;
  }

  void closeRun(Stream stream) {
    if (open_[stream].count > 0) open_[stream].addTo(appender_.runs_);
    open_[stream] = {};
  }

  void addTags(const Item& item) {
    std::string_view frames = item.batch->framesOf(*item.write, Stream::Events);
    std::uint64_t number = item.write->expected.events;
    for (RecordView record; takeRecord(frames, record);) {
      ++number;
      record.forEachTag([&](std::string_view tag) {
        tagged_[tag].push_back({item.key(), number});
        notification_.add(tag);
      });
    }
  }

  void storeActors() {
    if (changes_.empty()) return;
    Strings keys;
    Numbers trimmedBefore;
    Numbers trimmed;
    Numbers wakes;
    for (const Change& change : changes_) {
      change.head->changed = false;
      keys.add(change.key);
      trimmedBefore.add(change.trimmedBefore);
      trimmed.add(change.head->trimmedLedger);
      wakes.add(change.head->wake);
    }
    connection_.query(R"(
        with changes as (select * from unnest($1, $2, $3, $4) c(key, before, trimmed, wake)),
        dead as (
          delete from runs where ctid = any(array(
            select r.ctid from changes c, lateral (
              select ctid from runs where key = c.key and stream = 1
                and last_number > c.before and last_number <= c.trimmed offset 0) r
            where c.trimmed > c.before)))
        insert into actors select key, 0, trimmed, wake from changes
        on conflict (key) do update
          set trimmed_ledger = excluded.trimmed_ledger, wake = excluded.wake)",
                      {keys, trimmedBefore, trimmed, wakes});
  }

  /// A tag's row stays locked until the commit, so its positions become visible in order and
  /// without gaps, whichever nodes write them. That is why this comes last, and sorted.
  void storeTags() {
    if (tagged_.empty()) return;
    Strings tags;
    Numbers counts;
    for (const auto& [tag, events] : tagged_) {
      tags.add(tag);
      counts.add(events.size());
    }
    const Rows ends = connection_.query(R"(
        insert into tags select * from unnest($1, $2) order by 1
        on conflict (tag) do update set last_position = tags.last_position + excluded.last_position
        returning tag, last_position)",
                                        {tags, counts});
    tags = {};
    Numbers positions;
    Strings keys;
    Numbers numbers;
    for (const Row end : ends) {
      const std::vector<EventId>& events = tagged_.at(end.bytes(0));
      std::uint64_t position = end.number(1) - events.size();
      for (const EventId& event : events) {
        tags.add(end.bytes(0));
        positions.add(++position);
        keys.add(event.key);
        numbers.add(event.number);
      }
    }
    // Not a COPY, in which a paused node would hold the tags beyond the server's timeout.
    connection_.query("insert into tagged select * from unnest($1, $2, $3, $4)",
                      {tags, positions, keys, numbers});
  }

  Appender& appender_;
  Connection& connection_;
  std::vector<Item> items_;
  PerStream<RunRow> open_;
  std::vector<Change> changes_;
  std::map<std::string_view, std::vector<EventId>> tagged_;
  IndexUpdates indexUpdates_;
  std::map<std::string_view, std::uint64_t> purges_;
  Notification notification_;
  std::uint64_t records_ = 0;
};

Appender::Appender(SessionPool& sessions, Platform& platform)
    : sessions_(sessions), platform_(platform), thread_(platform.makeWorkers("perdure-append", 1)) {
  measureSpace();
}

void Appender::append(std::shared_ptr<WriteBatch> batch, std::function<void()> done) {
  {
    const std::scoped_lock lock(mutex_);
    queue_.push_back({std::move(batch), std::move(done)});
  }
  thread_->post([this] { commitGroup(); });
}

JournalStats Appender::stats() const {
  const std::scoped_lock lock(mutex_);
  return stats_;
}

std::vector<Appender::Queued> Appender::takeGroup() {
  std::vector<Queued> group;
  std::size_t bytes = 0;
  std::size_t writes = 0;
  const std::scoped_lock lock(mutex_);
  for (; !queue_.empty() && bytes < groupBytes && writes < groupWrites; queue_.pop_front()) {
    const WriteBatch& batch = *queue_.front().batch;
    bytes += batch.frames.events.size() + batch.frames.ledger.size() + batch.operations.size();
    writes += batch.writes.size();
    group.push_back(std::move(queue_.front()));
  }
  return group;
}

void Appender::commitGroup() {
  std::vector<Queued> group = takeGroup();
  if (group.empty()) return;
  const Result<void> outcome =
      attempt([&] { sessions_.append([&](Connection& connection) { store(connection, group); }); });
  for (Queued& queued : group) {
    if (!outcome) {
      WriteBatch& batch = *queued.batch;
      batch.failures.clear();
      for (std::size_t index = 0; index < batch.writes.size(); ++index) {
        batch.failures.push_back({index, outcome.error()});
      }
    }
    queued.done();
    queued.batch.reset();
  }
  if (runs_.bytes().size() > 2 * groupBytes) std::exchange(runs_, {}).clear();
  if (outcome) measureSpace();
}

void Appender::forgetIfStale() {
  std::size_t heads = 0;
  for (const CachedPartition& partition : partitions_) heads += partition.heads.size();
  if (std::exchange(cachedUnder_, 0) == sessions_.appenderSerial() && heads <= maxCachedHeads)
    return;
  partitions_.assign(sessions_.store().partitions, {});
  storedTypes_.clear();
}

void Appender::store(Connection& connection, const std::vector<Queued>& group) {
  const Duration start = platform_.monotonic();
  forgetIfStale();
  // Each in a commit of its own, so that nodes that meet a type together never wait for each other.
  for (const Queued& queued : group) {
    for (const Schema* type : queued.batch->types) {
      if (storedTypes_.insert(type).second) storeType(connection, *type);
    }
  }
  Transaction transaction(connection);
  const std::uint64_t records = Commit(*this, connection, group).run();
  if (records > 0) transaction.commit();
  cachedUnder_ = sessions_.appenderSerial();
  if (records == 0) return;

  const std::scoped_lock lock(mutex_);
  ++stats_.commits;
  stats_.records += records;
  stats_.commitTime += platform_.monotonic() - start;
}

void Appender::measureSpace() {
  if (platform_.monotonic() < measureAt_) return;
  measureAt_ = platform_.monotonic() + measureEvery;
  std::uint64_t used = 0;
  if (!attempt(
          [&] { sessions_.append([&](Connection& session) { used = usedBytes(session); }); })) {
    return;
  }
  const std::scoped_lock lock(mutex_);
  stats_.usedBytes = used;
}

}  // namespace perdure::detail::pg
