// The block store as an ArchiveSource.
#include <ranges>

#include "perdure/core/detail/propagate.hpp"
#include "perdure/journal/archive/archive.hpp"
#include "perdure/journal/embedded/block_journal.hpp"
#include "perdure/journal/embedded/blocks/bookmark_table.hpp"
#include "perdure/journal/embedded/blocks/branches.hpp"
#include "perdure/journal/embedded/blocks/indexes.hpp"
#include "perdure/journal/embedded/blocks/opening.hpp"
#include "perdure/journal/embedded/blocks/peer_stores.hpp"
#include "perdure/journal/embedded/blocks/purges.hpp"
#include "perdure/journal/embedded/blocks/tags.hpp"
#include "perdure/journal/embedded/blocks/whole_view.hpp"
#include "perdure/journal/embedded/lmdb/store.hpp"
#include "perdure/journal/embedded/log/recovery.hpp"

namespace perdure::detail {
namespace blocks {
namespace {

/// Carries a sink's error out of the loops of a scan.
struct SinkRefusal : StoreFailure {
  explicit SinkRefusal(const Error& error) : StoreFailure(error.code, error.message) {}
};

class Scan {
 public:
  Scan(KeyValueStore& store, const Selection& selection, ArchiveSink& sink)
      : whole_(store), selection_(selection), sink_(sink) {}

  Result<void> run() {
    try {
      passLineage();
      if (selection_.bookmarks) {
        forEachBookmark(whole_.view(), [this](std::string_view key, std::string_view value) {
          pass(sink_.bookmark(key, value));
        });
      }
      scanAll(whole_.view(), Key(Table::Types),
              [this](const KeyValue& entry) { pass(sink_.type(typeIn(entry))); });
      whole_.forEachActor(selection_.keyPrefix, [this](std::string_view key) { passActor(key); });
      if (selection_.tags) {
        scanAll(whole_.view(), Key(Table::TagEnds),
                [this](const KeyValue& end) { passTag(end.key.substr(1)); });
      }
      return sink_.finish();
    } catch (const SinkRefusal& refusal) {
      return fail(refusal.error());
    }
  }

 private:
  static void pass(const Result<void>& accepted) {
    if (!accepted) throw SinkRefusal(accepted.error());
  }

  void passLineage() {
    const Lineage lineage = readFormat(whole_.view()).lineage;
    pass(sink_.begin(lineage));
    if (!selection_.lineage) return;
    forEachBranchPoint(whole_.view(), lineage,
                       [this](const BranchPoint& point) { pass(sink_.branchPoint(point)); });
    forEachPeerStore(whole_.view(), [this](std::string_view peer, std::string_view store) {
      pass(sink_.peerStore(peer, store));
    });
  }

  void passActor(std::string_view key) {
    const ActorHead head = whole_.head(key);
    Head published = head.published(0);
    published.purged = purgePoint(whole_.view(), key, published.trimmed.events);
    const Selection::Parts parts =
        selection_.parts ? selection_.parts(ActorKey(key), published) : Selection::Parts();
    pass(sink_.actor(ActorKey(key), published));
    if (parts.snapshots && selection_.snapshotsFirst) passSnapshots(key, head);
    for (const Stream stream : {Stream::Events, Stream::Ledger}) {
      whole_.forEachChunk(key, head, stream, parts.after[stream],
                          [&](const Chunk& chunk) { pass(sink_.records(stream, chunk)); });
    }
    if (parts.snapshots && !selection_.snapshotsFirst) passSnapshots(key, head);
    if (!selection_.indexes) return;
    forEachIndexOf(whole_.view(), key,
                   [this](const IndexUpdate& update) { pass(sink_.indexed(update)); });
  }

  void passSnapshots(std::string_view key, const ActorHead& head) {
    for (const std::uint64_t number : std::views::reverse(head.snapshots)) {
      if (number == 0) continue;
      whole_.forEachPart(key, number, [this](const SnapshotPart& p) { pass(sink_.snapshot(p)); });
    }
  }

  void passTag(std::string_view tag) {
    pass(sink_.tag(tag, tagEnd(whole_.view(), tag)));
    const TrimPointOf trimmed = [this](std::string_view key) {
      return whole_.head(key).streams.events.trimmed;
    };
    PurgedPositionJoiner purged(sink_);
    scanTag(whole_.view(), tag, 0, [&](const TagEntry& entry) {
      if (!entry.key.starts_with(selection_.keyPrefix)) return true;
      const EventFate fate = fateOf(whole_.view(), entry, trimmed);
      if (fate == EventFate::Purged) pass(purged.add(entry.positions()));
      if (fate != EventFate::Live) return true;
      pass(purged.flush());
      pass(sink_.tagged(entry.position, ActorKey(entry.key), entry.number));
      return true;
    });
    pass(purged.flush());
  }

  WholeView whole_;
  const Selection& selection_;
  ArchiveSink& sink_;
};

class LmdbSource final : public ArchiveSource {
 public:
  explicit LmdbSource(std::shared_ptr<KeyValueStore> store) : store_(std::move(store)) {}

  Result<void> scan(const Selection& selection, ArchiveSink& sink) override {
    PERDURE_GET(Result<void> accepted,
                attempt(store_->name(), [&] { return Scan(*store_, selection, sink).run(); }));
    return accepted;
  }

  Result<std::uint64_t> usedBytes() override {
    return attempt(store_->name(), [this] { return store_->usedBytes(); });
  }

  Result<bool> isCopy() override {
    return attempt(store_->name(), [this] { return blocks::isCopy(*store_); });
  }

 private:
  std::shared_ptr<KeyValueStore> store_;
};

}  // namespace
}  // namespace blocks

Result<std::unique_ptr<ArchiveSource>> openLmdbSource(const std::string& directory) {
  PERDURE_GET(auto store, lmdb::openForReading(directory));
  PERDURE_DO(attempt(directory, [&] { blocks::readFormat(*store->beginRead()); }));
  return std::make_unique<blocks::LmdbSource>(wal::withLog(std::move(store)));
}

}  // namespace perdure::detail
