#include "perdure/journal/embedded/backup.hpp"

#include <fmt/format.h>

#include "perdure/journal/embedded/blocks/live_copy.hpp"
#include "perdure/journal/embedded/lmdb/store.hpp"

namespace perdure::detail::blocks {

void backUpStore(KeyValueStore& store, const std::string& directory, JournalAccess access,
                 const ProgressCallback& progress) {
  try {
    if (!lmdb::isVacant(directory)) {
      throw StoreFailure(ErrorCode::Invalid, "that is not an empty directory");
    }
    // Twice the size, in case it is not LMDB that counted it.
    lmdb::UnfinishedStore copy(directory, 2 * store.usedBytes(), access);
    copyLiveEntries(store, copy.store(), std::nullopt, progress);
    copy.finish();
  } catch (const StoreFailure& failure) {
    throw StoreFailure(failure.error().code,
                       fmt::format("the backup to {} failed: {}", directory, failure.what()));
  }
}

}  // namespace perdure::detail::blocks
