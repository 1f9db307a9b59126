#include "perdure/journal/postgres/indexes.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include "perdure/core/detail/text.hpp"

namespace perdure::detail::pg {
namespace {

std::uint64_t checksumOfEntry(std::string_view index, std::string_view key, std::string_view actor,
                              std::string_view value) {
  std::uint64_t sum = 0;
  for (const std::string_view field : {index, key, actor, value}) {
    sum = XXH3_64bits_withSeed(field.data(), field.size(), sum);
  }
  return sum;
}

/// `row` has all the table's columns.
void checkEntry(Row row) {
  if (checksumOfEntry(row.bytes(0), row.bytes(1), row.bytes(2), row.bytes(3)) == row.number(4)) {
    return;
  }
  throw StoreFailure(ErrorCode::Corrupt,
                     fmt::format("the entry \"{}\" of index \"{}\" is damaged",
                                 printable(row.bytes(1)), printable(row.bytes(0))));
}

}  // namespace

void IndexUpdates::add(std::string_view actor, IndexUpdate update) {
  const std::pair place(actor, update.index);
  updates_.insert_or_assign(place, std::move(update));
}

void IndexUpdates::removeAll(std::string_view actor) {
  auto each = updates_.lower_bound({actor, {}});
  while (each != updates_.end() && each->first.first == actor) each = updates_.erase(each);
  removed_.push_back(actor);
}

void IndexUpdates::store(Connection& connection) const {
  if (!removed_.empty()) {
    Strings actors;
    for (const std::string_view actor : removed_) actors.add(actor);
    connection.query("delete from index_entries where actor = any($1)", {actors});
  }
  if (updates_.empty()) return;
  Strings actors;
  Strings names;
  CopyRows rows;
  for (const auto& [place, update] : updates_) {
    actors.add(place.first);
    names.add(place.second);
    addIndexRows(rows, place.first, update);
  }
  connection.query(R"(
      delete from index_entries where ctid = any(array(
        select e.ctid from unnest($1, $2) u(actor, name), lateral (
          select ctid from index_entries where actor = u.actor and name = u.name offset 0) e)))",
                   {actors, names});
  if (!rows.bytes().empty()) connection.copy(copyIndexEntries, rows);
}

void addIndexRows(CopyRows& rows, std::string_view actor, const IndexUpdate& update) {
  for (const std::string_view key : update.keys) {
    rows.add({update.index, key, actor, update.value,
              bits(checksumOfEntry(update.index, key, actor, update.value))});
  }
}

std::vector<IndexRow> readIndexRows(Connection& connection, const IndexRange& range,
                                    std::size_t limit) {
  const std::string end = range.end.empty() ? std::string(maxIndexKeySize + 1, '\xff') : range.end;
  const Rows rows = connection.query(R"(
      select * from index_entries
      where name = $1 and key >= $2 and (key, actor) > ($2, $3) and key < $4
      order by key, actor limit $5)",
                                     {range.index, range.afterKey, range.afterActor, end, limit});
  std::vector<IndexRow> found;
  for (const Row row : rows) {
    checkEntry(row);
    found.push_back(
        {std::string(row.bytes(1)), std::string(row.bytes(2)), std::string(row.bytes(3))});
  }
  return found;
}

void forEachIndexOf(Connection& connection, std::string_view actor,
                    const std::function<void(const IndexUpdate&)>& visit) {
  const Rows rows =
      connection.query("select * from index_entries where actor = $1 order by name, key", {actor});
  std::vector<IndexUpdate> updates;
  for (const Row row : rows) {
    checkEntry(row);
    if (updates.empty() || updates.back().index != row.bytes(0)) {
      updates.push_back({row.bytes(0), {}, row.bytes(3)});
    }
    updates.back().keys.push_back(row.bytes(1));
  }
  for (const IndexUpdate& update : updates) visit(update);
}

}  // namespace perdure::detail::pg
