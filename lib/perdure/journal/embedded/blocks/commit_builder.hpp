// Turns writes into commits of the store, one commit at a time.
//
// Readers take heads from memory, and must never see a write that is not durable. Changing a head
// in place would show them one, and a failed commit would have to undo it. So a commit works on
// copies, the staged heads, and publishes them only after the store has synced. A later write of
// the same commit is checked against the copy, so one that builds on a refused write is refused
// too.
//
// One bad write must not fail the thousands that share its commit. So everything that can refuse a
// write, the reads that can meet damage included, comes before its first change to the transaction.
#pragma once

#include <cstdint>
#include <string>
#include <unordered_set>
#include <vector>

#include "perdure/journal/detail/watchers.hpp"
#include "perdure/journal/embedded/blocks/background_work.hpp"
#include "perdure/journal/embedded/blocks/exact_sweep.hpp"
#include "perdure/journal/embedded/blocks/shared_blocks.hpp"
#include "perdure/journal/embedded/blocks/snapshots.hpp"
#include "perdure/journal/embedded/blocks/tags.hpp"

namespace perdure::detail::blocks {

struct Deletion {
  std::string key;
  std::uint64_t epoch = 0;
  std::uint64_t upTo = 0;
};

struct PeerPin {
  std::string peer;
  std::string store;
  bool replace = false;
};

struct BookmarkChanges {
  std::vector<BookmarkChange> changes;
};

/// A snapshot on its way into the store.
struct SnapshotWrite {
  std::string key;
  std::uint64_t epoch = 0;
  Snapshot snapshot;
  PieceSet pieces;
  std::uint64_t offset = 0;
};

/// Where a run of events was put.
struct PlacedRun {
  std::uint64_t first = 0;
  std::uint64_t last = 0;
  RunPosition position = 0;
};

/// The Full error of a store that holds `used` bytes.
Error fullError(const std::string& store, std::uint64_t used, const BlockJournalOptions& options);
Error diskFullError(const std::string& store);

/// For the writer's thread. Call `begin`, any of the `stage` functions, then `commit`. A refusal
/// comes back as a value and leaves no trace. An exception spoils the whole commit: call `abort`.
class CommitBuilder {
 public:
  /// `epoch` is that of this opening, which is committed.
  CommitBuilder(SharedBlocks& shared, const BlockJournalOptions& options, std::uint64_t epoch);

  /// Learns what the store holds, also after a commit whose outcome was unknown.
  void reload();

  void begin();
  /// Refusals go to `batch.failures`.
  void stage(WriteBatch& batch);
  /// Where an actor's streams end, with all that is staged. Nothing if its head is damaged.
  std::optional<PerStream<std::uint64_t>> lastRecords(std::string_view key);
  /// Writes of one actor that the commit log has acknowledged, which nothing may refuse. Of `runs`
  /// it reads what `ChainWriter::append` does, and `first`; one may be empty. It adds where the
  /// events went to `placed`, and leaves their tags for `stageAcknowledgedTag`.
  void stageAcknowledged(PerStream<Run> runs, HeadChange change, std::string_view operations,
                         std::vector<PlacedRun>& placed);
  void stageAcknowledgedTag(std::string_view tag, std::string_view key, std::uint64_t number,
                            RunPosition run) {
    tags_.addUnlessDamaged(tag, {0, key, number, run});
  }
  Result<void> stage(const Deletion& deletion);
  Result<void> stage(const PeerPin& pin);
  Result<void> stage(const ErasureStep& step);
  Result<void> stage(const BookmarkChanges& bookmarks);
  /// Stages about `budget` more bytes of a snapshot. True if it is then complete.
  Result<bool> stage(SnapshotWrite& saving, std::uint64_t budget);
  /// Gives up on a snapshot that did not complete.
  void abandon(const SnapshotWrite& saving);
  /// Adds background work if `background`, commits, and lets readers see it. False if there was
  /// nothing to commit.
  bool commit(bool background, Watchers& watchers);
  void abort();

  /// For entries that lie outside the blocks and heads.
  Editor& editor() { return editor_; }

  bool backgroundWorkDue() const { return mayHaveLoose_ || background_.due(full()); }
  std::uint64_t usedBytes() const { return used_; }
  /// These two count from `begin`.
  std::uint64_t stagedBytes() const { return editor_.written(); }
  std::uint64_t stagedRecords() const { return records_; }

 private:
  struct StagedHead {
    RecentHead* item;
    ActorHead head;
  };

  bool full() const { return used_ >= options_.maxBytes || shared_.store->isDiskFull(used_); }
  /// The staged head of an actor, valid until the next call.
  Result<ActorHead*> headFor(std::string_view key, std::uint64_t epoch);
  Result<void> checkRoom(std::uint64_t bytes, bool drains) const;
  Result<void> stageWrite(const WriteBatch& batch, const AtomicWrite& write);
  void stageType(const Schema& type);
  void keepSnapshot(const SnapshotWrite& saving, ActorHead& head);
  void prefetchStaged(std::size_t index) const;
  void publish(std::uint64_t version);
  void notify(Watchers& watchers) const;

  SharedBlocks& shared_;
  const BlockJournalOptions& options_;
  const std::uint64_t epoch_;
  Editor editor_;
  ChainWriter chains_;
  TagWriter tags_;
  BackgroundWork background_;

  std::uint64_t used_ = 0;
  std::uint64_t nextBlock_ = 0;
  std::uint64_t lastPieceSet_ = 0;
  std::unordered_set<const Schema*> storedTypes_;
  /// The pieces of unfinished snapshots, which are listed as loose but must not be erased.
  std::vector<PieceSet> piecesInProgress_;
  bool mayHaveLoose_ = false;

  // The rest is about the commit in progress.
  std::uint64_t firstBlock_ = 0;
  std::vector<StagedHead> staged_;
  std::vector<const Schema*> stagedTypes_;
  std::size_t newHeads_ = 0;
  std::uint64_t records_ = 0;
  std::uint64_t snapshotBytes_ = 0;
};

}  // namespace perdure::detail::blocks
