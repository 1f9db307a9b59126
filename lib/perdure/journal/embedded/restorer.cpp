// Builds a block store from the items of an archive.
#include <fmt/format.h>

#include <optional>

#include "perdure/core/detail/propagate.hpp"
#include "perdure/journal/archive/archive.hpp"
#include "perdure/journal/embedded/block_journal.hpp"
#include "perdure/journal/embedded/blocks/bookmark_table.hpp"
#include "perdure/journal/embedded/blocks/branches.hpp"
#include "perdure/journal/embedded/blocks/indexes.hpp"
#include "perdure/journal/embedded/blocks/peer_stores.hpp"
#include "perdure/journal/embedded/blocks/purges.hpp"
#include "perdure/journal/embedded/blocks/snapshots.hpp"
#include "perdure/journal/embedded/blocks/tags.hpp"
#include "perdure/journal/embedded/lmdb/store.hpp"
#include "perdure/journal/embedded/log/recovery.hpp"

namespace perdure::detail {
namespace blocks {
namespace {

/// Gives the epoch of the store that is there, if any, which must have no actors.
Result<std::uint64_t> checkUnused(const std::string& directory) {
  const auto store = lmdb::openForReading(directory);
  if (!store && store.error().code == ErrorCode::NotFound) return 0;
  PERDURE_DO(store);
  return attempt(directory, [&]() -> std::uint64_t {
    const auto whole = wal::withLog(*store);
    const auto view = whole->beginRead();
    if (isBlank(*view)) return 0;
    readFormat(*view);
    for (const Key& table : {Key(Table::Heads), Key(Table::Blocks)}) {
      if (!seekWithin(*view, table, table)) continue;
      throw StoreFailure(ErrorCode::Invalid, "it is not empty: import into a new directory");
    }
    return readState(*view).epoch;
  });
}

/// Every head is stored at once, so the result needs no rescan.
class LmdbRestorer final : public ArchiveSink {
 public:
  LmdbRestorer(const std::string& directory, const BlockJournalOptions& options,
               std::function<void()> eachItem)
      : directory_(directory),
        eachItem_(std::move(eachItem)),
        blockSize_(usableBlockSize(options.blockSize)),
        store_(directory, options.capacity(), options.access),
        editor_(store_.store()),
        chains_(editor_, blockSize_) {
    editor_.begin();
    chains_.begin(1);
  }

  /// `epoch` is the last one used in the directory.
  void followEpoch(std::uint64_t epoch) { epoch_ = epoch + 1; }

  Result<void> begin(const Lineage& lineage) override {
    return step([&] { putFormat(editor_, lineage, std::nullopt); });
  }

  Result<void> branchPoint(const BranchPoint& point) override {
    return step([&] { putBranchPoint(editor_, point); });
  }

  Result<void> peerStore(std::string_view peer, std::string_view store) override {
    return step([&] { putPeerStore(editor_, peer, store); });
  }

  Result<void> bookmark(std::string_view key, std::string_view value) override {
    return step([&] { putBookmark(editor_, key, value); });
  }

  Result<void> type(const Schema& type) override {
    return step([&] { putType(editor_, type); });
  }

  Result<void> actor(ActorKey key, const Head& head) override {
    return step([&] {
      endActor();
      key_ = key.bytes();
      putPurgePoint(editor_, key_, head.purged);
      head_ = {.streams = {}, .wake = head.wake, .snapshots = head.snapshots};
      for (const Stream stream : {Stream::Events, Stream::Ledger}) {
        head_.streams[stream].last = head_.streams[stream].trimmed = head.trimmed[stream];
      }
    });
  }

  Result<void> records(Stream stream, const Chunk& chunk) override {
    return step([&] {
      std::string_view frames = chunk.frames;
      for (const Chunk::Stamp& stamp : chunk.stamps) {
        Run whole;
        whole.key = key_;
        whole.stream = stream;
        whole.count = stamp.count;
        whole.time = stamp.time;
        whole.frames = takeFrames(frames, whole.count);
        chains_.append(head_, whole, [](const Run&) {});
      }
    });
  }

  Result<void> snapshot(const SnapshotPart& part) override {
    return step([&] {
      const std::size_t pieceSize = pieceSizeFor(blockSize_);
      const bool last = part.offset + part.bytes.size() == part.size;
      if (part.offset == 0) {
        pieces_ = part.size > pieceSize ? PieceSet{epoch_, ++lastPieceSet_} : PieceSet();
        pending_.clear();
      }
      std::uint64_t offset = part.offset - pending_.size();
      std::string_view rest = pending_.append(part.bytes);
      while (pieces_ && rest.size() >= (last ? 1 : pieceSize)) {
        const std::string_view piece = rest.substr(0, pieceSize);
        editor_.put(pieces_.pieceKey(offset), piece);
        offset += piece.size();
        rest.remove_prefix(piece.size());
      }
      if (last) putSnapshot(editor_, key_, part.number, {part.type, part.size, pieces_, rest});
      pending_.erase(0, pending_.size() - rest.size());
    });
  }

  Result<void> indexed(const IndexUpdate& update) override {
    return step([&] { updateIndex(editor_, key_, update); });
  }

  Result<void> tag(std::string_view tag, std::uint64_t lastPosition) override {
    return step([&] {
      endSection();
      tag_ = tag;
      putTagEnd(editor_, tag, lastPosition);
    });
  }

  Result<void> tagged(std::uint64_t position, ActorKey key, std::uint64_t number) override {
    return step([&] {
      if (!reader_) reader_.emplace(editor_.view());
      const StreamHead events = storedHead(editor_.view(), key.bytes()).streams.events;
      if (number <= events.trimmed || number > events.last) {
        corrupt(fmt::format("a tag lists {}, which is not in the archive",
                            nameOf(key.bytes(), Stream::Events, number)));
      }
      const RunPosition run = reader_->locate(key.bytes(), Stream::Events, events, number);
      const std::uint64_t before = editor_.written();
      pages_.add(editor_, tag_, {position, key.bytes(), number, run});
      if (editor_.written() != before) reader_.reset();
    });
  }

  Result<void> purged(PositionRange positions) override {
    return step([&] {
      reader_.reset();
      pages_.add(editor_, tag_, TagEntry::tombstone(positions));
    });
  }

  Result<void> finish() override {
    return attempt(directory_, [&] {
      endSection();
      putState(editor_, {.epoch = epoch_, .rescanFrom = chains_.nextBlock()});
      editor_.commit();
      store_.finish();
    });
  }

 private:
  template <class F>
  Result<void> step(F change) {
    return attempt(directory_, [&] {
      if (eachItem_) eachItem_();
      change();
      if (editor_.written() < bulkCommitBytes) return;
      reader_.reset();
      editor_.commit();
      editor_.begin();
    });
  }

  void endActor() {
    if (!key_.empty()) putHead(editor_, key_, head_, never);
    key_.clear();
  }

  /// Ends the actors, or a tag.
  void endSection() {
    reader_.reset();
    endActor();
    chains_.flush();
    pages_.flush(editor_, tag_);
  }

  std::string directory_;
  std::function<void()> eachItem_;
  std::size_t blockSize_;
  lmdb::UnfinishedStore store_;
  Editor editor_;
  ChainWriter chains_;
  std::uint64_t epoch_ = 1;

  std::string key_;
  ActorHead head_;
  PieceSet pieces_;
  std::uint64_t lastPieceSet_ = 0;
  /// The end of the snapshot so far, which does not yet fill a piece.
  std::string pending_;

  std::string tag_;
  TagPageWriter pages_;
  /// Dropped at each change, since it points into the transaction.
  std::optional<ChainReader> reader_;
};

}  // namespace
}  // namespace blocks

Result<std::unique_ptr<ArchiveSink>> openLmdbRestorer(const std::string& directory,
                                                      const BlockJournalOptions& options,
                                                      std::function<void()> eachItem) {
  PERDURE_GET(auto restorer, attempt(directory, [&] {
                return std::make_unique<blocks::LmdbRestorer>(directory, options, eachItem);
              }));
  // Only now, with the directory locked, can nobody write there between the look and the end.
  PERDURE_GET(const std::uint64_t epoch, blocks::checkUnused(directory));
  restorer->followEpoch(epoch);
  return restorer;
}

}  // namespace perdure::detail
