#include "perdure/journal/embedded/backup.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "perdure/journal/embedded/blocks/manifest.hpp"
#include "perdure/journal/embedded/lmdb/store.hpp"

namespace perdure::detail::blocks {
namespace {

void copyEntries(KeyValueStore& from, KeyValueStore& to, const ProgressCallback& progress) {
  const std::uint64_t total = from.usedBytes();
  const auto view = from.beginRead();
  Editor editor(to);
  editor.begin();
  std::uint64_t done = 0;
  putFormat(editor, readFormat(*view).lineage, std::nullopt);
  scan(*view, {}, Key(Table::Format).successor(), [&](const KeyValue& entry) {
    editor.putWhole(entry.key, entry.value, true);
    if (editor.written() < bulkCommitBytes) return true;
    done += editor.written();
    editor.commit();
    editor.begin();
    if (progress) progress(std::min(done, total), total);
    return true;
  });
  editor.commit();
  if (progress) progress(total, total);
}

}  // namespace

void backUpStore(KeyValueStore& store, const std::string& directory, JournalAccess access,
                 const ProgressCallback& progress) {
  try {
    if (!lmdb::isVacant(directory)) {
      throw StoreFailure(ErrorCode::Invalid, "that is not an empty directory");
    }
    // Twice the size, in case it is not LMDB that counted it.
    lmdb::UnfinishedStore copy(directory, 2 * store.usedBytes(), access);
    copyEntries(store, copy.store(), progress);
    copy.finish();
  } catch (const StoreFailure& failure) {
    throw StoreFailure(failure.error().code,
                       fmt::format("the backup to {} failed: {}", directory, failure.what()));
  }
}

}  // namespace perdure::detail::blocks
