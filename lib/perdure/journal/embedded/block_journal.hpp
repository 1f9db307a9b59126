// The embedded journal: a commit log in front of blocks in a key-value store. See
// docs/storage-format.md.
#pragma once

#include <memory>
#include <string>

#include "perdure/journal/archive/verify_report.hpp"
#include "perdure/journal/detail/journal.hpp"
#include "perdure/journal/embedded/options.hpp"

namespace perdure::detail {

class ArchiveSink;
class ArchiveSource;
class KeyValueStore;
class Logger;
class Platform;

/// The functions declared here block the thread, so call them off any scheduler.
class BlockJournal : public Journal {
 public:
  /// Checks every checksum, chain and index in one consistent view. Damage is in the report.
  virtual Result<VerifyReport> verify(const ProgressCallback& progress) = 0;

  /// Writes a consistent, compact and synced LMDB journal into `directory`, which must be missing,
  /// or empty but for `lost+found`. It leaves out all that is deleted, and fails on damage.
  /// `progress` may end it by throwing StoreFailure.
  virtual Result<void> backup(const std::string& directory,
                              const ProgressCallback& progress = {}) = 0;
};

/// These two block, and create the store if there is none and `options.readOnly` is not set.
/// `platform` and `logger` outlive the journal.
Result<std::unique_ptr<BlockJournal>> openBlockJournal(std::shared_ptr<KeyValueStore> store,
                                                       BlockJournalOptions options,
                                                       Platform& platform, Logger& logger);
Result<std::unique_ptr<BlockJournal>> openLmdbJournal(const std::string& directory,
                                                      BlockJournalOptions options,
                                                      Platform& platform, Logger& logger);

/// As `branchJournal`.
Result<Generation> branchLmdbJournal(const std::string& directory, Platform& platform);

/// The LMDB journal as an archive, and a sink that restores one (see archive.hpp). `eachItem` may
/// end the restore by throwing StoreFailure.
Result<std::unique_ptr<ArchiveSource>> openLmdbSource(const std::string& directory);
Result<std::unique_ptr<ArchiveSink>> openLmdbRestorer(const std::string& directory,
                                                      const BlockJournalOptions& options = {},
                                                      std::function<void()> eachItem = {});

}  // namespace perdure::detail
