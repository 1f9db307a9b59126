#include "perdure/journal/embedded/blocks/write_operations.hpp"

#include "perdure/journal/embedded/blocks/indexes.hpp"
#include "perdure/journal/embedded/blocks/purges.hpp"
#include "perdure/journal/embedded/blocks/snapshots.hpp"

namespace perdure::detail::blocks {

bool stageOperations(Editor& editor, ChainWriter& chains, std::string_view key, ActorHead& head,
                     std::string_view operations) {
  bool loosened = false;
  for (WriteOperation operation; takeOperation(operations, operation);) {
    if (const auto* update = std::get_if<IndexUpdate>(&operation)) {
      updateIndex(editor, key, *update);
      continue;
    }
    removeFromIndexes(editor, key);
    const std::uint64_t upTo = std::get<Purge>(operation).upTo;
    if (upTo == 0) continue;
    for (const std::uint64_t number : head.snapshots) {
      if (number != 0) loosened |= dropSnapshot(editor, key, number);
    }
    putPurgePoint(editor, key, upTo);
    chains.changeHead(head, key, {.trim = {upTo, 0}, .wake = {}, .snapshots = SnapshotNumbers{}});
  }
  return loosened;
}

}  // namespace perdure::detail::blocks
