#include "perdure/journal/postgres/reads.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "perdure/journal/postgres/purges.hpp"

namespace perdure::detail::pg {
namespace {

/// This and the two limits in bytes bound one answer, which libpq holds in memory. Lower ones take
/// more round trips for a long read. No benchmark covers them.
constexpr std::uint64_t maxRowsPerRead = 4096;
/// What a row is taken to hold, in choosing how many the server should look at.
constexpr std::uint64_t smallRowSize = 128;
constexpr std::uint64_t maxBytesPerRead = std::uint64_t{16} << 20;
constexpr std::uint64_t taggedBytesPerRead = std::uint64_t{4} << 20;

/// Appends records of `run` until `chunk` has `wanted` of them or `maxBytes`. False if it stopped.
bool extendChunk(Chunk& chunk, const RunRow& run, std::uint64_t wanted, std::size_t maxBytes) {
  std::string_view rest = run.frames;
  std::uint32_t taken = 0;
  const auto hasRoom = [&] {
    const std::uint64_t count = chunk.count + taken;
    const std::size_t size = chunk.frames.size() + run.frames.size() - rest.size();
    return count == 0 || (count < wanted && size < maxBytes);
  };
  for (RecordView record; hasRoom() && takeRecord(rest, record);) ++taken;
  const bool more = hasRoom();
  chunk.frames.append(run.frames.data(), rest.data());
  chunk.count += taken;
  if (chunk.stamps.empty() || chunk.stamps.back().time != run.time) {
    chunk.stamps.push_back({0, run.time});
  }
  chunk.stamps.back().count += taken;
  return more;
}

}  // namespace

Head headOf(Row row) {
  return {.last = {row.number(0), row.number(1)},
          .trimmed = {row.number(2), row.number(3)},
          .wake = row.isNull(4) ? never : row.time(4),
          .snapshots = {row.number(5), row.number(6)},
          .purged = row.number(headKeyColumn + 1)};
}

std::string afterKeysWith(std::string_view prefix) {
  return std::string(prefix).append(2 + maxKindSize + maxNameSize, '\xff');
}

Head readHead(Connection& connection, std::string_view key, std::uint32_t partition,
              std::int64_t holder) {
  const Rows rows = connection.query(R"(
      select h.*, (select purged from actors where key = $1),
             (select epoch from partitions where id = $2 and holder = $3)
      from (select) one left join (select * from heads where key = $1 offset 0) h on true)",
                                     {key, std::uint64_t{partition}, holder});
  Head head = headOf(rows.front());
  head.epoch = rows.front().number(headKeyColumn + 2);
  return head;
}

std::uint64_t readLastEvent(Connection& connection, std::string_view key) {
  const Rows rows = connection.query("select last_event from heads where key = $1", {key});
  return rows.empty() ? 0 : rows.front().number(0);
}

Chunk readRecords(Connection& connection, std::string_view key, Stream stream, std::uint64_t from,
                  std::uint64_t to, std::size_t maxBytes) {
  Chunk chunk;
  chunk.first = from = std::max<std::uint64_t>(from, 1);
  if (from > to) return chunk;
  const std::uint64_t wanted = to - from + 1;
  maxBytes = std::clamp<std::uint64_t>(maxBytes, 1, maxBytesPerRead);
  const std::uint64_t rowLimit = std::min({wanted, maxBytes / smallRowSize + 1, maxRowsPerRead});
  // The running sums keep the frames of rows that are not needed from being fetched.
  const Rows rows = connection.query(R"(
      select case $2 when 0 then a.trimmed_events else a.trimmed_ledger end,
             r.last_number, r.count, r.time, r.checksum, r.frames
      from actors a left join (
        select *, sum(length(frames)) over (order by last_number rows unbounded preceding)
                  - length(frames) as before
        from (select * from runs where key = $1 and stream = $2 and last_number >= $3
              order by last_number limit $5) candidates
      ) r on r.before = 0 or r.before < $6 and r.last_number - r.count < $4
      where a.key = $1 order by r.last_number)",
                                     {key, numberOf(stream), from, to, rowLimit, maxBytes});
  for (const Row row : rows) {
    if (from <= row.number(0)) {
      throw StoreFailure(ErrorCode::NotFound, describeRecord(key, stream, from) + " is deleted");
    }
    if (row.isNull(1)) break;
    const RunRow run = RunRow::from(row, 1, key, stream, from + chunk.count);
    if (!extendChunk(chunk, run, wanted, maxBytes)) break;
  }
  return chunk;
}

Chunk readUncheckedEvent(Connection& connection, std::string_view key, std::uint64_t number) {
  const Rows rows = connection.query(R"(
      select last_number, count, time, checksum, frames from runs join actors using (key)
      where key = $1 and stream = $2 and last_number >= $3 and trimmed_events < $3
      order by last_number limit 1)",
                                     {key, numberOf(Stream::Events), number});
  if (rows.empty()) return readRecords(connection, key, Stream::Events, number, number, 1);
  Chunk chunk;
  chunk.first = number;
  extendChunk(chunk, RunRow::from(rows.front(), 0, key, Stream::Events, number, false), 1, 1);
  return chunk;
}

const Schema* readType(Connection& connection, std::uint64_t fingerprint) {
  const Rows rows =
      connection.query("select * from types where fingerprint = $1", {bits(fingerprint)});
  if (rows.empty()) {
    connection.refuse(ErrorCode::Corrupt,
                      fmt::format("it has no description of type {:016x}", fingerprint));
  }
  return typeOf(rows.front());
}

void readSnapshotParts(Connection& connection, std::string_view key, std::uint64_t number,
                       const std::function<void(const SnapshotPart&)>& receive) {
  const auto problem = [&](ErrorCode code, std::string_view what) {
    return StoreFailure(code,
                        fmt::format("snapshot {} of {} {}", number, toString(ActorKey(key)), what));
  };
  SnapshotPart part{.number = number, .bytes = {}};
  do {
    const Rows rows = connection.query(R"(
        select type, size, checksum, bytes from snapshots
        where key = $1 and number = $2 and start = $3)",
                                       {key, number, part.offset});
    if (rows.empty()) {
      throw part.offset == 0 ? problem(ErrorCode::NotFound, "is not kept")
                             : problem(ErrorCode::Corrupt, "lacks a part");
    }
    const Row row = rows.front();
    part.type = row.number(0);
    part.size = row.number(1);
    part.bytes = row.bytes(3);
    if (checksumOf(key, part) != row.number(2)) throw problem(ErrorCode::Corrupt, "is damaged");
    receive(part);
    part.offset += part.bytes.size();
  } while (part.offset < part.size);
}

Snapshot readSnapshot(Connection& connection, std::string_view key, std::uint64_t number) {
  const Transaction transaction(connection, beginReading);
  Snapshot snapshot;
  snapshot.number = number;
  readSnapshotParts(connection, key, number, [&](const SnapshotPart& part) {
    if (part.offset == 0) {
      snapshot.type = readType(connection, part.type);
      snapshot.payload.reserve(part.size);
    }
    snapshot.payload.append(part.bytes);
  });
  return snapshot;
}

std::vector<std::string> readKinds(Connection& connection) {
  // Each round searches the primary key for the first actor past all those of the last kind.
  const Rows rows = connection.query(R"(
      with recursive firsts(key) as (
        (select key from actors order by key limit 1)
        union all
        select (select a.key from actors a
                where a.key > substr(f.key, 1, get_byte(f.key, 0) + 1) || $1::bytea
                order by a.key limit 1)
        from firsts f where f.key is not null)
      select key from firsts where key is not null)",
                                     {afterKeysWith({})});
  std::vector<std::string> kinds;
  for (const Row row : rows) {
    const ActorKey key(row.bytes(0));
    if (!key.valid()) connection.refuse(ErrorCode::Corrupt, "an actor's key is damaged");
    kinds.emplace_back(key.kind());
  }
  std::ranges::sort(kinds);
  return kinds;
}

std::vector<std::string> readNames(Connection& connection, std::string_view kind,
                                   std::string_view after, std::size_t limit) {
  const Rows rows = connection.query(
      "select key from actors where key > $1 and key < $2 order by key limit $3",
      {ActorKey::make(kind, after), afterKeysWith(ActorKey::make(kind, "")), limit});
  std::vector<std::string> names;
  for (const Row row : rows) names.emplace_back(ActorKey(row.bytes(0)).name());
  return names;
}

std::vector<WakeEntry> readWakeEntries(Connection& connection, std::string_view kind,
                                       const std::optional<WakeEntry>& after, std::size_t limit) {
  const Rows rows =
      connection.query(R"(
          select wake, key from actors
          where substr(key, 1, get_byte(key, 0) + 1) = $1 and wake < 9223372036854775807
            and (wake, key) > ($2, $3)
          order by wake, key limit $4)",
                       {ActorKey::make(kind, ""), after ? after->due : Timestamp::min(),
                        ActorKey::make(kind, after ? after->name : ""), limit});
  std::vector<WakeEntry> entries;
  for (const Row row : rows) {
    entries.push_back({row.time(0), std::string(ActorKey(row.bytes(1)).name())});
  }
  return entries;
}

std::uint64_t readLastPosition(Connection& connection, std::string_view tag) {
  const Rows rows = connection.query("select last_position from tags where tag = $1", {tag});
  return rows.empty() ? 0 : rows.front().number(0);
}

namespace {

/// Moves `after` over the purged positions of one tag, which it reads only when it meets a gap.
class PurgedPositionSkipper {
 public:
  PurgedPositionSkipper(Connection& connection, std::string_view tag, std::size_t limit)
      : connection_(connection), tag_(tag), limit_(limit) {}

  /// Whether all the positions between `after` and `position` are purged.
  bool reaches(std::uint64_t& after, std::uint64_t position) {
    while (after + 1 < position) {
      if (next_ == ranges_.size()) {
        ranges_ = readPurgedPositions(connection_, tag_, after, limit_);
        next_ = 0;
      }
      if (ranges_.empty() || ranges_[next_].first > after + 1) return false;
      after = std::max(after, ranges_[next_++].last);
    }
    return true;
  }

 private:
  Connection& connection_;
  std::string_view tag_;
  std::size_t limit_;
  std::vector<PositionRange> ranges_;
  std::size_t next_ = 0;
};

}  // namespace

std::vector<TaggedEvent> readTagged(Connection& connection, std::string_view tag,
                                    std::uint64_t after, std::size_t limit, bool skipDeleted) {
  const Rows rows =
      connection.query(R"(
          select (select last_position from tags where tag = $1),
                 e.position, e.key, e.number, e.last_number, e.count, e.time, e.checksum, e.frames
          from (select) one left join (
            select t.*, r.*,
                   sum(length(r.frames)) over (order by t.position rows unbounded preceding)
                   - length(r.frames) as before
            from (select * from tagged where tag = $1 and position > $2
                  order by position limit $3) t
            left join lateral (
              select last_number, count, time, checksum, frames from runs
              where key = t.key and stream = 0 and last_number >= t.number
              order by last_number limit 1) r on true
          ) e on coalesce(e.before, 0) < $4
          order by e.position)",
                       {tag, after, std::min(limit, maxRowsPerRead), taggedBytesPerRead});
  const std::uint64_t lastPosition = rows.front().number(0);
  if (after > lastPosition) {
    throw StoreFailure(ErrorCode::Invalid,
                       fmt::format("tag {} ends at position {}, before offset {}: the offset is of "
                                   "another tag or another journal",
                                   tag, lastPosition, after));
  }
  std::vector<TaggedEvent> events;
  PurgedPositionSkipper purged(connection, tag, rows.size() + 1);
  for (const Row row : rows) {
    if (row.isNull(1) || (!skipDeleted && !purged.reaches(after, row.number(1)))) break;
    after = row.number(1);
    RunRow run = RunRow::from(row, 4, row.bytes(2), Stream::Events, row.number(3));
    RecordView record;
    takeRecord(run.frames, record);
    events.push_back({row.number(1), std::string(run.key), row.number(3), run.time, record.type,
                      std::string(record.payload)});
  }
  if (events.empty() && limit > 0 && !skipDeleted && !purged.reaches(after, lastPosition + 1)) {
    throw StoreFailure(
        ErrorCode::NotFound,
        fmt::format("the event at position {} of tag {} is deleted", after + 1, tag));
  }
  return events;
}

}  // namespace perdure::detail::pg
