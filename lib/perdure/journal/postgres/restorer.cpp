// Fills an empty store from an archive, in one transaction.
#include <optional>
#include <utility>

#include "perdure/core/detail/propagate.hpp"
#include "perdure/journal/postgres/bookmark_table.hpp"
#include "perdure/journal/postgres/generations.hpp"
#include "perdure/journal/postgres/indexes.hpp"
#include "perdure/journal/postgres/postgres_journal.hpp"
#include "perdure/journal/postgres/tables.hpp"

namespace perdure::detail {
namespace pg {
namespace {

class PostgresRestorer final : public ArchiveSink {
 public:
  explicit PostgresRestorer(DatabaseAddress address)
      : address_(std::move(address)), connection_(address_, Connection::Access::ReadWrite) {
    requireDurability(connection_);
    connection_.setAnswerTimeout(std::nullopt);
  }

  Result<void> begin(const Lineage& lineage) override {
    return attempt([&] {
      transaction_.emplace(connection_);
      findOrCreateStore(connection_, lineage.storeId);
      evictNodes(connection_, "a process has it open: import into a new schema");
      if (!connection_.query("select from actors limit 1").empty()) {
        connection_.refuse(ErrorCode::Invalid, "it is not empty: import into a new schema");
      }
      restoreLineage(connection_, lineage);
      connection_.execute("delete from bookmarks");
    });
  }

  Result<void> branchPoint(const BranchPoint& point) override {
    branchPoints_.add(
        {static_cast<std::int64_t>(point.sequence), point.name, point.generation, point.last});
    return flush(archiveItemSize);
  }

  Result<void> peerStore(std::string_view peer, std::string_view store) override {
    return attempt([&] { pinPeerStore(connection_, peer, store, true); });
  }

  Result<void> bookmark(std::string_view key, std::string_view value) override {
    const BookmarkChange change{std::string(key), std::string(value)};
    return attempt([&] { changeBookmarks(connection_, {&change, 1}); });
  }

  Result<void> type(const Schema& type) override {
    return attempt([&] { storeType(connection_, type); });
  }

  Result<void> actor(ActorKey key, const Head& head) override {
    key_ = key.bytes();
    actors_.add({key_, head.trimmed.events, head.trimmed.ledger, head.wake, head.purged});
    return flush(archiveItemSize);
  }

  Result<void> records(Stream stream, const Chunk& chunk) override {
    std::string_view rest = chunk.frames;
    std::uint64_t last = chunk.first - 1;
    for (const auto& [count, time] : chunk.stamps) {
      if (count == 0) continue;
      const char* start = rest.data();
      RecordView record;
      for (std::uint32_t taken = 0; taken < count; ++taken) takeRecord(rest, record);
      last += count;
      RunRow{key_, stream, last, count, time, {start, rest.data()}}.addTo(runs_);
    }
    return flush(archiveItemSize);
  }

  Result<void> snapshot(const SnapshotPart& part) override {
    return attempt([&] { storeSnapshotPart(connection_, key_, part); });
  }

  Result<void> indexed(const IndexUpdate& update) override {
    addIndexRows(indexEntries_, key_, update);
    return flush(archiveItemSize);
  }

  Result<void> tag(std::string_view tag, std::uint64_t lastPosition) override {
    tag_ = tag;
    tags_.add({tag, lastPosition});
    return flush(archiveItemSize);
  }

  Result<void> tagged(std::uint64_t position, ActorKey key, std::uint64_t number) override {
    tagged_.add({tag_, position, key.bytes(), number});
    return flush(archiveItemSize);
  }

  Result<void> purged(PositionRange positions) override {
    purged_.add({tag_, positions.first, positions.last});
    return flush(archiveItemSize);
  }

  Result<void> finish() override {
    PERDURE_DO(flush(0));
    return attempt([&] { transaction_->commit(); });
  }

 private:
  /// Sends the tables of which more than `least` bytes have gathered.
  Result<void> flush(std::size_t least) {
    const auto send = [&](Sql sql, CopyRows& rows) {
      if (rows.bytes().size() <= least) return;
      connection_.copy(sql, rows);
      rows.clear();
    };
    return attempt([&] {
      send("copy branch_points from stdin (format binary)", branchPoints_);
      send("copy actors from stdin (format binary)", actors_);
      send(copyRuns, runs_);
      send("copy tags from stdin (format binary)", tags_);
      send("copy tagged from stdin (format binary)", tagged_);
      send("copy purged_positions from stdin (format binary)", purged_);
      send(copyIndexEntries, indexEntries_);
    });
  }

  DatabaseAddress address_;
  Connection connection_;
  std::optional<Transaction> transaction_;
  std::string key_;
  std::string tag_;
  CopyRows branchPoints_;
  CopyRows actors_;
  CopyRows runs_;
  CopyRows tags_;
  CopyRows tagged_;
  CopyRows purged_;
  CopyRows indexEntries_;
};

}  // namespace
}  // namespace pg

Result<std::unique_ptr<ArchiveSink>> openPostgresRestorer(std::string_view address) {
  PERDURE_GET(const pg::DatabaseAddress parsed, pg::DatabaseAddress::parse(address));
  return pg::attempt([&]() -> std::unique_ptr<ArchiveSink> {
    return std::make_unique<pg::PostgresRestorer>(parsed);
  });
}

}  // namespace perdure::detail
