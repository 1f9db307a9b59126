#include "perdure/journal/embedded/blocks/write_operations.hpp"

#include <map>

#include "perdure/journal/embedded/blocks/indexes.hpp"
#include "perdure/journal/embedded/blocks/purges.hpp"
#include "perdure/journal/embedded/blocks/snapshots.hpp"

namespace perdure::detail::blocks {

bool stageOperations(Editor& editor, ChainWriter& chains, std::string_view key, ActorHead& head,
                     std::string_view operations) {
  bool loosened = false;
  // An update replaces the one before, so only the last for each index is made (`workflow`).
  std::map<std::string_view, IndexUpdate> updates;
  for (WriteOperation operation; takeOperation(operations, operation);) {
    if (auto* update = std::get_if<IndexUpdate>(&operation)) {
      const std::string_view index = update->index;
      updates.insert_or_assign(index, std::move(*update));
      continue;
    }
    updates.clear();
    removeFromIndexes(editor, key);
    const std::uint64_t upTo = std::get<Purge>(operation).upTo;
    if (upTo == 0) continue;
    for (const std::uint64_t number : head.snapshots) {
      if (number != 0) loosened |= dropSnapshot(editor, key, number);
    }
    putPurgePoint(editor, key, upTo);
    chains.changeHead(head, key, {.trim = {upTo, 0}, .wake = {}, .snapshots = SnapshotNumbers{}});
  }
  for (const auto& [index, update] : updates) updateIndex(editor, key, update);
  return loosened;
}

}  // namespace perdure::detail::blocks
