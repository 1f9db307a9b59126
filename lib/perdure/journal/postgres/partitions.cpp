#include "perdure/journal/postgres/partitions.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "perdure/core/detail/invariant.hpp"
#include "perdure/core/detail/logger.hpp"
#include "perdure/journal/postgres/notifier.hpp"
#include "perdure/runtime/detail/run_on.hpp"

namespace perdure::detail::pg {
namespace {

Numbers idsOf(const std::vector<std::uint32_t>& partitions) {
  Numbers ids;
  for (const std::uint64_t id : partitions) ids.add(id);
  return ids;
}

}  // namespace

std::vector<std::uint64_t> lockHeld(Connection& connection, const SessionPool& sessions,
                                    const Numbers& ids) {
  invariant(connection.inTransaction(), "an epoch is checked in the transaction that it fences");
  // All who wait for several partitions lock them in this order.
  const Rows rows = connection.query(R"(
      select id, epoch, current_setting('fsync')::bool and current_setting('full_page_writes')::bool
      from partitions where id = any($1) and holder = $2 order by id for share)",
                                     {ids, sessions.holder()});
  // fsync and full_page_writes can be turned off while a session is open.
  if (!rows.empty() && rows.front().number(2) == 0) requireDurability(connection);
  std::vector<std::uint64_t> epochs(sessions.store().partitions);
  for (const Row row : rows) epochs.at(row.number(0)) = row.number(1);
  return epochs;
}

Error notHeld(std::string_view key) {
  return {ErrorCode::Fenced,
          fmt::format("this node does not hold the partition of {}, or lost it since the actor was "
                      "loaded",
                      toString(ActorKey(key)))};
}

PostgresLeases::PostgresLeases(SessionPool& sessions, Platform& platform, Logger& logger)
    : sessions_(sessions),
      logger_(logger),
      liveness_(sessions.holder()),
      thread_(platform.makeWorkers("perdure-lease", 1)) {}

Task<Result<LeaseView>> PostgresLeases::heartbeat(Heartbeat heartbeat) {
  return runOn(*thread_, [this, heartbeat = std::move(heartbeat)] {
    return attempt([&] {
      // An idle node would not notice otherwise that its appending session has ended.
      sessions_.use(slot_, [&](Connection&) { sessions_.confirmAppender(slot_); });
      LeaseView leases;
      sessions_.use(slot_,
                    [&](Connection& connection) { leases = runHeartbeat(connection, heartbeat); });
      return leases;
    });
  });
}

Task<Result<void>> PostgresLeases::leave() {
  return runOn(*thread_, [this] {
    return attempt([&] {
      sessions_.use(slot_, [&](Connection& connection) {
        Transaction transaction(connection);
        connection.query("delete from nodes where holder = $1", {sessions_.holder()});
        connection.query(R"(
            update partitions set holder = null where id = any(array(
              select id from partitions where holder = $1 order by id for update)))",
                         {sessions_.holder()});
        transaction.commit();
      });
    });
  });
}

/// Ends the leases of nodes on this machine whose processes are gone. Machines that were cloned
/// while they ran share a name, so a node counts as gone only if its session is closed as well.
void PostgresLeases::removeGone(Connection& connection) const {
  if (liveness_.machine().empty()) return;
  const Rows suspects = connection.query(
      "select holder from live_nodes where machine = $1 and holder not in (select id from "
      "sessions)",
      {liveness_.machine()});
  for (const Row suspect : suspects) {
    const std::int64_t holder = bits(suspect.number(0));
    if (!LivenessSocket::isGone(holder)) continue;
    connection.query(R"(
        delete from nodes where name = any(array(
          select name from nodes where holder = $1 for update skip locked)))",
                     {holder});
  }
}

/// False if another live node has the name.
bool PostgresLeases::renew(Connection& connection, const Heartbeat& heartbeat) {
  const auto micros = std::chrono::ceil<std::chrono::microseconds>(heartbeat.lease).count();
  const Rows renewed = connection.query(
      R"(
      insert into nodes as n (name, incarnation, holder, address, expires, machine)
      values ($1, $2, $3, $4, clock_timestamp() + $5 * interval '1 microsecond', $6)
      on conflict (name) do update
        set incarnation = excluded.incarnation, holder = excluded.holder,
            address = excluded.address, expires = excluded.expires, machine = excluded.machine,
            replaced = n.replaced and n.holder = $3
        where n.holder = $3 or n.expires <= clock_timestamp()
      returning 1)",
      {heartbeat.node, bits(heartbeat.incarnation), sessions_.holder(), heartbeat.address,
       std::int64_t{micros}, liveness_.machine()});
  if (renewed.empty()) return false;
  connection.query("select from partitions where holder = $1 order by id for key share",
                   {sessions_.holder()});
  return true;
}

void PostgresLeases::requestNodeName(Connection& connection, const Heartbeat& heartbeat) const {
  if (joined_) {
    connection.refuse(ErrorCode::Fenced, nameTaken(heartbeat.node).message);
  }
  connection.query("update nodes set replaced = true where name = $1 and not replaced",
                   {heartbeat.node});
}

void PostgresLeases::take(Connection& connection, const Numbers& ids) {
  invariant(connection.inTransaction(), "a partition stays locked while its holder is looked up");
  endStragglers(connection);
  // What is still locked is left for the next heartbeat, so that this one is never late.
  const Rows rows = connection.query(R"(
      select id from partitions
      where id = any($1) and (holder is null or holder = any(array(
        select holder from partitions except select holder from live_nodes except select $2)))
      for update skip locked)",
                                     {ids, sessions_.holder()});
  if (rows.empty()) return;
  Numbers locked;
  for (const Row row : rows) locked.add(row.number(0));
  // A holder may have renewed its lease after that statement began and before it had the lock.
  connection.query(R"(
      update partitions set holder = $2, epoch = epoch + 1
      where id = any($1) and (holder is null or holder not in (select holder from live_nodes)))",
                   {locked, sessions_.holder()});
}

/// Ends the transactions of holders whose leases have run out. A node that is paused within a COPY
/// holds its locks beyond every timeout of the server's.
void PostgresLeases::endStragglers(Connection& connection) {
  connection.execute("savepoint stragglers");
  const Result<void> ended = attempt([&] {
    connection.execute(R"(
        with stragglers as materialized (
          select s.pid from sessions s
          where s.id & ~1::bigint in (select holder from partitions
                                      except select holder from live_nodes)
            and s.pid in (select pid from pg_locks where locktype = 'transactionid'))
        select pg_terminate_backend(pid, 1000) from stragglers;
        release stragglers)");
  });
  if (ended) return;
  if (!connection.usable()) throw StoreFailure(ended.error().code, ended.error().message);
  connection.execute("rollback to stragglers");
  logger_.warning(fmt::format("could not end the transaction of a node whose lease ran out: {}",
                              ended.error().message));
}

LeaseView PostgresLeases::runHeartbeat(Connection& connection, const Heartbeat& heartbeat) {
  using namespace std::chrono_literals;
  endStalledListeners(connection);
  Transaction transaction(connection);
  // A node that is paused in here must lose its locks by the time that it loses its lease.
  const Duration longestPause = std::clamp<Duration>(heartbeat.lease / 2, 1s, 5s);
  connection.query("select set_config('idle_in_transaction_session_timeout', $1::text, true)",
                   {std::int64_t{longestPause / 1ms}});
  removeGone(connection);
  const bool named = renew(connection, heartbeat);
  if (!named) requestNodeName(connection, heartbeat);
  if (named && !heartbeat.release.empty()) {
    connection.query(R"(
        update partitions set holder = null where id = any(array(
          select id from partitions where id = any($1) and holder = $2 order by id for update)))",
                     {idsOf(heartbeat.release), sessions_.holder()});
  }
  if (named && !heartbeat.take.empty()) take(connection, idsOf(heartbeat.take));
  if (named && !joined_) {
    connection.execute(R"(
        delete from nodes where name = any(array(
          select name from nodes where expires < now() - interval '1 day' for update skip locked)))");
  }
  LeaseView leases = view(connection);
  transaction.commit();
  joined_ = named;
  return leases;
}

LeaseView PostgresLeases::view(Connection& connection) const {
  // One statement, so that every owner is among the nodes.
  const Rows rows = connection.query(R"(
      with live as materialized (select * from live_nodes)
      select null::bigint, name, incarnation, address, replaced from live
      union all
      select id, live.name, epoch, null, null from partitions left join live using (holder)
      order by 1, 2)");
  LeaseView leases;
  leases.partitions.resize(partitionCount());
  for (const Row row : rows) {
    if (row.isNull(0)) {
      leases.nodes.push_back({std::string(row.bytes(1)), row.number(2), std::string(row.bytes(3)),
                              row.number(4) != 0});
    } else {
      leases.partitions.at(row.number(0)) = {std::string(row.bytes(1)), row.number(2)};
    }
  }
  return leases;
}

}  // namespace perdure::detail::pg
