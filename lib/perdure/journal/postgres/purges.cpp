#include "perdure/journal/postgres/purges.hpp"

#include <xxhash.h>

#include <set>

namespace perdure::detail::pg {
namespace {

/// The first half of an advisory lock whose second half is the hash of an actor's key.
constexpr std::int64_t actorLock = 0x70657266;
/// Actors share this many locks, so that a commit of many purges fits the server's table of locks.
constexpr std::uint64_t actorLockCount = 256;

}  // namespace

void lockActors(Connection& connection, const std::vector<std::string_view>& keys) {
  const std::string& schema = connection.address().schema;
  const std::uint64_t first = XXH3_64bits(schema.data(), schema.size()) % (1U << 30);
  std::set<std::uint64_t> sorted;
  for (const std::string_view key : keys) {
    sorted.insert(first + XXH3_64bits(key.data(), key.size()) % actorLockCount);
  }
  Numbers locks;
  for (const std::uint64_t lock : sorted) locks.add(lock);
  if (locks.empty()) return;
  connection.query("select pg_advisory_xact_lock($1::int, lock::int) from unnest($2) lock",
                   {actorLock, locks});
}

void purgeActor(Connection& connection, std::string_view key, std::uint64_t upTo) {
  // A range that another node is joining to its own is left alone, and then merely lies beside
  // ours.
  connection.query(R"(
      with dead_runs as (delete from runs where key = $1 and stream = 0 and last_number <= $2),
      dead_snapshots as (delete from snapshots where key = $1),
      head as (update actors set trimmed_events = $2, purged = $2 where key = $1),
      dead_tags as (delete from tagged where key = $1 and number <= $2 returning tag, position),
      adjacent as (
        delete from purged_positions where ctid = any(array(
          select p.ctid from dead_tags d, lateral (
            select ctid from purged_positions
            where tag = d.tag and last_position = d.position - 1
               or tag = d.tag and first_position = d.position + 1
            for update skip locked) p))
        returning *),
      ranges as (
        select *, last_position - sum(last_position - first_position + 1)
                                  over (partition by tag order by last_position) as joined
        from (select * from adjacent union all select tag, position, position from dead_tags) r)
      insert into purged_positions
      select tag, min(first_position), max(last_position) from ranges group by tag, joined)",
                   {key, upTo});
}

std::vector<PositionRange> readPurgedPositions(Connection& connection, std::string_view tag,
                                               std::uint64_t after, std::size_t limit) {
  const Rows rows = connection.query(R"(
      select first_position, last_position from purged_positions
      where tag = $1 and last_position > $2 order by last_position limit $3)",
                                     {tag, after, limit});
  std::vector<PositionRange> ranges;
  for (const Row row : rows) ranges.push_back({row.number(0), row.number(1)});
  return ranges;
}

}  // namespace perdure::detail::pg
