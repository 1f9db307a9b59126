#include "perdure/journal/postgres/erasure.hpp"

#include "perdure/journal/postgres/tables.hpp"

namespace perdure::detail::pg {
namespace {

constexpr std::uint64_t actorsErasedAtOnce = 1000;

/// False if it has to be called again. Each change is a transaction of its own, since one that
/// locked the rows of several actors could deadlock with an append.
bool cutFirstRows(Connection& connection, std::string_view after, std::string_view last) {
  const Rows rows = connection.query(R"(
      select a.key, s.stream, s.trimmed, r.last_number, r.count, r.time, r.checksum, r.frames
      from actors a,
        lateral (values (0::bigint, a.trimmed_events), (1, a.trimmed_ledger)) s(stream, trimmed),
        lateral (select * from runs where key = a.key and stream = s.stream and s.trimmed > 0
                 order by last_number limit 1) r
      where a.key > $1 and a.key <= $2 and r.last_number - r.count < s.trimmed)",
                                     {after, last});
  bool complete = true;
  for (const Row row : rows) {
    const std::string_view key = row.bytes(0);
    const auto stream = static_cast<Stream>(row.number(1));
    const std::uint64_t trimmed = row.number(2);
    Transaction transaction(connection);
    if (row.number(3) <= trimmed) {
      // An append that trims a ledger misses a row that is being cut at that moment.
      connection.query("delete from runs where key = $1 and stream = $2 and last_number <= $3",
                       {key, numberOf(stream), trimmed});
      complete = false;
    } else {
      const RunRow run = RunRow::from(row, 3, key, stream, trimmed + 1);
      connection.query(
          R"(
          update runs set count = $4, checksum = $5, frames = $6
          where key = $1 and stream = $2 and last_number = $3 and count > $4)",
          {key, numberOf(stream), run.last, run.count, bits(run.checksum()), run.frames});
    }
    transaction.commit();
  }
  return complete;
}

}  // namespace

std::optional<std::string> eraseDeleted(Connection& connection, std::string_view after) {
  const Rows rows = connection.query(R"(
      select key from (select key from actors where key > $1 order by key limit $2) page
      order by key desc limit 1)",
                                     {after, actorsErasedAtOnce});
  if (rows.empty()) return std::nullopt;
  std::string last(rows.front().bytes(0));
  while (!cutFirstRows(connection, after, last)) {
  }
  return last;
}

}  // namespace perdure::detail::pg
