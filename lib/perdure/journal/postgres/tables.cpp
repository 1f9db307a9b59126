#include "perdure/journal/postgres/tables.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include <array>

#include "perdure/core/detail/invariant.hpp"
#include "perdure/journal/detail/leases.hpp"

namespace perdure::detail::pg {
namespace {

constexpr std::uint64_t tablesVersion = 2;
constexpr std::uint64_t oldestTablesVersion = 1;

// The first halves of advisory locks whose second half is the hash of the schema's name.
constexpr std::int64_t creationLock = 0x70657264;
constexpr std::int64_t openLock = creationLock + 1;

// These are the tables of version 1. A new store is migrated from them as an old one is.
//
// An append only inserts into `runs`: an actor's last numbers are those of its last rows, so its
// row in `actors` changes only with its trim points and its wake time.
constexpr Sql createTables = R"(
create table store (
  version bigint not null, features bigint not null, id bytea not null,
  partitions bigint not null, sessions bigint not null default 0);
create table types (fingerprint bigint primary key, description bytea not null);
create table actors (
  key bytea primary key, trimmed_events bigint not null, trimmed_ledger bigint not null,
  wake bigint not null) with (fillfactor = 80);
create index actors_by_wake on actors (substr(key, 1, get_byte(key, 0) + 1), wake, key)
  where wake < 9223372036854775807;
create table runs (
  stream bigint not null, last_number bigint not null, count bigint not null,
  time bigint not null, checksum bigint not null, key bytea not null, frames bytea not null,
  primary key (key, stream, last_number)) with (toast_tuple_target = 8160);
alter table runs alter frames set storage external;
create table snapshots (
  key bytea not null, number bigint not null, start bigint not null, type bigint not null,
  size bigint not null, checksum bigint not null, bytes bytea not null,
  primary key (key, number, start));
alter table snapshots alter bytes set storage external;
create table tags (tag bytea primary key, last_position bigint not null) with (fillfactor = 50);
create table tagged (
  tag bytea not null, position bigint not null, key bytea not null, number bigint not null,
  primary key (tag, position));
create index tagged_by_event on tagged (key, number);
create table partitions (id bigint primary key, holder bigint, epoch bigint not null);
create table nodes (
  name bytea primary key, incarnation bigint not null, holder bigint not null,
  address bytea not null, expires timestamptz not null, server_started timestamptz not null);
create view heads as select
  coalesce((select r.last_number from runs r
            where r.key = a.key and r.stream = 0 and r.last_number > a.trimmed_events
            order by r.last_number desc limit 1), a.trimmed_events) as last_event,
  coalesce((select r.last_number from runs r
            where r.key = a.key and r.stream = 1 and r.last_number > a.trimmed_ledger
            order by r.last_number desc limit 1), a.trimmed_ledger) as last_ledger,
  a.trimmed_events, a.trimmed_ledger, a.wake,
  (select s.number from snapshots s where s.key = a.key and s.start = 0
   order by s.number desc limit 1) as newer_snapshot,
  (select s.number from snapshots s where s.key = a.key and s.start = 0
   order by s.number desc offset 1 limit 1) as older_snapshot,
  a.key
  from actors a;
create view sessions as select pid, classid::bigint << 32 | objid::bigint as id from pg_locks
  where locktype = 'advisory' and objsubid = 1 and granted
    and database = (select oid from pg_database where datname = current_database());
create view live_nodes as select * from nodes
  where expires > statement_timestamp()
    and (server_started <> pg_postmaster_start_time() or holder in (select id from sessions)))";

// Where a publication covers a table, its rows can change only if it has a primary key or another
// replica identity.
constexpr Sql migrateToVersion2 = R"(
alter table store add column unannounced bigint not null default 0, replica identity full;
drop view live_nodes;
alter table nodes drop column server_started, add column machine bytea not null default '',
  add column replaced boolean not null default false;
create view live_nodes as select * from nodes where expires > statement_timestamp();
alter table store add column home text;
create view here as select
  concat_ws('/', system_identifier,
            (select oid from pg_database where datname = current_database()),
            'store'::regclass::oid) as place
  from pg_control_system();
create table generations (number bigint primary key, nonce bigint not null, time bigint not null);
create table branch_points (
  sequence bigint not null, name bytea not null, generation bigint not null,
  last_number bigint not null, primary key (sequence, name, generation));
create table peer_stores (peer bytea primary key, store bytea not null);
alter table actors add column purged bigint not null default 0;
create table purged_positions (
  tag bytea not null, first_position bigint not null, last_position bigint not null,
  primary key (tag, last_position));
create index purged_positions_by_first on purged_positions (tag, first_position);
create table index_entries (
  name bytea not null, key bytea not null, actor bytea not null, value bytea not null,
  checksum bigint not null, primary key (name, key, actor));
create index index_entries_by_actor on index_entries (actor, name);
create table bookmarks (key bytea primary key, value bytea not null, checksum bigint not null)
  with (fillfactor = 50);
update store set version = 2, home = (select place from here))";

/// Covers where the bytes belong as well, so that a row under another key or number is damage.
std::uint64_t checksumOfRow(std::string_view key, const std::array<std::uint64_t, 4>& fields,
                            std::string_view bytes) {
  std::uint64_t seed = XXH3_64bits(key.data(), key.size());
  seed = XXH3_64bits_withSeed(fields.data(), sizeof fields, seed);
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

bool schemaExists(Connection& connection) {
  const Rows rows = connection.query(
      "select has_schema_privilege(oid, 'usage') from pg_namespace where nspname::text = $1",
      {Text{connection.address().schema}});
  // A search path passes over such a schema in silence.
  if (!rows.empty() && rows.front().number(0) == 0) {
    connection.refuse(ErrorCode::Invalid,
                      "permission denied for the schema: connect as the role that owns it, or "
                      "grant this one the right");
  }
  return !rows.empty();
}

}  // namespace

std::optional<StoreInfo> findStore(Connection& connection) {
  if (!schemaExists(connection)) return std::nullopt;
  const Rows tables = connection.query(R"(
      select from pg_class c join pg_namespace n on n.oid = c.relnamespace
      where c.relname = 'store' and n.nspname::text = $1)",
                                       {Text{connection.address().schema}});
  if (tables.empty()) return std::nullopt;

  const Rows format = connection.query("select version, features from store");
  const std::uint64_t version = format.front().number(0);
  const std::uint64_t features = format.front().number(1);
  if (version < oldestTablesVersion || version > tablesVersion || features != 0) {
    connection.refuse(ErrorCode::Invalid,
                      fmt::format("its tables have version {} and features {:#x}, but this program "
                                  "knows up to version {} without features: use a newer Perdure",
                                  version, features, tablesVersion));
  }
  const Rows rows = connection.query("select id, partitions from store");
  const std::uint64_t partitions = rows.front().number(1);
  if (partitions == 0 || partitions > maxPartitionCount) {
    connection.refuse(ErrorCode::Corrupt, "its count of partitions is damaged");
  }
  return StoreInfo{std::string(rows.front().bytes(0)), static_cast<std::uint32_t>(partitions),
                   version};
}

StoreInfo requireStore(Connection& connection) {
  std::optional<StoreInfo> store = findStore(connection);
  if (!store) connection.refuse(ErrorCode::NotFound, "there is no journal in that schema");
  return std::move(*store);
}

StoreInfo findOrCreateStore(Connection& connection, std::string_view newId) {
  invariant(connection.inTransaction(), "tables are created or migrated in one transaction");
  const DatabaseAddress& address = connection.address();
  connection.query("select pg_advisory_xact_lock($1::int, hashtext($2))",
                   {creationLock, Text{address.schema}});
  if (std::optional<StoreInfo> store = findStore(connection)) {
    if (address.partitions.value_or(store->partitions) != store->partitions) {
      connection.refuse(ErrorCode::Invalid,
                        fmt::format("it has {} partitions, which only an export and an import can "
                                    "change: take `partitions` out of the address",
                                    store->partitions));
    }
    if (store->version == tablesVersion) return *store;
    evictNodes(connection,
               "its tables have to be migrated, but a node of an older Perdure has them open: stop "
               "every such node first");
    connection.execute(migrateToVersion2);
    return requireStore(connection);
  }
  if (!schemaExists(connection)) connection.executeFormatted("create schema %I", address.schema);
  connection.execute(createTables);
  const std::uint32_t partitions = address.partitions.value_or(defaultPartitionCount);
  connection.query("insert into store values ($1, 0, $2, $3)",
                   {oldestTablesVersion, newId, std::uint64_t{partitions}});
  connection.execute(
      "insert into partitions select generate_series(0, partitions - 1), null, 0 "
      "from store");
  connection.execute(migrateToVersion2);
  return {std::string(newId), partitions, tablesVersion};
}

std::uint64_t usedBytes(Connection& connection) {
  const Rows rows = connection.query(R"(
      select sum(pg_total_relation_size(to_regclass(name)))::bigint
      from unnest(array['types', 'actors', 'runs', 'snapshots', 'tags', 'tagged',
                        'purged_positions', 'index_entries', 'bookmarks']) name)");
  return rows.front().number(0);
}

void requireDurability(Connection& connection) {
  const Rows unsafe = connection.query(R"(
      select name, current_setting(name)
      from unnest(array['fsync', 'full_page_writes', 'synchronous_commit']) name
      where current_setting(name) = 'off'
         or current_setting(name) in ('local', 'remote_write')
            and current_setting('synchronous_standby_names') <> '')");
  if (unsafe.empty()) return;
  connection.refuse(ErrorCode::Invalid,
                    fmt::format("the server has {0} = {1}, so it could lose a write that it has "
                                "acknowledged: set {0} = on",
                                unsafe.front().bytes(0), unsafe.front().bytes(1)));
}

void markOpen(Connection& connection) {
  connection.query("select pg_advisory_lock_shared($1::int, hashtext($2))",
                   {openLock, Text{connection.address().schema}});
}

void evictNodes(Connection& connection, std::string_view problem) {
  invariant(connection.inTransaction(), "nodes are kept out by the transaction that needs it");
  const auto tryLock = [&] {
    const Rows rows = connection.query("select pg_try_advisory_xact_lock($1::int, hashtext($2))",
                                       {openLock, Text{connection.address().schema}});
    return rows.front().number(0) != 0;
  };
  // The server takes a moment to end the sessions of a process that has just stopped.
  for (int tries = 20; !tryLock(); connection.execute("select pg_sleep(0.05)")) {
    if (--tries == 0) connection.refuse(ErrorCode::Invalid, problem);
  }
  connection.execute("delete from nodes; update partitions set holder = null");
}

void storeType(Connection& connection, const Schema& type) {
  connection.query("insert into types values ($1, $2) on conflict do nothing",
                   {bits(type.fingerprint()), type.description()});
}

const Schema* typeOf(Row row) {
  Result<const Schema*> type = Schema::intern(row.bytes(1));
  if (type && (*type)->fingerprint() == row.number(0)) return *type;
  throw StoreFailure(type ? ErrorCode::Corrupt : type.error().code,
                     fmt::format("the description of type {:016x} cannot be read: {}",
                                 row.number(0), type ? "it is damaged" : type.error().message));
}

std::string describeRecord(std::string_view key, Stream stream, std::uint64_t number) {
  return fmt::format("{} {} of {}", stream == Stream::Events ? "event" : "ledger record", number,
                     toString(ActorKey(key)));
}

std::uint64_t RunRow::checksum() const {
  const auto micros = static_cast<std::uint64_t>(time.time_since_epoch().count());
  return checksumOfRow(key, {static_cast<std::uint64_t>(stream), last, count, micros}, frames);
}

RunRow RunRow::from(Row row, int column, std::string_view key, Stream stream, std::uint64_t number,
                    bool checked) {
  RunRow run{key,
             stream,
             row.number(column),
             row.number(column + 1),
             row.time(column + 2),
             row.bytes(column + 4)};
  const auto corrupt = [&](std::string_view what) {
    return StoreFailure(ErrorCode::Corrupt,
                        fmt::format("{} is {}: restore the journal from a backup",
                                    describeRecord(key, stream, number), what));
  };
  if (row.isNull(column)) throw corrupt("missing");
  if (checked && run.checksum() != row.number(column + 3)) throw corrupt("damaged");
  if (number > run.last || run.last - number >= run.count) throw corrupt("missing");
  for (RecordView record; run.count > run.last - number + 1; --run.count) {
    if (!takeRecord(run.frames, record)) throw corrupt("damaged");
  }
  return run;
}

void RunRow::addTo(CopyRows& rows) const {
  const auto add = [&](const RunRow& run) {
    rows.add({numberOf(stream), run.last, run.count, time, bits(run.checksum()), key, run.frames});
  };
  if (count == 1 || frames.size() <= targetSize) return add(*this);

  RunRow piece{key, stream, last - count, 0, time, frames.substr(0, 0)};
  RecordView record;
  for (std::string_view rest = frames; takeRecord(rest, record); ++piece.count, ++piece.last) {
    const char* start = piece.frames.data();
    if (piece.count > 0 && static_cast<std::size_t>(rest.data() - start) > targetSize) {
      add(piece);
      start += piece.frames.size();
      piece.count = 0;
    }
    piece.frames = {start, rest.data()};
  }
  add(piece);
}

std::uint64_t checksumOf(std::string_view key, const SnapshotPart& part) {
  return checksumOfRow(key, {part.number, part.type, part.size, part.offset}, part.bytes);
}

void storeSnapshotPart(Connection& connection, std::string_view key, const SnapshotPart& part) {
  connection.query("insert into snapshots values ($1, $2, $3, $4, $5, $6, $7)",
                   {key, part.number, part.offset, bits(part.type), part.size,
                    bits(checksumOf(key, part)), part.bytes});
}

}  // namespace perdure::detail::pg
