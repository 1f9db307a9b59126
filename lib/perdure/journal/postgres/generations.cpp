#include "perdure/journal/postgres/generations.hpp"

namespace perdure::detail::pg {
namespace {

void storeBranch(Connection& connection, const Branch& branch) {
  connection.query("insert into generations values ($1, $2, $3)",
                   {branch.generation.number, bits(branch.generation.nonce), branch.time});
}

}  // namespace

Lineage readLineage(Connection& connection, const StoreInfo& store) {
  Lineage lineage{store.id};
  if (!store.hasLineage()) return lineage;
  const Rows rows = connection.query("select number, nonce, time from generations order by number");
  for (const Row row : rows) {
    if (row.number(0) != lineage.branches.size() + 1) {
      connection.refuse(ErrorCode::Corrupt, "its list of generations is damaged");
    }
    lineage.branches.push_back({{row.number(0), row.number(1)}, row.time(2)});
  }
  return lineage;
}

bool isCopy(Connection& connection, const StoreInfo& store) {
  return store.hasLineage() &&
         connection.query("select from store, here where home = place").empty();
}

Lineage beginGeneration(Connection& connection, const StoreInfo& store, Platform& platform) {
  evictNodes(
      connection,
      "it has been restored or copied, but a process has it open: stop every node, and try again");
  Lineage lineage = readLineage(connection, store);
  // This takes as long as there are actors.
  connection.setAnswerTimeout(std::nullopt);
  connection.query(R"(
      insert into branch_points
      select e.sequence, e.name, $1, e.last_number
      from (select 0, key, last_event from heads union all select 1, tag, last_position from tags)
           e(sequence, name, last_number)
      where e.last_number > coalesce((select max(b.last_number) from branch_points b
                                      where b.sequence = e.sequence and b.name = e.name), 0))",
                   {lineage.current().number});
  connection.setAnswerTimeout(connection.address().answerTimeout);
  lineage.branch(platform);
  storeBranch(connection, lineage.branches.back());
  connection.execute("update store set home = (select place from here)");
  return lineage;
}

void restoreLineage(Connection& connection, const Lineage& lineage) {
  connection.execute("delete from generations; delete from branch_points; delete from peer_stores");
  connection.query("update store set id = $1, home = null", {lineage.storeId});
  for (const Branch& branch : lineage.branches) storeBranch(connection, branch);
}

Provenance readProvenance(Connection& connection, const Lineage& lineage, Sequence sequence,
                          std::string_view name) {
  Provenance provenance{{}, lineage.current()};
  const Rows rows =
      connection.query(R"(
      select generation, last_number from branch_points
      where sequence = $1 and name = $2 and generation >= 0 and generation < $3
      order by generation)",
                       {static_cast<std::int64_t>(sequence), name, provenance.current.number});
  for (const Row row : rows) {
    provenance.ended.push_back({lineage.generation(row.number(0)), row.number(1)});
  }
  return provenance;
}

// It writes even if nothing changes, so that its commit waits for the synchronous standby to have
// what another node pinned.
std::string pinPeerStore(Connection& connection, std::string_view peer, std::string_view store,
                         bool replace) {
  const Rows rows = connection.query(R"(
      insert into peer_stores as p values ($1, $2)
      on conflict (peer) do update set store = case $3 when 1 then excluded.store else p.store end
      returning p.store)",
                                     {peer, store, std::int64_t{replace ? 1 : 0}});
  return std::string(rows.front().bytes(0));
}

}  // namespace perdure::detail::pg
