#include "perdure/journal/embedded/block_journal.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <type_traits>

#include "perdure/core/detail/logger.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/journal/embedded/backup.hpp"
#include "perdure/journal/embedded/blocks/bookmark_table.hpp"
#include "perdure/journal/embedded/blocks/branches.hpp"
#include "perdure/journal/embedded/blocks/eraser.hpp"
#include "perdure/journal/embedded/blocks/head_lookups.hpp"
#include "perdure/journal/embedded/blocks/indexes.hpp"
#include "perdure/journal/embedded/blocks/opening.hpp"
#include "perdure/journal/embedded/blocks/peer_stores.hpp"
#include "perdure/journal/embedded/blocks/queries.hpp"
#include "perdure/journal/embedded/blocks/verify.hpp"
#include "perdure/journal/embedded/lmdb/store.hpp"
#include "perdure/journal/embedded/log/commit_log.hpp"
#include "perdure/journal/embedded/log/recovery.hpp"
#include "perdure/runtime/detail/run_on.hpp"

namespace perdure::detail {
namespace blocks {
namespace {

using wal::ReadScope;

/// Each reader thread holds one of LMDB's 126 reader slots while it reads.
constexpr unsigned mostReaderThreads = 32;

Task<Result<void>> finished(Result<void> result) { co_return result; }

OpenedStore recoverAndOpen(KeyValueStore& store, Platform& platform) {
  wal::recoverLog(store);
  return openAsWriter(store, platform);
}

class EmbeddedJournal final : public BlockJournal {
 public:
  EmbeddedJournal(std::shared_ptr<KeyValueStore> store, const BlockJournalOptions& options,
                  Platform& platform, Logger& logger)
      : options_(options),
        opened_(options.readOnly ? openAsReader(*store) : recoverAndOpen(*store, platform)),
        lookups_(shared_, opened_.epoch) {
    shared_.store = options.readOnly ? wal::withLog(std::move(store)) : std::move(store);
    shared_.follows = options.readOnly;
    if (opened_.branched) {
      logger.warning(
          fmt::format("journal {}: {}", shared_.store->name(), describeBranching(opened_.lineage)));
    }
    if (options.readOnly) {
      follow();
    } else {
      writer_.emplace(shared_, options_, opened_.epoch, watchers_, platform, logger);
    }
    readers_ = platform.makeWorkers("journal-reader",
                                    std::clamp(options.readerThreads, 1U, mostReaderThreads));
    if (!writer_) return;
    eraser_.emplace(Eraser::Host{
        shared_.store, [this](ErasureStep step) { return submitAuxiliary(std::move(step)); },
        [this] { return wipeLog(); }, writer_->worker(), *readers_, logger});
  }

  ~EmbeddedJournal() override { watchers_.notifyAll(); }

  std::string_view storeId() const override { return opened_.lineage.storeId; }
  Generation generation() const override { return opened_.lineage.current(); }

  Task<Result<Provenance>> provenance(Sequence sequence, std::string name) override {
    return query([this, sequence, name = std::move(name)] {
      (sequence == Sequence::Actor ? checkKey : checkTag)(name);
      return readProvenance(*shared_.store->beginRead(), opened_.lineage, sequence, name);
    });
  }

  Task<Result<std::string>> pinPeerStore(std::string peer, std::string store,
                                         bool replace) override {
    PERDURE_CHECK(checkPeerStore(peer, store));
    if (!replace) {
      PERDURE_TRY(std::optional<std::string> known, co_await peerStore(peer));
      if (known) co_return std::move(*known);
    }
    auto pinning = submitAuxiliary(PeerPin{peer, store, replace});
    PERDURE_CHECK(co_await pinning);
    if (replace) co_return store;
    // Another task may have pinned one first.
    PERDURE_TRY(const std::optional<std::string> known, co_await peerStore(peer));
    co_return known.value_or(store);
  }

  Task<Result<void>> changeBookmarks(std::vector<BookmarkChange> changes) override {
    if (Result<void> valid = checkBookmarks(changes); !valid) return finished(std::move(valid));
    return submitAuxiliary(BookmarkChanges{std::move(changes)});
  }

  Task<Result<std::vector<Bookmark>>> bookmarks(std::string prefix, std::string after,
                                                std::size_t limit) override {
    return query(
        [=, this] { return readBookmarks(*shared_.store->beginRead(), prefix, after, limit); });
  }

  void append(std::shared_ptr<WriteBatch> batch, std::function<void()> done) override {
    if (writer_) return writer_->submit({std::move(batch), std::move(done)});
    for (std::size_t index = 0; index < batch->writes.size(); ++index) {
      batch->failures.push_back({index, readOnlyError()});
    }
    done();
  }

  Result<void> checkRoom() const override {
    if (!writer_) return fail(readOnlyError());
    PERDURE_DO(writer_->checkRunning());
    const std::uint64_t used = writer_->usedBytes();
    if (used >= options_.maxBytes) return fail(fullError(shared_.store->name(), used, options_));
    if (shared_.store->isDiskFull(used)) return fail(diskFullError(shared_.store->name()));
    return {};
  }

  Task<Result<Head>> head(std::string key) override {
    PERDURE_CHECK(checkRunning());
    if (const auto applied = whenApplied(ReadScope::actor(key))) {
      co_await applied->arrival();
      PERDURE_CHECK(applied->take());
    }
    const auto pending = lookups_.submit(std::move(key), *readers_);
    co_await pending->arrival();
    co_return pending->take();
  }

  Task<Result<Chunk>> read(std::string key, Stream stream, std::uint64_t from, std::uint64_t to,
                           std::size_t maxBytes) override {
    const auto scope = stream == Stream::Events ? ReadScope::actor(key, to) : ReadScope::actor(key);
    return query(scope,
                 [=, this] { return blocks::read(shared_, key, stream, from, to, maxBytes); });
  }

  Task<Result<Chunk>> readKeptLedger(std::string key, std::uint64_t from, std::uint64_t to,
                                     std::size_t maxBytes) override {
    return query(ReadScope::ledger(key, to), [=, this] {
      return blocks::read(shared_, key, Stream::Ledger, from, to, maxBytes);
    });
  }

  Task<Result<Chunk>> readUnchecked(std::string key, std::uint64_t number) override {
    return query(ReadScope::actor(key, number),
                 [=, this] { return blocks::readUnchecked(shared_, key, number); });
  }

  Task<Result<const Schema*>> schema(std::uint64_t fingerprint) override {
    return query([=, this] { return &readType(*shared_.store->beginRead(), fingerprint); });
  }

  Task<Result<void>> saveSnapshot(std::string key, std::uint64_t epoch,
                                  Snapshot snapshot) override {
    return submitAuxiliary(SnapshotWrite{std::move(key), epoch, std::move(snapshot), {}, 0});
  }

  Task<Result<Snapshot>> loadSnapshot(std::string key, std::uint64_t number) override {
    return query(ReadScope::actor(key, 0),
                 [=, this] { return blocks::loadSnapshot(shared_, key, number); });
  }

  Task<Result<void>> deleteEvents(std::string key, std::uint64_t epoch,
                                  std::uint64_t upTo) override {
    return submitAuxiliary(Deletion{std::move(key), epoch, upTo});
  }

  Task<Result<void>> eraseDeleted() override {
    return eraser_ ? eraser_->erase() : finished(fail(readOnlyError()));
  }

  Task<Result<std::vector<std::string>>> kinds() override {
    return query(ReadScope::everything(), [this] { return blocks::kinds(shared_); });
  }

  Task<Result<std::vector<std::string>>> names(std::string kind, std::string after,
                                               std::size_t limit) override {
    return query(ReadScope::everything(),
                 [=, this] { return blocks::names(shared_, kind, after, limit); });
  }

  Task<Result<std::vector<WakeEntry>>> wakeEntries(std::string kind, std::optional<WakeEntry> after,
                                                   std::size_t limit) override {
    return query(ReadScope::everything(),
                 [=, this] { return blocks::wakeEntries(shared_, kind, after, limit); });
  }

  Task<Result<std::vector<IndexRow>>> readIndex(IndexRange range, std::size_t limit) override {
    return query(ReadScope::indexes(), [=, this] {
      return blocks::readIndex(*shared_.store->beginRead(), range, limit);
    });
  }

  Task<Result<std::uint64_t>> lastPosition(std::string tag) override {
    return query(ReadScope::tags(), [this, tag = std::move(tag)] {
      checkTag(tag);
      return tagEnd(*shared_.store->beginRead(), tag);
    });
  }

  Task<Result<std::vector<TaggedEvent>>> readTag(std::string tag, std::uint64_t after,
                                                 std::size_t limit, bool skipDeleted) override {
    return query(ReadScope::tags(),
                 [=, this] { return blocks::readTag(shared_, tag, after, limit, skipDeleted); });
  }

  Task<Result<void>> waitForTag(std::string tag, std::uint64_t after) override {
    Watchers::Watch watch(watchers_, Watchers::Topic::Tag, tag);
    PERDURE_TRY(const std::uint64_t end, co_await lastPosition(tag));
    if (end > after) co_return {};
    co_return co_await watch.wait();
  }

  Task<Result<void>> waitForEvents(std::string key, std::uint64_t after) override {
    Watchers::Watch watch(watchers_, Watchers::Topic::Actor, key);
    PERDURE_TRY(const Head now, co_await head(key));
    if (now.last.events > after) co_return {};
    co_return co_await watch.wait();
  }

  JournalStats stats() const override {
    JournalStats stats;
    if (writer_) {
      stats = writer_->stats();
    } else {
      stats.usedBytes = followedBytes_;
    }
    stats.limitBytes = options_.maxBytes;
    return stats;
  }

  void onStopped(std::function<void(Error)> stopped) override {
    if (writer_) writer_->onStopped(std::move(stopped));
  }

  bool isReadOnly() const override { return !writer_; }

  Result<bool> refresh() override {
    if (writer_) return guarded([] { return false; });
    return guarded([this] {
      shared_.store->checkInPlace();
      if (openAsReader(*shared_.store).lineage != opened_.lineage) {
        throw StoreFailure(ErrorCode::Unavailable,
                           "a program has begun a new generation in it: open it again");
      }
      return follow();
    });
  }

  Result<VerifyReport> verify(const ProgressCallback& progress) override {
    return guarded([&] { return verifyStore(*wal::withLog(shared_.store), progress); });
  }

  Result<void> backup(const std::string& directory, const ProgressCallback& progress) override {
    return guarded(
        [&] { backUpStore(*wal::withLog(shared_.store), directory, options_.access, progress); });
  }

 private:
  Result<void> checkRunning() const { return writer_ ? writer_->checkRunning() : Result<void>(); }

  /// As `Eraser::Host::wipeLog`.
  Task<Result<void>> wipeLog() {
    const auto cleared = writer_.value().whenCleared();
    co_await cleared->arrival();
    co_return cleared->take();
  }

  Error readOnlyError() const {
    return {ErrorCode::Invalid,
            fmt::format("journal {} is open for reading only", shared_.store->name())};
  }

  template <class F>
  Result<std::invoke_result_t<const F&>> guarded(const F& step) const {
    PERDURE_DO(checkRunning());
    return attempt(shared_.store->name(), step);
  }

  template <class F>
  Task<Result<std::invoke_result_t<const F&>>> query(F step) {
    return runOn(*readers_, [this, step = std::move(step)] { return guarded(step); });
  }

  /// A read of what the commit log may hold. `step` runs once the store has that.
  template <class F>
  Task<Result<std::invoke_result_t<const F&>>> query(ReadScope scope, F step) {
    if (const auto applied = whenApplied(scope)) {
      co_await applied->arrival();
      PERDURE_CHECK(applied->take());
    }
    auto reading = query(std::move(step));
    co_return co_await reading;
  }

  wal::CommitLog::Pending whenApplied(const ReadScope& scope) {
    return writer_ ? writer_->whenApplied(scope) : nullptr;
  }

  Task<Result<std::optional<std::string>>> peerStore(const std::string& peer) {
    return query([this, peer] { return findPeerStore(*shared_.store->beginRead(), peer); });
  }

  Task<Result<void>> submitAuxiliary(GroupCommitter::AuxiliaryWrite::Operation operation) {
    if (!writer_) return finished(fail(readOnlyError()));
    auto auxiliary = std::make_unique<GroupCommitter::AuxiliaryWrite>();
    auxiliary->operation = std::move(operation);
    return await(*writer_, std::move(auxiliary));
  }

  static Task<Result<void>> await(wal::CommitLog& writer,
                                  std::unique_ptr<GroupCommitter::AuxiliaryWrite> auxiliary) {
    const auto pending = std::make_shared<PendingResult<void>>();
    auxiliary->pending = pending;
    writer.submit(std::move(auxiliary));
    co_await pending->arrival();
    co_return pending->take();
  }

  /// Whether anything was committed since the last call.
  bool follow() {
    bool changed = false;
    shared_.beginRead([&](ReadTransaction& view, const RecentHeads&) {
      const std::pair now(view.version(), view.loggedFrames());
      changed = std::exchange(followed_, now) != now;
    });
    if (!changed) return false;
    followedBytes_ = shared_.store->usedBytes();
    watchers_.notifyAll();
    return true;
  }

  const BlockJournalOptions options_;
  const OpenedStore opened_;
  SharedBlocks shared_;
  Watchers watchers_;
  HeadLookups lookups_;
  /// Guarded by the mutex of `shared_`.
  std::pair<std::uint64_t, std::uint64_t> followed_;
  std::atomic<std::uint64_t> followedBytes_ = 0;
  std::optional<Eraser> eraser_;
  /// These two come last, so that their jobs end before the rest goes.
  std::optional<wal::CommitLog> writer_;
  std::unique_ptr<Workers> readers_;
};

/// Closes the files to other users. A process that does not own them cannot, and only warns.
void keepPrivate(const std::string& directory, Logger& logger) {
  const Result<bool> changed =
      attempt(directory, [&] { return lmdb::makeFilesPrivate(directory); });
  if (!changed) {
    logger.warning(changed.error().message);
  } else if (*changed) {
    logger.warning(fmt::format(
        "journal {}: other users had access to its files, which are now private to their owner",
        directory));
  }
}

}  // namespace
}  // namespace blocks

Result<std::unique_ptr<BlockJournal>> openBlockJournal(std::shared_ptr<KeyValueStore> store,
                                                       BlockJournalOptions options,
                                                       Platform& platform, Logger& logger) {
  options.blockSize = blocks::usableBlockSize(options.blockSize);
  return attempt(store->name(), [&]() -> std::unique_ptr<BlockJournal> {
    return std::make_unique<blocks::EmbeddedJournal>(store, options, platform, logger);
  });
}

Result<std::unique_ptr<BlockJournal>> openLmdbJournal(const std::string& directory,
                                                      BlockJournalOptions options,
                                                      Platform& platform, Logger& logger) {
  const auto precedence =
      options.yieldsToWriters ? lmdb::Precedence::Writer : lmdb::Precedence::First;
  PERDURE_GET(auto store, options.readOnly ? lmdb::openForReading(directory, precedence)
                                           : lmdb::openForWriting(directory, options.capacity(),
                                                                  options.access));
  PERDURE_GET(auto journal, openBlockJournal(std::move(store), options, platform, logger));
  // Only now are the files known to be a journal's.
  if (!options.readOnly && options.access == JournalAccess::Private)
    blocks::keepPrivate(directory, logger);
  return journal;
}

Result<Generation> branchLmdbJournal(const std::string& directory, Platform& platform) {
  PERDURE_GET(auto store, lmdb::openForReading(directory));
  PERDURE_GET(const std::uint64_t used, attempt(directory, [&] { return store->usedBytes(); }));
  store.reset();
  PERDURE_GET(store,
              lmdb::openForWriting(directory, std::max(used, BlockJournalOptions().capacity())));
  return attempt(directory, [&] {
    wal::recoverLog(*store);
    blocks::clearHome(*store);
    return blocks::openAsWriter(*store, platform).lineage.current();
  });
}

}  // namespace perdure::detail
