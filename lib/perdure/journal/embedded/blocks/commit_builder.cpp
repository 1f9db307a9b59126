#include "perdure/journal/embedded/blocks/commit_builder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "perdure/core/detail/prefetch.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/journal/embedded/blocks/peer_stores.hpp"
#include "perdure/journal/embedded/blocks/queries.hpp"

namespace perdure::detail::blocks {
namespace {

constexpr std::size_t writesPrefetched = 16;

void prefetchHeads(const RecentHeads& heads, const WriteBatch& batch, std::size_t first) {
  std::array<std::string_view, writesPrefetched> keys;
  const std::size_t count = std::min(keys.size(), batch.writes.size() - first);
  for (std::size_t i = 0; i < count; ++i) keys[i] = batch.keyOf(batch.writes[first + i]).bytes();
  heads.prefetch({keys.data(), count});
}

bool wellFormedTags(std::string_view tags) {
  for (std::size_t count = 0; !tags.empty(); ++count) {
    const std::size_t size = static_cast<unsigned char>(tags.front());
    if (size == 0 || size >= tags.size() || count == maxTagsPerRecord) return false;
    tags.remove_prefix(1 + size);
  }
  return true;
}

/// Gives whether any of the records has a tag.
Result<bool> checkFrames(std::string_view key, std::string_view frames, std::uint32_t count) {
  bool tagged = false;
  std::uint64_t found = 0;
  for (RecordView record; takeRecord(frames, record); ++found) {
    if (record.payload.size() > maxRecordSize) {
      return fail(ErrorCode::TooLarge,
                  fmt::format("a record of actor {} has {} bytes, and the limit is {}", nameOf(key),
                              record.payload.size(), maxRecordSize));
    }
    if (record.tags.empty()) continue;
    tagged = true;
    if (!wellFormedTags(record.tags)) {
      return fail(ErrorCode::Invalid,
                  fmt::format("an event of actor {} must have at most {} tags of 1 to {} bytes",
                              nameOf(key), maxTagsPerRecord, maxTagSize));
    }
  }
  if (found == count && frames.empty()) return tagged;
  return fail(ErrorCode::Invalid,
              fmt::format("the records of a write of actor {} are malformed", nameOf(key)));
}

Result<void> checkFollows(std::string_view key, const ActorHead& head, const AtomicWrite& write) {
  const PerStream<std::uint64_t> last{head.streams.events.last, head.streams.ledger.last};
  if (last != write.expected) {
    return fail(ErrorCode::Fenced,
                fmt::format("a write of actor {} follows event {} and ledger record {}, but the "
                            "journal is at {} and {}: recover the actor",
                            nameOf(key), write.expected.events, write.expected.ledger, last.events,
                            last.ledger));
  }
  if ((write.count.events == 0 && write.count.ledger == 0) ||
      write.trimLedger > last.ledger + write.count.ledger || (write.wake && *write.wake < atOnce)) {
    return fail(ErrorCode::Invalid,
                fmt::format("a write of actor {} is empty, trims past the end of its ledger or "
                            "wakes before 1970",
                            nameOf(key)));
  }
  return {};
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

}  // namespace

Error fullError(const std::string& store, std::uint64_t used, const BlockLogOptions& options) {
  return {ErrorCode::Full,
          fmt::format("journal {} is full, with {} bytes in use and a limit of {}: delete old "
                      "events or raise the limit",
                      store, used, options.maxBytes)};
}

CommitBuilder::CommitBuilder(SharedLog& log, const BlockLogOptions& options, std::uint64_t epoch)
    : log_(log),
      options_(options),
      epoch_(epoch),
      editor_(*log.store),
      chains_(editor_, options.blockSize),
      tags_(editor_),
      background_(editor_, log.heads, options) {}

void CommitBuilder::reload() {
  used_ = log_.store->usedBytes();
  const auto view = log_.store->beginRead();
  LogState state = readState(*view);
  {
    const std::scoped_lock lock(log_.mutex);
    log_.heads.clear();
    log_.cache.clear();
    state.deadBytes += log_.heads.catchUp(*view);
    log_.version = view->version();
  }
  nextBlock_ = log_.heads.nextBlock();
  background_.reset(state, log_.heads.scannedBytes());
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
  RecentHead* item = log_.heads.find(key);
  if (item == nullptr || item->partial) {
    PERDURE_DO(refusingDamage([&] {
      checkKey(key);
      std::unique_lock lock(log_.mutex);
      std::optional<ActorHead> stored = log_.cache.find(key);
      if (!stored) {
        lock.unlock();
        stored = storedHead(editor_.view(), key);
        lock.lock();
      }
      if (item != nullptr) corrupt(fmt::format("the head of actor {} is damaged", nameOf(key)));
      log_.cache.erase(key);
      item = &log_.heads.add(key, *stored);
    }));
    ++newHeads_;
  } else if (item->deferred) {
    PERDURE_DO(refusingDamage([&] {
      const ActorHead stored = storedHead(editor_.view(), key);
      const std::scoped_lock lock(log_.mutex);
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
  if (after <= options_.maxBytes || after - options_.maxBytes <= reserve) return {};
  return fail(fullError(log_.store->name(), used_, options_));
}

void CommitBuilder::stageType(const Schema& type) {
  if (storedTypes_.contains(&type)) return;
  stagedTypes_.push_back(&type);
  storedTypes_.insert(&type);
  putType(editor_, type);
}

void CommitBuilder::stage(WriteBatch& batch) {
  for (const Schema* type : batch.types) stageType(*type);
  for (std::size_t index = 0; index < batch.writes.size(); ++index) {
    if (index % writesPrefetched == 0) prefetchHeads(log_.heads, batch, index);
    prefetch(&batch.writes[index], sizeof(AtomicWrite), 2 * writesPrefetched * sizeof(AtomicWrite));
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
  PERDURE_DO(checkRoom(events.size() + ledger.size(), write.drains));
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
    records_ += whole.count;
  }
  return {};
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
  if (snapshot.number < std::max(head->snapshots[1], head->streams.events.trimmed)) {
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
  if (saving.pieces) mayHaveLoose_ = true;
}

bool CommitBuilder::commit(bool background, Watchers& watchers) {
  chains_.flush();
  tags_.flush();
  bool looseRemain = mayHaveLoose_;
  if (background && mayHaveLoose_) {
    looseRemain = false;
    // Erasing a piece costs far less than writing it.
    const std::uint64_t budget = 16 * options_.sliceBytes + 2 * snapshotBytes_;
    unlessDamaged([&] {
      looseRemain = eraseLoosePieces(editor_, budget, [this](PieceSet pieces) {
        return std::ranges::find(piecesInProgress_, pieces) != piecesInProgress_.end();
      });
    });
  }
  background_.stage({firstBlock_, chains_.addedBytes(), chains_.deadBytes(), newHeads_}, full(),
                background);
  // A commit that puts nothing leaves LMDB's version as it was.
  const std::uint64_t version = editor_.written() != 0 ? editor_.view().version() : log_.version;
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

void CommitBuilder::publish(std::uint64_t version) {
  const std::scoped_lock lock(log_.mutex);
  background_.committed();
  for (std::size_t index = 0; index < staged_.size(); ++index) {
    const StagedHead& staged = staged_[index];
    prefetch(&staged, sizeof staged, 2 * writesPrefetched * sizeof staged);
    prefetch(staged_[std::min(index + writesPrefetched / 2, staged_.size() - 1)].item,
             sizeof(RecentHead));
    RecentHead& entry = *staged.item;
    entry.head = staged.head;
    entry.staged = RecentHead::notStaged;
    entry.changed = entry.head.exists();
  }
  log_.version = version;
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
