#include "perdure/journal/embedded/compaction.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "perdure/core/detail/propagate.hpp"
#include "perdure/journal/embedded/blocks/live_copy.hpp"
#include "perdure/journal/embedded/blocks/manifest.hpp"
#include "perdure/journal/embedded/lmdb/store.hpp"
#include "perdure/journal/embedded/log/log_writer.hpp"

namespace perdure::detail {
namespace {

struct stat statusOfDataFile(const std::filesystem::path& directory) {
  struct stat status{};
  if (::stat((directory / lmdb::dataFileName).c_str(), &status) != 0) {
    lmdb::throwFailure("examine its file", errno);
  }
  return status;
}

std::uint64_t sizeOfDataFile(const std::string& directory) {
  return static_cast<std::uint64_t>(statusOfDataFile(directory).st_size);
}

}  // namespace

Result<std::unique_ptr<BlockJournal>> openLmdbJournalForUpkeep(const std::string& directory,
                                                               Platform& platform, Logger& logger) {
  PERDURE_DO(lmdb::openForReading(directory));
  PERDURE_GET(const BlockJournalOptions options, attempt(directory, [&] {
                const struct stat status = statusOfDataFile(directory);
                if (status.st_uid != ::geteuid()) {
                  throw StoreFailure(ErrorCode::Invalid,
                                     "it belongs to another user: run this as that user");
                }
                BlockJournalOptions kept;
                kept.maxBytes = std::max(kept.maxBytes, sizeOfDataFile(directory));
                kept.reclaim = false;
                if ((status.st_mode & 077) != 0) kept.access = JournalAccess::Shared;
                return kept;
              }));
  return openLmdbJournal(directory, options, platform, logger);
}

Result<Compaction> compactLmdbJournal(const std::string& directory, Platform& platform,
                                      Logger& logger, const ProgressCallback& progress) {
  // A writer's opening leaves the store at home, with all that was acknowledged in its data file.
  PERDURE_GET(auto journal, openLmdbJournalForUpkeep(directory, platform, logger));
  PERDURE_GET(const std::uint64_t epoch,
              attempt(directory, [&] { return lmdb::readEpochFile(directory); }));
  journal.reset();
  return attempt(directory, [&] {
    const std::uint64_t before = sizeOfDataFile(directory);
    lmdb::UnfinishedStore copy(directory, before, JournalAccess::Private);
    lmdb::lockOutUsers(directory);  // only to fail before the work
    auto source = lmdb::openForReading(directory);
    if (!source) throw StoreFailure(source.error().code, source.error().message);
    if (blocks::readState(*(*source)->beginRead()).epoch != epoch) {
      throw StoreFailure(ErrorCode::Unavailable, "another program has just opened it: stop that");
    }
    // What damage hides from the copy would be lost for good.
    (*source)->checkStructure();
    blocks::copyLiveEntries(**source, copy.store(), copy.store().identity(), progress);
    wal::clearLog(**source);
    source->reset();
    copy.replace();
    return Compaction{before, sizeOfDataFile(directory)};
  });
}

}  // namespace perdure::detail
