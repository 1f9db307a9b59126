#include "simulation/shared_store.hpp"

#include <algorithm>
#include <set>
#include <span>
#include <tuple>

#include "perdure/core/detail/propagate.hpp"
#include "perdure/journal/detail/operations.hpp"
#include "perdure/runtime/detail/run_on.hpp"
#include "perdure/testkit/detail/simulation_parts.hpp"

namespace perdure::simulated {

using namespace detail;

/// One life of a node. Each call takes effect all at once, on one of the node's workers.
class SharedStore::Session final : public Journal, Leases {
 public:
  Session(SharedStore& store, SimMachine& machine, Duration lease)
      : store_(store),
        host_(machine),
        lease_(lease),
        writer_(machine.makeWorkers("journal-writer", 1)),
        readers_(machine.makeWorkers("journal-reader", 4)),
        keeper_(machine.makeWorkers("journal-lease", 1)) {}

  ~Session() override {
    for (auto* workers : {&writer_, &readers_, &keeper_}) workers->reset();
    if (store_.seesProcessesEnd) endLease();
  }

  std::string_view storeId() const override { return "shared"; }
  Generation generation() const override { return {}; }
  Result<void> checkRoom() const override { return {}; }
  JournalStats stats() const override { return stats_; }
  Leases* leases() override { return this; }
  void onStopped(std::function<void(Error)> /*stopped*/) override {}

  void append(std::shared_ptr<WriteBatch> batch, std::function<void()> done) override {
    writer_->post([this, batch = std::move(batch), done = std::move(done)] {
      if (const Result<void> stored = attempt([&] { return commit(*batch); }); !stored) {
        batch->failures.clear();
        for (std::size_t index = 0; index < batch->writes.size(); ++index) {
          batch->failures.push_back({index, stored.error()});
        }
      }
      done();
    });
  }

  Task<Result<Provenance>> provenance(Sequence, std::string) override { co_return Provenance(); }

  Task<Result<std::string>> pinPeerStore(std::string peer, std::string store,
                                         bool replace) override {
    return call(*writer_, [=, this]() -> Result<std::string> {
      PERDURE_DO(checkPeerStore(peer, store));
      if (replace) store_.peerStores_.erase(peer);
      return store_.peerStores_.try_emplace(peer, store).first->second;
    });
  }

  Task<Result<void>> changeBookmarks(std::vector<BookmarkChange> changes) override {
    return call(*writer_, [=, this]() -> Result<void> {
      PERDURE_DO(checkBookmarks(changes));
      for (const auto& [key, value] : changes) {
        store_.bookmarks_.erase(key);
        if (value) store_.bookmarks_[key] = *value;
      }
      return {};
    });
  }

  Task<Result<std::vector<Bookmark>>> bookmarks(std::string prefix, std::string after,
                                                std::size_t limit) override {
    return call(*readers_, [=, this]() -> Result<std::vector<Bookmark>> {
      std::vector<Bookmark> found;
      for (const auto& [key, value] : store_.bookmarks_) {
        if (key.starts_with(prefix) && key > after && found.size() < limit) {
          found.push_back({key, value});
        }
      }
      return found;
    });
  }

  Task<Result<std::vector<IndexRow>>> readIndex(IndexRange range, std::size_t limit) override {
    return call(*readers_, [=, this]() -> Result<std::vector<IndexRow>> {
      std::vector<IndexRow> rows;
      auto each = store_.indexes_.upper_bound({range.index, range.afterKey, range.afterActor});
      for (; each != store_.indexes_.end() && rows.size() < limit; ++each) {
        const auto& [index, key, actor] = each->first;
        if (index != range.index || (!range.end.empty() && key >= range.end)) break;
        rows.push_back({key, actor, each->second});
      }
      return rows;
    });
  }

  Task<Result<std::uint64_t>> lastPosition(std::string tag) override {
    return readLast(Watchers::Topic::Tag, tag);
  }

  Task<Result<Head>> head(std::string key) override {
    return call(*readers_, [=, this]() -> Result<Head> {
      const Actor& actor = find(key);
      Head head{epochOf(key), lastOf(actor), actor.trimmed, actor.wake, {}, actor.purged};
      for (const auto& [number, snapshot] : actor.snapshots) {
        head.snapshots = {number, head.snapshots[0]};
      }
      return head;
    });
  }

  Task<Result<Chunk>> read(std::string key, Stream stream, std::uint64_t from, std::uint64_t to,
                           std::size_t maxBytes) override {
    return call(*readers_, [=, this]() -> Result<Chunk> {
      const Actor& actor = find(key);
      const std::uint64_t last = std::min(to, lastOf(actor)[stream]);
      if (from <= last && from <= actor.trimmed[stream]) return fail(ErrorCode::NotFound, "gone");
      Chunk chunk{from, 0, {}, {}};
      for (; from + chunk.count <= last; ++chunk.count) {
        if (chunk.count != 0 && chunk.frames.size() >= maxBytes) break;
        const Record& record = actor.records[stream][from + chunk.count - 1];
        chunk.frames += record.frame;
        chunk.stamps.push_back({1, record.time});
      }
      return chunk;
    });
  }

  Task<Result<const Schema*>> schema(std::uint64_t fingerprint) override {
    return call(*readers_, [=, this]() -> Result<const Schema*> {
      if (!store_.types_.contains(fingerprint)) return fail(ErrorCode::Corrupt, "no such type");
      return store_.types_.at(fingerprint);
    });
  }

  Task<Result<void>> saveSnapshot(std::string key, std::uint64_t epoch,
                                  Snapshot snapshot) override {
    return call(*writer_, [=, this]() -> Result<void> {
      PERDURE_DO(checkFence(key, epoch));
      if (snapshot.number == 0 || snapshot.number > lastOf(find(key)).events) {
        return fail(ErrorCode::Invalid, "the snapshot is not of a stored event");
      }
      if (snapshot.number <= find(key).purged) return {};
      store_.types_[snapshot.type->fingerprint()] = snapshot.type;
      auto& snapshots = store_.actors_[key].snapshots;
      snapshots[snapshot.number] = snapshot;
      if (snapshots.size() > 2) snapshots.erase(snapshots.begin());
      return {};
    });
  }

  Task<Result<Snapshot>> loadSnapshot(std::string key, std::uint64_t number) override {
    return call(*readers_, [=, this]() -> Result<Snapshot> {
      if (!find(key).snapshots.contains(number)) return fail(ErrorCode::NotFound, "gone");
      return find(key).snapshots.at(number);
    });
  }

  /// This store has no files.
  Task<Result<void>> eraseDeleted() override {
    return call(*writer_, []() -> Result<void> { return {}; });
  }

  Task<Result<void>> deleteEvents(std::string key, std::uint64_t epoch,
                                  std::uint64_t upTo) override {
    return call(*writer_, [=, this]() -> Result<void> {
      PERDURE_DO(checkFence(key, epoch));
      if (!store_.actors_.contains(key)) return {};
      Actor& actor = store_.actors_[key];
      actor.trimmed.events = std::clamp(upTo, actor.trimmed.events, lastOf(actor).events);
      actor.snapshots.erase(actor.snapshots.begin(),
                            actor.snapshots.lower_bound(actor.trimmed.events));
      return {};
    });
  }

  Task<Result<std::vector<std::string>>> kinds() override {
    return call(*readers_, [this]() -> Result<std::vector<std::string>> {
      std::set<std::string> kinds;
      for (const auto& [bytes, actor] : store_.actors_) kinds.emplace(ActorKey(bytes).kind());
      return std::vector<std::string>(kinds.begin(), kinds.end());
    });
  }

  Task<Result<std::vector<std::string>>> names(std::string kind, std::string after,
                                               std::size_t limit) override {
    return call(*readers_, [=, this]() -> Result<std::vector<std::string>> {
      std::vector<std::string> names;
      for (const auto& [bytes, actor] : store_.actors_) {
        const ActorKey key(bytes);
        if (key.kind() != kind || key.name() <= after || names.size() == limit) continue;
        names.emplace_back(key.name());
      }
      return names;
    });
  }

  Task<Result<std::vector<WakeEntry>>> wakeEntries(std::string kind, std::optional<WakeEntry> after,
                                                   std::size_t limit) override {
    return call(*readers_, [=, this]() -> Result<std::vector<WakeEntry>> {
      const auto order = [](const WakeEntry& entry) { return std::tie(entry.due, entry.name); };
      std::vector<WakeEntry> entries;
      for (const auto& [bytes, actor] : store_.actors_) {
        WakeEntry entry{actor.wake, std::string(ActorKey(bytes).name())};
        if (ActorKey(bytes).kind() != kind || actor.wake == never) continue;
        if (!after || order(*after) < order(entry)) entries.push_back(std::move(entry));
      }
      std::ranges::sort(entries, {}, order);
      entries.resize(std::min(entries.size(), limit));
      return entries;
    });
  }

  Task<Result<std::vector<TaggedEvent>>> readTag(std::string tag, std::uint64_t after,
                                                 std::size_t limit, bool skipDeleted) override {
    return call(*readers_, [=, this]() -> Result<std::vector<TaggedEvent>> {
      const std::span<const TaggedEvent> all = eventsOf(tag);
      if (after > all.size()) return fail(ErrorCode::Invalid, "the position is past the end");
      std::vector<TaggedEvent> found;
      for (const TaggedEvent& event : all.subspan(after)) {
        if (found.size() == limit) break;
        if (event.number > find(event.key).trimmed.events) {
          found.push_back(event);
        } else if (!skipDeleted && event.number > find(event.key).purged) {
          if (found.empty()) return fail(ErrorCode::NotFound, "gone");
          break;
        }
      }
      return found;
    });
  }

  Task<Result<void>> waitForTag(std::string tag, std::uint64_t after) override {
    return waitFor(Watchers::Topic::Tag, std::move(tag), after);
  }
  Task<Result<void>> waitForEvents(std::string key, std::uint64_t after) override {
    return waitFor(Watchers::Topic::Actor, std::move(key), after);
  }

 private:
  Task<Result<void>> waitFor(Watchers::Topic topic, std::string name, std::uint64_t after) {
    Watchers::Watch watch(store_.watchers_, topic, name);
    PERDURE_TRY(const std::uint64_t last, co_await readLast(topic, name));
    if (last > after) co_return {};
    co_return co_await watch.wait();
  }
  Task<Result<std::uint64_t>> readLast(Watchers::Topic topic, const std::string& name) {
    return call(*readers_, [=, this]() -> Result<std::uint64_t> {
      return topic == Watchers::Topic::Tag ? eventsOf(name).size() : lastOf(find(name)).events;
    });
  }

  std::uint32_t partitionCount() const override {
    return static_cast<std::uint32_t>(store_.partitions_.size());
  }

  Task<Result<LeaseView>> heartbeat(Heartbeat heartbeat) override {
    return call(*keeper_, [=, this]() -> Result<LeaseView> {
      incarnation_ = heartbeat.incarnation;
      Member& member = store_.members_[name()];
      const bool own = member.incarnation == incarnation_;
      if (!own && now() < member.expires) {
        member.replaced = true;
        return store_.view();
      }
      member = {incarnation_, heartbeat.address, now() + heartbeat.lease, own && member.replaced};
      ++heartbeats_;
      for (const std::uint32_t index : heartbeat.release) release(store_.partitions_.at(index));
      for (const std::uint32_t index : heartbeat.take) {
        Partition& partition = store_.partitions_.at(index);
        const bool locked = store_.faulty && oneIn(8);
        if (locked || store_.isLive(partition.node, partition.incarnation)) continue;
        partition = {name(), incarnation_, partition.epoch + 1};
        host_.note("takes partition " + std::to_string(index));
      }
      return store_.view();
    });
  }

  Task<Result<void>> leave() override {
    return call(*keeper_, [this]() -> Result<void> {
      for (Partition& partition : store_.partitions_) release(partition);
      endLease();
      return {};
    });
  }

  const std::string& name() const { return host_.name(); }
  Duration now() const { return store_.simulation_.elapsed(); }
  bool oneIn(std::uint64_t count) const { return store_.simulation_.random(count) == 0; }
  bool holds(const Partition& partition) const {
    return partition.node == name() && partition.incarnation == incarnation_;
  }
  void release(Partition& partition) const {
    if (holds(partition)) partition.node.clear();
  }
  void endLease() {
    if (store_.isLive(name(), incarnation_)) store_.members_[name()].expires = {};
  }

  std::uint64_t epochOf(std::string_view key) const {
    const Partition& partition = store_.partitions_[partitionOf(ActorKey(key))];
    return holds(partition) ? partition.epoch : 0;
  }
  Result<void> checkFence(std::string_view key, std::uint64_t epoch) const {
    if (epoch != 0 && epoch == epochOf(key)) return {};
    return fail(ErrorCode::Fenced, "the node does not hold the partition");
  }
  const Actor& find(std::string_view key) const {
    static const Actor blank;
    const auto place = store_.actors_.find(key);
    return place != store_.actors_.end() ? place->second : blank;
  }
  std::span<const TaggedEvent> eventsOf(std::string_view tag) const {
    const auto place = store_.tags_.find(tag);
    if (place == store_.tags_.end()) return {};
    return place->second;
  }
  static PerStream<std::uint64_t> lastOf(const Actor& actor) {
    return {actor.records.events.size(), actor.records.ledger.size()};
  }

  Result<void> commit(WriteBatch& batch) {
    for (const Schema* type : batch.types) store_.types_[type->fingerprint()] = type;
    for (std::size_t index = 0; index < batch.writes.size(); ++index) {
      const Result<void> stored = store(batch, batch.writes[index]);
      if (!stored) batch.failures.push_back({index, stored.error()});
    }
    if (batch.failures.size() < batch.writes.size()) ++stats_.commits;
    return {};
  }

  Result<void> store(const WriteBatch& batch, const AtomicWrite& write) {
    const std::string key(batch.keyOf(write).bytes());
    PERDURE_DO(checkFence(key, write.epoch));
    if (write.expected != lastOf(find(key))) return fail(ErrorCode::Fenced, "the head has moved");
    PERDURE_DO(checkOperations(batch, write));
    Actor& actor = store_.actors_[key];
    for (const Stream stream : {Stream::Events, Stream::Ledger}) {
      std::string_view rest = batch.framesOf(write, stream);
      RecordView record;
      for (const char* start = rest.data(); takeRecord(rest, record); start = rest.data()) {
        actor.records[stream].push_back({std::string(start, rest.data()), batch.time});
        ++stats_.records;
        if (stream == Stream::Events && write.tagged) {
          addToTags(record, key, lastOf(actor).events, batch.time);
        }
      }
    }
    if (write.count.events != 0) store_.watchers_.notify(Watchers::Topic::Actor, key);
    actor.trimmed.ledger = std::max(actor.trimmed.ledger, write.trimLedger);
    actor.wake = write.wake.value_or(actor.wake);
    std::string_view operations = batch.operationsOf(write);
    for (WriteOperation each; takeOperation(operations, each);) {
      std::visit([&](const auto& operation) { carryOut(key, operation); }, each);
    }
    return {};
  }

  void carryOut(const std::string& actor, const IndexUpdate& update) {
    std::erase_if(store_.indexes_, [&](const auto& entry) {
      return entry.first[0] == update.index && entry.first[2] == actor;
    });
    for (const std::string_view key : update.keys) {
      store_.indexes_[{std::string(update.index), std::string(key), actor}] = update.value;
    }
  }

  void carryOut(const std::string& key, Purge purge) {
    std::erase_if(store_.indexes_, [&](const auto& entry) { return entry.first[2] == key; });
    Actor& actor = store_.actors_[key];
    actor.purged = actor.trimmed.events = purge.upTo;
    actor.snapshots.clear();
  }

  void addToTags(const RecordView& event, const std::string& key, std::uint64_t number,
                 Timestamp time) {
    event.forEachTag([&](std::string_view tag) {
      std::vector<TaggedEvent>& events = store_.tags_[std::string(tag)];
      events.push_back(
          {events.size() + 1, key, number, time, event.type, std::string(event.payload)});
      store_.watchers_.notify(Watchers::Topic::Tag, tag);
    });
  }

  template <class F>
  std::invoke_result_t<const F&> attempt(const F& work) {
    // A node that cannot join does not start, so it is spared until it has.
    const bool faulty = store_.faulty && heartbeats_ >= 2;
    if (faulty && oneIn(200)) {
      store_.cutOff(name(), now() + Duration(store_.simulation_.random(2 * lease_.count())));
    }
    if (now() < store_.cutOffUntil_[name()] || (faulty && oneIn(50))) {
      return fail(ErrorCode::Unavailable, "the store is away");
    }
    auto result = work();
    if (faulty && oneIn(50)) return fail(ErrorCode::OutcomeUnknown, "the answer is lost");
    return result;
  }

  template <class F>
  Task<std::invoke_result_t<const F&>> call(Workers& workers, F work) {
    return runOn(workers, [this, work = std::move(work)] { return attempt(work); });
  }

  SharedStore& store_;
  SimMachine& host_;
  const Duration lease_;
  std::uint64_t incarnation_ = 0;
  std::uint64_t heartbeats_ = 0;
  JournalStats stats_;
  std::unique_ptr<Workers> writer_;
  std::unique_ptr<Workers> readers_;
  std::unique_ptr<Workers> keeper_;
};

Simulation::Node& SharedStore::declareNode(const std::string& name, Options options, App app) {
  options.listen = "0.0.0.0:7000";
  options.cluster.advertise = name + ":7000";
  const Duration lease = options.cluster.lease;
  SimulationParts& parts = SimulationParts::of(simulation_);
  Simulation::Node& node = parts.declareNode(name, std::move(options), std::move(app));
  parts.peers.erase(name);  // the others must learn its address from the leases
  SimNode& inside = SimulationParts::of(node);
  inside.openJournal = [this, &inside, lease](Logger&) -> Result<std::unique_ptr<Journal>> {
    return open(inside.machine(), lease);
  };
  return node;
}

std::unique_ptr<Journal> SharedStore::open(SimMachine& machine, Duration lease) {
  cutOffUntil_.erase(machine.name());
  return std::make_unique<Session>(*this, machine, lease);
}

bool SharedStore::isLive(const std::string& node, std::uint64_t incarnation) const {
  const auto member = members_.find(node);
  return member != members_.end() && member->second.incarnation == incarnation &&
         simulation_.elapsed() < member->second.expires;
}

LeaseView SharedStore::view() const {
  LeaseView view;
  for (const auto& [name, member] : members_) {
    if (!isLive(name, member.incarnation)) continue;
    view.nodes.push_back({name, member.incarnation, member.address, member.replaced});
  }
  for (const Partition& partition : partitions_) {
    const bool held = isLive(partition.node, partition.incarnation);
    view.partitions.push_back({held ? partition.node : "", partition.epoch});
  }
  return view;
}

std::string SharedStore::ownerOf(std::string_view kind, std::string_view name) const {
  const auto count = static_cast<std::uint32_t>(partitions_.size());
  return view().partitions[partitionOf(ActorKey(ActorKey::make(kind, name)), count)].owner;
}

}  // namespace perdure::simulated
