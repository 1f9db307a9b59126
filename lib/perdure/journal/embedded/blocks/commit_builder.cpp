#include "perdure/journal/embedded/blocks/commit_builder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "perdure/core/detail/invariant.hpp"
#include "perdure/core/detail/prefetch.hpp"
#include "perdure/core/detail/probe.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/journal/embedded/blocks/bookmark_table.hpp"
#include "perdure/journal/embedded/blocks/peer_stores.hpp"
#include "perdure/journal/embedded/blocks/purges.hpp"
#include "perdure/journal/embedded/blocks/queries.hpp"
#include "perdure/journal/embedded/blocks/write_checks.hpp"
#include "perdure/journal/embedded/blocks/write_operations.hpp"

namespace perdure::detail::blocks {
namespace {

/// With many actors the writer's time goes on cache misses, so it fetches the heads of this many
/// writes at once. More overlaps more misses, until the first are evicted unused (`persist-many`).
constexpr std::size_t writesPrefetched = 16;
/// How many times `sliceBytes` of loose pieces one commit erases, which costs far less than writing
/// them. More frees their space sooner, and delays that commit's writes (`queue-depth`).
constexpr std::uint64_t looseSlicesPerCommit = 16;
/// A commit also erases this many bytes for each of snapshots that it writes, so as to keep ahead.
constexpr std::uint64_t looseErasingPace = 2;
/// How many times `sliceBytes` one step of an erasure looks at. No benchmark covers it. A full
/// store takes a block at a time, since it has few free pages to copy into.
constexpr std::uint64_t erasingSlicesPerCommit = 8;

void prefetchHeads(const RecentHeads& heads, const WriteBatch& batch, std::size_t first) {
  std::array<std::string_view, writesPrefetched> keys;
  const std::size_t count = std::min(keys.size(), batch.writes.size() - first);
  for (std::size_t i = 0; i < count; ++i) keys[i] = batch.keyOf(batch.writes[first + i]).bytes();
  heads.prefetch({keys.data(), count});
}

/// Before write `index` is staged.
[[gnu::always_inline]] inline void prefetchWrites(const RecentHeads& heads, const WriteBatch& batch,
                                                  std::size_t index) {
  if (index % writesPrefetched == 0) prefetchHeads(heads, batch, index);
  prefetch(&batch.writes[index], sizeof(AtomicWrite), 2 * writesPrefetched * sizeof(AtomicWrite));
}

/// Runs a step that only reads, so that the damage that it meets fails one write alone.
template <class F>
Result<void> refusingDamage(F step) {
  try {
    step();
    return {};
  } catch (const StoreFailure& failure) {
    if (!isDamage(failure) && failure.error().code != ErrorCode::Invalid) throw;
    return fail(failure.error());
  }
}

/// True as well if the stored head is damaged.
bool isStored(ReadTransaction& view, std::string_view key, const ActorHead& head) {
  return readUnlessDamaged([&] { return storedHead(view, key); }).value_or(head) == head;
}

}  // namespace

Error fullError(const std::string& store, std::uint64_t used, const BlockJournalOptions& options) {
  return {ErrorCode::Full,
          fmt::format("journal {} is full, with {} bytes in use and a limit of {}: delete old "
                      "events or raise the limit",
                      store, used, options.maxBytes)};
}

Error diskFullError(const std::string& store) {
  return {ErrorCode::Full,
          fmt::format("the disk of journal {} is full: free some disk space, or delete old events",
                      store)};
}

CommitBuilder::CommitBuilder(SharedBlocks& shared, const BlockJournalOptions& options,
                             std::uint64_t epoch)
    : shared_(shared),
      options_(options),
      epoch_(epoch),
      editor_(*shared.store),
      chains_(editor_, options.blockSize),
      tags_(editor_),
      background_(editor_, shared.heads, options) {}

void CommitBuilder::reload() {
  used_ = shared_.store->usedBytes();
  const auto view = shared_.store->beginRead();
  StoreState state = readState(*view);
  {
    const std::scoped_lock lock(shared_.mutex);
    shared_.heads.clear();
    shared_.cache.clear();
    state.deadBytes += shared_.heads.catchUp(*view);
    shared_.version = view->version();
  }
  nextBlock_ = shared_.heads.nextBlock();
  background_.reset(state, shared_.heads.scannedBytes());
  unlessDamaged([&] {
    const Key loose(Table::Loose);
    mayHaveLoose_ = seekWithin(*view, loose, loose).has_value();
  });
}

void CommitBuilder::begin() {
  newHeads_ = records_ = snapshotBytes_ = 0;
  stagedTypes_.clear();
  firstBlock_ = nextBlock_;
  chains_.begin(firstBlock_);
  tags_.begin();
  editor_.begin();
}

Result<ActorHead*> CommitBuilder::headFor(std::string_view key, std::uint64_t epoch) {
  if (epoch != epoch_) {
    return fail(ErrorCode::Fenced,
                fmt::format("actor {} was loaded in epoch {}, but the journal is in epoch {}: "
                            "recover the actor",
                            nameOf(key), epoch, epoch_));
  }
  RecentHead* item = shared_.heads.find(key);
  if (item == nullptr || item->partial) {
    PERDURE_DO(refusingDamage([&] {
      checkKey(key);
      std::unique_lock lock(shared_.mutex);
      std::optional<ActorHead> stored = shared_.cache.find(key);
      if (!stored) {
        lock.unlock();
        stored = storedHead(editor_.view(), key);
        lock.lock();
      }
      if (item != nullptr) corrupt(fmt::format("the head of actor {} is damaged", nameOf(key)));
      shared_.cache.erase(key);
      item = &shared_.heads.add(key, *stored);
    }));
    audit([&] { return isStored(editor_.view(), key, item->head); },
          "a head that comes from the cache is the stored one");
    ++newHeads_;
  } else if (item->deferred) {
    probe<"journal: a write needed a stored head that the rescan had not read">();
    PERDURE_DO(refusingDamage([&] {
      const ActorHead stored = storedHead(editor_.view(), key);
      const std::scoped_lock lock(shared_.mutex);
      RecentHeads::complete(*item, stored);
    }));
  }
  RecentHead& entry = *item;
  if (entry.staged == RecentHead::notStaged) {
    staged_.push_back({item, entry.head});
    prefetchAhead(&staged_.back(), sizeof(StagedHead));
    entry.staged = static_cast<std::uint32_t>(staged_.size() - 1);
  }
  return &staged_[entry.staged].head;
}

Result<void> CommitBuilder::checkRoom(std::uint64_t bytes, bool drains) const {
  const std::uint64_t after = used_ + chains_.addedBytes() + snapshotBytes_ + bytes;
  const std::uint64_t reserve = drains ? options_.reserve() : options_.reserve() / 2;
  if (after <= options_.maxBytes || after - options_.maxBytes <= reserve) {
    const DiskRoom needed = drains ? DiskRoom::ForDraining : DiskRoom::ForAnyWrite;
    if (shared_.store->claimCapacity(after) >= needed) return {};
    return fail(diskFullError(shared_.store->name()));
  }
  probe<"journal: a write found no room in the reserve">();
  return fail(fullError(shared_.store->name(), used_, options_));
}

void CommitBuilder::stageType(const Schema& type) {
  if (storedTypes_.contains(&type)) return;
  stagedTypes_.push_back(&type);
  storedTypes_.insert(&type);
  putType(editor_, type);
}

void CommitBuilder::stage(WriteBatch& batch) {
  invariant(batch.failures.empty(), "a batch comes to the journal without failures");
  for (const Schema* type : batch.types) stageType(*type);
  for (std::size_t index = 0; index < batch.writes.size(); ++index) {
    prefetchWrites(shared_.heads, batch, index);
    Result<void> staged = stageWrite(batch, batch.writes[index]);
    if (!staged) batch.failures.push_back({index, std::move(staged).error()});
  }
}

Result<void> CommitBuilder::stageWrite(const WriteBatch& batch, const AtomicWrite& write) {
  const std::string_view key = batch.keyOf(write).bytes();
  const std::string_view events = batch.framesOf(write, Stream::Events);
  const std::string_view ledger = batch.framesOf(write, Stream::Ledger);
  PERDURE_GET(ActorHead* const head, headFor(key, write.epoch));
  PERDURE_DO(checkFollows(key, *head, write));
  PERDURE_GET(const bool tagged, checkFrames(key, events, write.count.events));
  PERDURE_DO(checkFrames(key, ledger, write.count.ledger));
  if (write.operations.size != 0) PERDURE_DO(checkOperations(batch, write));
  PERDURE_DO(checkRoom(events.size() + ledger.size() + write.operations.size, write.drains));
  if (tagged) PERDURE_DO(refusingDamage([&] { tags_.prepare(events); }));

  const Stream lastStream = ledger.empty() ? Stream::Events : Stream::Ledger;
  for (const Stream stream : {Stream::Events, Stream::Ledger}) {
    if (write.count[stream] == 0) continue;
    Run whole;
    whole.key = key;
    whole.stream = stream;
    whole.count = write.count[stream];
    whole.time = batch.time;
    whole.frames = stream == Stream::Events ? events : ledger;
    if (stream == lastStream) {
      whole.change.trim.ledger = write.trimLedger;
      if (write.wake != head->wake) whole.change.wake = write.wake;
    }
    chains_.append(*head, whole, [&](const Run& run) {
      if (tagged && stream == Stream::Events) tags_.add(run);
    });
    invariant(head->streams[stream].last == write.expected[stream] + whole.count,
              "the records of a write are numbered on from the head, without a gap");
    records_ += whole.count;
  }
  if (write.operations.size != 0) {
    mayHaveLoose_ |= stageOperations(editor_, chains_, key, *head, batch.operationsOf(write));
  }
  return {};
}

std::optional<PerStream<std::uint64_t>> CommitBuilder::lastRecords(std::string_view key) {
  const Result<ActorHead*> head = headFor(key, epoch_);
  if (!head) return std::nullopt;
  return (*head)->last();
}

void CommitBuilder::stageAcknowledged(PerStream<Run> runs, HeadChange change,
                                      std::string_view operations, std::vector<PlacedRun>& placed) {
  const std::string_view key = runs.events.key;
  // Damage to the head has already cost this actor. Its records are kept, for a salvage.
  ActorHead unreadable;
  unreadable.streams.events.last = runs.events.first - 1;
  unreadable.streams.ledger.last = runs.ledger.first - 1;
  unreadable.wake = RecentHead::unknownWake;
  ActorHead& head = *headFor(key, epoch_).value_or(&unreadable);
  invariant(head.streams.events.last + 1 == runs.events.first &&
                head.streams.ledger.last + 1 == runs.ledger.first,
            "the log's writes go on from their actor's head");
  if (change.wake == head.wake) change.wake.reset();
  runs[runs.ledger.count != 0 ? Stream::Ledger : Stream::Events].change = change;
  if (runs.events.count != 0) {
    chains_.append(head, runs.events, [&](const Run& run) {
      placed.push_back({run.first, run.last(), run.position});
    });
  }
  if (runs.ledger.count != 0) chains_.append(head, runs.ledger, [](const Run&) {});
  if (!operations.empty()) {
    mayHaveLoose_ |= stageOperations(editor_, chains_, key, head, operations);
  }
}

Result<void> CommitBuilder::stage(const Deletion& deletion) {
  PERDURE_GET(ActorHead* const head, headFor(deletion.key, deletion.epoch));
  HeadChange change;
  change.trim.events = std::min(deletion.upTo, head->streams.events.last);
  if (change.trim.events <= head->streams.events.trimmed) return {};
  SnapshotNumbers kept = head->snapshots;
  for (std::uint64_t& number : kept) {
    if (number == 0 || number >= change.trim.events) continue;
    mayHaveLoose_ |= dropSnapshot(editor_, deletion.key, std::exchange(number, 0));
  }
  if (kept != head->snapshots) change.snapshots = kept;
  chains_.changeHead(*head, deletion.key, change);
  return {};
}

Result<void> CommitBuilder::stage(const PeerPin& pin) {
  bool known = false;
  if (!pin.replace) {
    PERDURE_DO(
        refusingDamage([&] { known = findPeerStore(editor_.view(), pin.peer).has_value(); }));
  }
  if (!known) putPeerStore(editor_, pin.peer, pin.store);
  return {};
}

Result<void> CommitBuilder::stage(const BookmarkChanges& bookmarks) {
  changeBookmarks(editor_, bookmarks.changes);
  return {};
}

Result<void> CommitBuilder::stage(const ErasureStep& step) {
  if (!step.sweep) return refusingDamage([&] { putState(editor_, readState(editor_.view())); });
  step.sweep->stage(
      {editor_, shared_.heads, background_, firstBlock_, piecesInProgress_, lastPieceSet_},
      1 + (full() ? options_.blockSize : erasingSlicesPerCommit * options_.sliceBytes));
  return {};
}

Result<bool> CommitBuilder::stage(SnapshotWrite& saving, std::uint64_t budget) {
  const Snapshot& snapshot = saving.snapshot;
  const std::string_view payload = snapshot.payload;
  PERDURE_GET(ActorHead* const head, headFor(saving.key, saving.epoch));
  if (snapshot.type == nullptr || snapshot.number == 0 ||
      snapshot.number > head->streams.events.last) {
    return fail(ErrorCode::Invalid, fmt::format("{} is not of an event that is stored",
                                                snapshotName(saving.key, snapshot.number)));
  }
  if (payload.size() > maxSnapshotSize) {
    return fail(ErrorCode::TooLarge, fmt::format("{} has {} bytes, and the limit is {}",
                                                 snapshotName(saving.key, snapshot.number),
                                                 payload.size(), maxSnapshotSize));
  }
  const std::uint64_t trimmed = head->streams.events.trimmed;
  bool purged = false;
  if (snapshot.number == trimmed) {
    PERDURE_DO(refusingDamage(
        [&] { purged = purgePoint(editor_.view(), saving.key, trimmed) == trimmed; }));
  }
  if (purged || snapshot.number < std::max(head->snapshots[1], trimmed)) {
    probe<"journal: a snapshot was out of date before it was stored">();
    abandon(saving);  // it would be deleted at once
    return true;
  }
  PERDURE_DO(checkRoom(payload.size() - saving.offset, true));

  const std::uint64_t before = editor_.written();
  const std::size_t pieceSize = pieceSizeFor(options_.blockSize);
  if (payload.size() > pieceSize) {
    if (!saving.pieces) {
      saving.pieces = piecesInProgress_.emplace_back(PieceSet{epoch_, ++lastPieceSet_});
      editor_.put(saving.pieces.key(Table::Loose), {});
    }
    do {
      const std::string_view piece = payload.substr(saving.offset, pieceSize);
      editor_.put(saving.pieces.pieceKey(saving.offset), piece);
      saving.offset += piece.size();
    } while (saving.offset < payload.size() && editor_.written() - before < budget);
  }
  const bool complete = !saving.pieces || saving.offset == payload.size();
  if (complete) keepSnapshot(saving, *head);
  snapshotBytes_ += editor_.written() - before;
  return complete;
}

void CommitBuilder::keepSnapshot(const SnapshotWrite& saving, ActorHead& head) {
  const Snapshot& snapshot = saving.snapshot;
  SnapshotNumbers kept = head.snapshots;
  std::uint64_t& replaced = kept[kept[0] == snapshot.number ? 0 : 1];
  invariant(replaced <= snapshot.number, "a snapshot never takes the place of a newer one");
  if (replaced != 0) mayHaveLoose_ |= dropSnapshot(editor_, saving.key, replaced);
  replaced = snapshot.number;
  std::ranges::sort(kept, std::greater());

  stageType(*snapshot.type);
  putSnapshot(editor_, saving.key, snapshot.number,
              {snapshot.type->fingerprint(), snapshot.payload.size(), saving.pieces,
               saving.pieces ? std::string_view() : snapshot.payload});
  if (saving.pieces) editor_.erase(saving.pieces.key(Table::Loose));
  std::erase(piecesInProgress_, saving.pieces);
  chains_.changeHead(head, saving.key, {.trim = {}, .wake = {}, .snapshots = kept});
}

void CommitBuilder::abandon(const SnapshotWrite& saving) {
  std::erase(piecesInProgress_, saving.pieces);
  if (!saving.pieces) return;
  probe<"journal: an unfinished snapshot left pieces to erase">();
  mayHaveLoose_ = true;
}

bool CommitBuilder::commit(bool background, Watchers& watchers) {
  chains_.flush();
  tags_.flush();
  bool looseRemain = mayHaveLoose_;
  if (background && mayHaveLoose_) {
    looseRemain = false;
    const std::uint64_t budget =
        looseSlicesPerCommit * options_.sliceBytes + looseErasingPace * snapshotBytes_;
    unlessDamaged([&] {
      looseRemain = eraseLoosePieces(editor_, budget, [this](PieceSet pieces) {
        return std::ranges::find(piecesInProgress_, pieces) != piecesInProgress_.end();
      });
    });
  }
  background_.stage({firstBlock_, chains_.addedBytes(), chains_.deadBytes(), newHeads_}, full(),
                    background);
  // A commit that puts nothing leaves LMDB's version as it was.
  const std::uint64_t version = editor_.written() != 0 ? editor_.view().version() : shared_.version;
  const std::optional<std::uint64_t> used = editor_.commit();

  used_ = used.value_or(used_);
  nextBlock_ = chains_.nextBlock();
  mayHaveLoose_ = looseRemain;
  stagedTypes_.clear();
  publish(version);
  notify(watchers);
  staged_.clear();
  return used.has_value();
}

[[gnu::always_inline]] inline void CommitBuilder::prefetchStaged(std::size_t index) const {
  prefetch(&staged_[index], sizeof(StagedHead), 2 * writesPrefetched * sizeof(StagedHead));
  prefetch(staged_[std::min(index + writesPrefetched / 2, staged_.size() - 1)].item,
           sizeof(RecentHead));
}

void CommitBuilder::publish(std::uint64_t version) {
  const std::scoped_lock lock(shared_.mutex);
  background_.committed();
  audit(
      [&] {
        return std::ranges::none_of(staged_, [&](const StagedHead& staged) {
          return staged.item->key.empty() || shared_.cache.find(staged.item->key).has_value();
        });
      },
      "a head that a commit changes is among the recent heads, and not in the cache");
  for (std::size_t index = 0; index < staged_.size(); ++index) {
    prefetchStaged(index);
    const StagedHead& staged = staged_[index];
    RecentHead& entry = *staged.item;
    invariant(entry.staged == index, "a commit has one staged head for each actor");
    entry.head = staged.head;
    entry.staged = RecentHead::notStaged;
    entry.changed = entry.head.exists();
  }
  shared_.version = version;
}

void CommitBuilder::notify(Watchers& watchers) const {
  if (watchers.any(Watchers::Topic::Actor)) {
    for (const StagedHead& staged : staged_) {
      if (blockOf(staged.head.streams.events.tail) < firstBlock_) continue;
      watchers.notify(Watchers::Topic::Actor, staged.item->key);
    }
  }
  for (const auto& [tag, open] : tags_.tags()) {
    if (open.grew) watchers.notify(Watchers::Topic::Tag, tag);
  }
}

void CommitBuilder::abort() {
  editor_.abort();
  background_.failed();
  for (const StagedHead& staged : staged_) staged.item->staged = RecentHead::notStaged;
  staged_.clear();
  for (const Schema* type : stagedTypes_) storedTypes_.erase(type);
  stagedTypes_.clear();
}

}  // namespace perdure::detail::blocks
