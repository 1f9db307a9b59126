#include "perdure/journal/detail/postgres/partitions.hpp"

#include <fmt/core.h>

#include <utility>

#include "perdure/core/detail/logger.hpp"
#include "perdure/runtime/detail/run_on.hpp"

namespace perdure::detail::pg {
namespace {

Numbers idsOf(const std::vector<std::uint32_t>& partitions) {
  Numbers ids;
  for (const std::uint64_t id : partitions) ids.add(id);
  return ids;
}

}  // namespace

std::vector<std::uint64_t> lockHeld(Connection& connection, const Link& link, const Numbers& ids) {
  // All who wait for several partitions lock them in this order.
  const Rows rows = connection.query(R"(
      select id, epoch, current_setting('fsync')::bool and current_setting('full_page_writes')::bool
      from partitions where id = any($1) and holder = $2 order by id for share)",
                                     {ids, link.holder()});
  // These two can change under an open session.
  if (!rows.empty() && rows.front().number(2) == 0) requireDurability(connection);
  std::vector<std::uint64_t> epochs(link.store().partitions);
  for (const Row row : rows) epochs.at(row.number(0)) = row.number(1);
  return epochs;
}

Error notHeld(std::string_view key) {
  return {ErrorCode::Fenced,
          fmt::format("this node does not hold the partition of {}, or lost it since the actor was "
                      "loaded",
                      toString(ActorKey(key)))};
}

PostgresLeases::PostgresLeases(Link& link, Platform& platform, Logger& logger)
    : link_(link), logger_(logger), thread_(platform.makeWorkers("perdure-lease", 1)) {}

Task<Result<LeaseView>> PostgresLeases::heartbeat(Heartbeat heartbeat) {
  return runOn(*thread_, [this, heartbeat = std::move(heartbeat)] {
    return attempt([&] {
      // Other nodes take this one for dead while the server lacks its appending session.
      link_.use(slot_, [&](Connection&) { link_.confirmAppender(slot_); });
      LeaseView leases;
      link_.use(slot_, [&](Connection& connection) { leases = beat(connection, heartbeat); });
      return leases;
    });
  });
}

Task<Result<void>> PostgresLeases::leave() {
  return runOn(*thread_, [this] {
    return attempt([&] {
      link_.use(slot_, [&](Connection& connection) {
        Transaction transaction(connection);
        connection.query("delete from nodes where holder = $1", {link_.holder()});
        connection.query(R"(
            update partitions set holder = null where id = any(array(
              select id from partitions where holder = $1 order by id for update)))",
                         {link_.holder()});
        transaction.commit();
      });
    });
  });
}

void PostgresLeases::renew(Connection& connection, const Heartbeat& heartbeat) {
  const auto micros = std::chrono::ceil<std::chrono::microseconds>(heartbeat.lease).count();
  const Rows renewed = connection.query(
      R"(
      insert into nodes as n
      values ($1, $2, $3, $4, clock_timestamp() + $5 * interval '1 microsecond',
              pg_postmaster_start_time())
      on conflict (name) do update
        set incarnation = excluded.incarnation, holder = excluded.holder,
            address = excluded.address, expires = excluded.expires,
            server_started = excluded.server_started
        where $6 = 0 or n.holder = $3 or not exists (select from live_nodes where name = $1)
      returning 1)",
      {heartbeat.node, bits(heartbeat.incarnation), link_.holder(), heartbeat.address,
       std::int64_t{micros}, std::int64_t{joined_ ? 1 : 0}});
  if (renewed.empty()) {
    connection.refuse(ErrorCode::Fenced,
                      fmt::format("another process has joined as node {}: give each node a name of "
                                  "its own",
                                  heartbeat.node));
  }
}

/// A node that is paused within a COPY holds its locks beyond every timeout of the server's.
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

LeaseView PostgresLeases::beat(Connection& connection, const Heartbeat& heartbeat) {
  Transaction transaction(connection);
  renew(connection, heartbeat);
  if (!heartbeat.release.empty()) {
    connection.query(R"(
        update partitions set holder = null where id = any(array(
          select id from partitions where id = any($1) and holder = $2 order by id for update)))",
                     {idsOf(heartbeat.release), link_.holder()});
  }
  if (!heartbeat.take.empty()) {
    endStragglers(connection);
    // What is still locked is left for the next heartbeat, so that this one is never late. The
    // holders are fixed first, so that a partition that another node takes meanwhile is left too.
    connection.query(R"(
        update partitions set holder = $2, epoch = epoch + 1 where id = any(array(
          select id from partitions
          where id = any($1) and (holder is null or holder = any(array(
            select holder from partitions except select holder from live_nodes except select $2)))
          for update skip locked)))",
                     {idsOf(heartbeat.take), link_.holder()});
  }
  if (!joined_) {
    connection.execute(R"(
        delete from nodes where name = any(array(
          select name from nodes where expires < now() - interval '1 day' for update skip locked)))");
  }
  LeaseView leases = view(connection);
  transaction.commit();
  joined_ = true;
  return leases;
}

LeaseView PostgresLeases::view(Connection& connection) const {
  // One statement, so that every owner is among the nodes.
  const Rows rows = connection.query(R"(
      with live as materialized (select * from live_nodes)
      select null::bigint, name, incarnation, address from live
      union all
      select id, live.name, epoch, null from partitions left join live using (holder)
      order by 1, 2)");
  LeaseView leases;
  leases.partitions.resize(partitionCount());
  for (const Row row : rows) {
    if (row.isNull(0)) {
      leases.nodes.push_back({std::string(row.bytes(1)), row.number(2), std::string(row.bytes(3))});
    } else {
      leases.partitions.at(row.number(0)) = {std::string(row.bytes(1)), row.number(2)};
    }
  }
  return leases;
}

}  // namespace perdure::detail::pg
