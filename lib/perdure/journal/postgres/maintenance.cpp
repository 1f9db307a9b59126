#include "perdure/journal/postgres/maintenance.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "perdure/journal/postgres/partitions.hpp"
#include "perdure/journal/postgres/purges.hpp"
#include "perdure/journal/postgres/reads.hpp"

namespace perdure::detail::pg {
namespace {

void requireEpoch(std::string_view key, std::uint64_t held, std::uint64_t epoch) {
  if (held == 0 || held != epoch) throw StoreFailure(ErrorCode::Fenced, notHeld(key).message);
}

/// Refuses a fenced writer before it does the work, but locks nothing.
Head headOfHolder(Connection& connection, const SessionPool& sessions, std::string_view key,
                  std::uint64_t epoch) {
  const std::uint32_t partition = partitionOf(ActorKey(key), sessions.store().partitions);
  const Head head = readHead(connection, key, partition, sessions.holder());
  requireEpoch(key, head.epoch, epoch);
  return head;
}

/// Comes after the bulk of the work, so that a release of the partition need not wait for that.
void fence(Connection& connection, const SessionPool& sessions, std::string_view key,
           std::uint64_t epoch) {
  const std::uint32_t partition = partitionOf(ActorKey(key), sessions.store().partitions);
  Numbers ids;
  ids.add(std::uint64_t{partition});
  requireEpoch(key, lockHeld(connection, sessions, ids)[partition], epoch);
}

}  // namespace

void saveSnapshot(SessionPool& sessions, std::string_view key, std::uint64_t epoch,
                  const Snapshot& snapshot) {
  const std::string_view payload = snapshot.payload;
  const std::string name =
      fmt::format("snapshot {} of {}", snapshot.number, toString(ActorKey(key)));
  if (payload.size() > maxSnapshotSize) {
    throw StoreFailure(ErrorCode::TooLarge, fmt::format("{} has {} bytes, above the limit of {}",
                                                        name, payload.size(), maxSnapshotSize));
  }
  sessions.maintain([&](Connection& connection) {
    const Head head = headOfHolder(connection, sessions, key, epoch);
    if (snapshot.number == 0 || snapshot.number > head.last.events) {
      throw StoreFailure(
          ErrorCode::Invalid,
          fmt::format("{} is not of a stored event: the last is {}", name, head.last.events));
    }
    storeType(connection, *snapshot.type);
    Transaction transaction(connection);
    lockActors(connection, {key});
    const Rows purged = connection.query("select purged from actors where key = $1", {key});
    if (snapshot.number <= purged.front().number(0)) return;
    connection.query("delete from snapshots where key = $1 and number = $2",
                     {key, snapshot.number});
    SnapshotPart part{snapshot.number, snapshot.type->fingerprint(), payload.size(), 0, {}};
    do {
      part.bytes = payload.substr(part.offset, archiveItemSize);
      storeSnapshotPart(connection, key, part);
      part.offset += part.bytes.size();
    } while (part.offset < part.size);
    connection.query(R"(
        delete from snapshots
        where key = $1 and number < (select older_snapshot from heads where key = $1))",
                     {key});
    fence(connection, sessions, key, epoch);
    transaction.commit();
  });
}

void deleteEvents(SessionPool& sessions, std::string_view key, std::uint64_t epoch,
                  std::uint64_t upTo) {
  sessions.maintain([&](Connection& connection) {
    const Head head = headOfHolder(connection, sessions, key, epoch);
    const std::uint64_t trimmed = std::min(upTo, head.last.events);
    if (trimmed <= head.trimmed.events) return;
    Transaction transaction(connection);
    lockActors(connection, {key});
    connection.query(R"(
        with dead_runs as (
          delete from runs
          where key = $1 and stream = 0 and last_number > $2 and last_number <= $3),
        dead_tags as (delete from tagged where key = $1 and number > $2 and number <= $3)
        delete from snapshots where key = $1 and number < $3)",
                     {key, head.trimmed.events, trimmed});
    fence(connection, sessions, key, epoch);
    connection.query("update actors set trimmed_events = $2 where key = $1 and trimmed_events < $2",
                     {key, trimmed});
    transaction.commit();
  });
}

}  // namespace perdure::detail::pg
