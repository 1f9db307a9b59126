// The table `index_entries`, which has a row for each key that an actor has in an index. These
// functions throw.
#pragma once

#include <functional>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "perdure/journal/detail/operations.hpp"
#include "perdure/journal/postgres/tables.hpp"

namespace perdure::detail::pg {

/// The updates of one commit, of which only each actor's last for each index counts. It views what
/// it is given.
class IndexUpdates {
 public:
  void add(std::string_view actor, IndexUpdate update);
  /// Drops the actor's updates so far, and has its stored entries deleted.
  void removeAll(std::string_view actor);
  void store(Connection& connection) const;

 private:
  /// By actor and index.
  std::map<std::pair<std::string_view, std::string_view>, IndexUpdate> updates_;
  std::vector<std::string_view> removed_;
};

void addIndexRows(CopyRows& rows, std::string_view actor, const IndexUpdate& update);
inline constexpr Sql copyIndexEntries = "copy index_entries from stdin (format binary)";

std::vector<IndexRow> readIndexRows(Connection& connection, const IndexRange& range,
                                    std::size_t limit);
/// Calls `visit` with what the actor has in each index, in the order of their names.
void forEachIndexOf(Connection& connection, std::string_view actor,
                    const std::function<void(const IndexUpdate&)>& visit);

}  // namespace perdure::detail::pg
