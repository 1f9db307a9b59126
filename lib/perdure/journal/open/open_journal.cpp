#include "perdure/journal/open/open_journal.hpp"

#include <utility>

#include "perdure/core/detail/propagate.hpp"
#include "perdure/journal/archive/archive_checker.hpp"
#include "perdure/journal/postgres/postgres_journal.hpp"

namespace perdure::detail {

Result<std::unique_ptr<Journal>> openJournal(std::string address, BlockJournalOptions options,
                                             Platform& platform, Logger& logger) {
  if (isPostgresAddress(address)) {
    return options.readOnly ? openReadOnlyPostgresJournal(address, platform)
                            : openPostgresJournal(address, platform, logger);
  }
  PERDURE_DO(checkDirectoryAddress(address));
  PERDURE_GET(std::unique_ptr<Journal> journal,
              openLmdbJournal(std::move(address), options, platform, logger));
  return journal;
}

Result<std::unique_ptr<ArchiveSource>> openJournalSource(const std::string& address) {
  if (isPostgresAddress(address)) return openPostgresSource(address);
  PERDURE_DO(checkDirectoryAddress(address));
  return openLmdbSource(address);
}

Result<void> backUpSource(ArchiveSource& source, const std::string& directory,
                          const BlockJournalOptions& options, const ProgressCallback& progress) {
  std::uint64_t actors = 0;
  PERDURE_GET(const auto restorer,
              openLmdbRestorer(directory, options, [&] { progress(actors, 0); }));
  ArchiveChecker checker(*restorer);
  Selection everything;
  everything.parts = [&](ActorKey, const Head&) {
    ++actors;
    return Selection::Parts{};
  };
  return source.scan(everything, checker);
}

Result<Generation> branchJournal(const std::string& address, Platform& platform) {
  if (isPostgresAddress(address)) return branchPostgresJournal(address, platform);
  PERDURE_DO(checkDirectoryAddress(address));
  return branchLmdbJournal(address, platform);
}

}  // namespace perdure::detail
