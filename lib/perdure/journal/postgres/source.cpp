// Reads a whole store, for the tools.
#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "perdure/core/detail/propagate.hpp"
#include "perdure/journal/postgres/bookmark_table.hpp"
#include "perdure/journal/postgres/generations.hpp"
#include "perdure/journal/postgres/indexes.hpp"
#include "perdure/journal/postgres/postgres_journal.hpp"
#include "perdure/journal/postgres/reads.hpp"

namespace perdure::detail {
namespace pg {
namespace {

constexpr std::uint64_t rowsPerPage = 1000;

void passOn(const Result<void>& outcome) {
  if (!outcome) throw StoreFailure(outcome.error().code, outcome.error().message);
}

class PostgresSource final : public ArchiveSource {
 public:
  /// Hears of damage, and of the key of the actor that it affects, if any.
  using OnDamage = std::function<void(std::string_view key, const Error&)>;

  explicit PostgresSource(DatabaseAddress address)
      : address_(std::move(address)), connection_(address_, Connection::Access::ReadOnly) {
    requireStore(connection_);
  }

  Result<void> scan(const Selection& selection, ArchiveSink& sink) override {
    return attempt([&] {
      const Transaction transaction(connection_, beginReading);
      const StoreInfo store = requireStore(connection_);
      passOn(sink.begin(readLineage(connection_, store)));
      if (selection.lineage && store.hasLineage()) {
        scanBranchPoints(sink);
        const Rows peers = connection_.query("select peer, store from peer_stores order by peer");
        for (const Row row : peers) passOn(sink.peerStore(row.bytes(0), row.bytes(1)));
      }
      hasIndexes_ = store.hasIndexes();
      if (selection.bookmarks && hasIndexes_) guarded({}, [&] { scanBookmarks(sink); });
      const Rows types = connection_.query("select * from types order by fingerprint");
      for (const Row row : types) guarded({}, [&] { passOn(sink.type(*typeOf(row))); });
      scanActors(selection, sink);
      if (selection.tags) scanTags(sink);
      passOn(sink.finish());
    });
  }

  Result<std::uint64_t> usedBytes() override {
    return attempt([&] { return pg::usedBytes(connection_); });
  }

  Result<bool> isCopy() override {
    return attempt([&] { return pg::isCopy(connection_, requireStore(connection_)); });
  }

  std::uint64_t countActors() {
    connection_.setAnswerTimeout(std::nullopt);
    return connection_.query("select count(*) from actors").front().number(0);
  }

  /// From now on damage does not end a scan, and each tag's entries are checked against the events.
  void tolerateDamage(OnDamage report) { onDamage_ = std::move(report); }

 private:
  void guarded(std::string_view key, const std::function<void()>& step) {
    try {
      step();
    } catch (const StoreFailure& failure) {
      if (!onDamage_ || failure.error().code != ErrorCode::Corrupt) throw;
      onDamage_(key, failure.error());
    }
  }

  void scanBranchPoints(ArchiveSink& sink) {
    // The server sorts them all before it gives the first.
    connection_.setAnswerTimeout(std::nullopt);
    connection_.execute(R"(
        declare points no scroll cursor for
        select sequence, name, generation, last_number from branch_points
        order by sequence, length(name), name, generation)");
    for (bool more = true; more;) {
      const Rows rows = connection_.query("fetch 1000 from points");
      for (const Row row : rows) {
        passOn(sink.branchPoint(
            {static_cast<Sequence>(row.number(0)), row.bytes(1), row.number(2), row.number(3)}));
      }
      more = !rows.empty();
    }
    if (!onDamage_) connection_.setAnswerTimeout(address_.answerTimeout);
  }

  void scanBookmarks(ArchiveSink& sink) {
    for (std::string after;;) {
      const std::vector<Bookmark> page = readBookmarks(connection_, "", after, rowsPerPage);
      for (const auto& [key, value] : page) passOn(sink.bookmark(key, value));
      if (page.size() < rowsPerPage) return;
      after = page.back().key;
    }
  }

  void scanActors(const Selection& selection, ArchiveSink& sink) {
    const std::string end = afterKeysWith(selection.keyPrefix);
    constexpr Sql withoutIndexes =
        "select *, 0, false from heads where key >= $1 and key < $2 order by key limit $3";
    constexpr Sql withIndexes = R"(
        select *, (select purged from actors where key = h.key),
               (select true from index_entries where actor = h.key limit 1)
        from heads h where key >= $1 and key < $2 order by key limit $3)";
    for (std::string from = selection.keyPrefix;;) {
      const Rows rows =
          connection_.query(hasIndexes_ ? withIndexes : withoutIndexes, {from, end, rowsPerPage});
      for (const Row row : rows) {
        const ActorKey key(row.bytes(headKeyColumn));
        if (!key.valid()) connection_.refuse(ErrorCode::Corrupt, "an actor's key is damaged");
        scanActor(key, headOf(row), selection, sink);
        if (selection.indexes && row.number(headKeyColumn + 2) != 0) scanIndexes(key, sink);
        from.assign(key.bytes()).push_back('\0');
      }
      if (rows.size() < rowsPerPage) return;
    }
  }

  void scanActor(ActorKey key, const Head& head, const Selection& selection, ArchiveSink& sink) {
    const Selection::Parts parts =
        selection.parts ? selection.parts(key, head) : Selection::Parts{};
    passOn(sink.actor(key, head));
    if (parts.snapshots && selection.snapshotsFirst) scanSnapshots(key, head, sink);
    for (const Stream stream : {Stream::Events, Stream::Ledger}) {
      guarded(key.bytes(), [&] {
        std::uint64_t done = std::max(parts.after[stream], head.trimmed[stream]);
        while (done < head.last[stream]) {
          const Chunk chunk = readRecords(connection_, key.bytes(), stream, done + 1,
                                          head.last[stream], archiveItemSize);
          if (chunk.count == 0) {
            connection_.refuse(ErrorCode::Corrupt,
                               describeRecord(key.bytes(), stream, done + 1) + " is missing");
          }
          passOn(sink.records(stream, chunk));
          done += chunk.count;
        }
      });
    }
    if (parts.snapshots && !selection.snapshotsFirst) scanSnapshots(key, head, sink);
  }

  void scanSnapshots(ActorKey key, const Head& head, ArchiveSink& sink) {
    for (const std::uint64_t number : {head.snapshots[1], head.snapshots[0]}) {
      if (number == 0) continue;
      guarded(key.bytes(), [&] {
        readSnapshotParts(connection_, key.bytes(), number,
                          [&](const SnapshotPart& part) { passOn(sink.snapshot(part)); });
      });
    }
  }

  void scanIndexes(ActorKey key, ArchiveSink& sink) {
    guarded(key.bytes(), [&] {
      forEachIndexOf(connection_, key.bytes(),
                     [&](const IndexUpdate& update) { passOn(sink.indexed(update)); });
    });
  }

  void scanTags(ArchiveSink& sink) {
    for (std::string after;;) {
      const Rows rows = connection_.query("select * from tags where tag > $1 order by tag limit $2",
                                          {after, rowsPerPage});
      for (const Row row : rows) {
        after = row.bytes(0);
        passOn(sink.tag(after, row.number(1)));
        scanTagged(after, row.number(1), sink);
      }
      if (rows.size() < rowsPerPage) return;
    }
  }

  void scanTagged(std::string_view tag, std::uint64_t lastPosition, ArchiveSink& sink) {
    constexpr Sql withoutPurges = R"(
        select position, key, number from tagged where tag = $1 and position > $2
        order by position limit $3)";
    // A range of purged positions has no key, and its first position in place of a number.
    constexpr Sql withPurges = R"(
        (select position, key, number from tagged where tag = $1 and position > $2
         order by position limit $3)
        union all
        (select last_position, null, first_position from purged_positions
         where tag = $1 and last_position > $2 order by last_position limit $3)
        order by 1 limit $3)";
    PurgedPositionJoiner purged(sink);
    for (std::uint64_t after = 0;;) {
      const Rows rows =
          connection_.query(hasIndexes_ ? withPurges : withoutPurges, {tag, after, rowsPerPage});
      for (const Row row : rows) {
        const ActorKey key(row.bytes(1));
        const PositionRange positions{row.number(row.isNull(1) ? 2 : 0), row.number(0)};
        if ((!row.isNull(1) && !key.valid()) || positions.first <= after ||
            positions.first > positions.last || positions.last > lastPosition) {
          connection_.refuse(ErrorCode::Corrupt,
                             fmt::format("the index of tag {} is damaged", tag));
        }
        after = positions.last;
        if (row.isNull(1)) {
          passOn(purged.add(positions));
          continue;
        }
        if (onDamage_) checkTagged(tag, key, row.number(2));
        passOn(purged.flush());
        passOn(sink.tagged(after, key, row.number(2)));
      }
      if (rows.size() < rowsPerPage) return passOn(purged.flush());
    }
  }

  void checkTagged(std::string_view tag, ActorKey key, std::uint64_t number) {
    const Result<Chunk> chunk = attempt(
        [&] { return readRecords(connection_, key.bytes(), Stream::Events, number, number, 1); });
    // The scan of the actor has reported that damage.
    if (!chunk && chunk.error().code == ErrorCode::Corrupt) return;
    if (!chunk && chunk.error().code != ErrorCode::NotFound) passOn(fail(chunk.error()));
    std::string_view frames = chunk ? std::string_view(chunk->frames) : "";
    bool found = false;
    if (RecordView record; takeRecord(frames, record)) {
      record.forEachTag([&](std::string_view each) { found = found || each == tag; });
    }
    if (found) return;
    onDamage_(key.bytes(),
              Error(ErrorCode::Corrupt,
                    fmt::format("tag {} lists {}, which is absent or lacks that tag", tag,
                                describeRecord(key.bytes(), Stream::Events, number))));
  }

  DatabaseAddress address_;
  Connection connection_;
  OnDamage onDamage_;
  bool hasIndexes_ = false;
};

/// Counts, and checks what no checksum covers.
class Verifier final : public ArchiveSink {
 public:
  Verifier(std::uint64_t actors, const ProgressCallback& progress)
      : actors_(actors), progress_(progress) {}

  void add(std::string_view key, std::string message) {
    if (report.problems.size() < VerifyReport::maxProblems) {
      report.problems.push_back({std::string(key), std::move(message)});
    }
  }

  Result<void> begin(const Lineage&) override { return {}; }
  Result<void> branchPoint(const BranchPoint&) override { return {}; }
  Result<void> peerStore(std::string_view, std::string_view) override { return {}; }
  Result<void> bookmark(std::string_view, std::string_view) override { return {}; }
  Result<void> type(const Schema& type) override {
    types_.insert(type.fingerprint());
    return {};
  }
  Result<void> actor(ActorKey key, const Head& head) override {
    key_ = key.bytes();
    const auto isLeft = [&](std::uint64_t number) { return number != 0 && number <= head.purged; };
    if (head.purged > head.trimmed.events || std::ranges::any_of(head.snapshots, isLeft)) {
      add(key_, toString(key) + " has events or a snapshot from before its purge");
    }
    ++report.actors;
    if (progress_) progress_(report.actors, std::max(report.actors, actors_));
    return {};
  }
  Result<void> records(Stream stream, const Chunk& chunk) override {
    report.records += chunk.count;
    if (stream != Stream::Events) return {};
    std::string_view frames = chunk.frames;
    for (RecordView record; takeRecord(frames, record);) {
      PERDURE_DO(requireType(record.type));
      record.forEachTag([&](std::string_view) { ++tagsOnEvents_; });
    }
    return {};
  }
  Result<void> snapshot(const SnapshotPart& part) override {
    if (part.offset == 0) ++report.snapshots;
    return requireType(part.type);
  }
  Result<void> indexed(const IndexUpdate&) override { return {}; }
  Result<void> tag(std::string_view, std::uint64_t) override { return {}; }
  Result<void> purged(PositionRange) override { return {}; }
  Result<void> tagged(std::uint64_t, ActorKey, std::uint64_t) override {
    ++tagsInIndex_;
    return {};
  }
  Result<void> finish() override {
    if (report.problems.empty() && tagsOnEvents_ != tagsInIndex_) {
      add({}, fmt::format("the events carry {} tags, but the index of tags has {} entries",
                          tagsOnEvents_, tagsInIndex_));
    }
    return {};
  }

  VerifyReport report;

 private:
  Result<void> requireType(std::uint64_t type) const {
    if (types_.contains(type)) return {};
    return fail(ErrorCode::Corrupt, fmt::format("{} uses type {:016x}, which has no description",
                                                toString(ActorKey(key_)), type));
  }

  std::uint64_t actors_;
  const ProgressCallback& progress_;
  std::unordered_set<std::uint64_t> types_;
  std::string key_;
  std::uint64_t tagsOnEvents_ = 0;
  std::uint64_t tagsInIndex_ = 0;
};

}  // namespace
}  // namespace pg

Result<std::unique_ptr<ArchiveSource>> openPostgresSource(std::string_view address) {
  PERDURE_GET(const pg::DatabaseAddress parsed, pg::DatabaseAddress::parse(address));
  return pg::attempt([&]() -> std::unique_ptr<ArchiveSource> {
    return std::make_unique<pg::PostgresSource>(parsed);
  });
}

Result<VerifyReport> verifyPostgres(std::string_view address, const ProgressCallback& progress) {
  PERDURE_GET(const pg::DatabaseAddress parsed, pg::DatabaseAddress::parse(address));
  return pg::attempt([&] {
    pg::PostgresSource source(parsed);
    pg::Verifier verifier(source.countActors(), progress);
    source.tolerateDamage(
        [&](std::string_view key, const Error& error) { verifier.add(key, error.message); });
    const Result<void> scanned = source.scan({}, verifier);
    if (!scanned && scanned.error().code == ErrorCode::Corrupt) {
      verifier.add({}, scanned.error().message);
    } else if (!scanned && !verifier.report.problems.empty()) {
      // Damage to the server's own pages ends the transaction.
      verifier.add({}, "the check ended early: " + scanned.error().message);
    } else {
      pg::passOn(scanned);
    }
    return std::move(verifier.report);
  });
}

}  // namespace perdure::detail
