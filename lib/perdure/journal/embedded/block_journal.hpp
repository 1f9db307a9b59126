// The embedded journal: a log of blocks in a key-value store. See docs/storage-format.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "perdure/journal/detail/journal.hpp"
#include "perdure/journal/journal_access.hpp"

namespace perdure::detail {

class ArchiveSink;
class ArchiveSource;
class KeyValueStore;
class Logger;
class Platform;

/// None of these is stored, so each may change from one opening to the next.
struct BlockLogOptions {
  /// The soft size limit: from here on `checkRoom` says Full.
  std::uint64_t maxBytes = std::uint64_t{16} << 30;
  /// Room above `maxBytes`. Ordinary writes in flight may use half of it, writes that drain and
  /// snapshots all of it. Unless set, an eighth of `maxBytes` and at least 4 MiB.
  std::optional<std::uint64_t> reserveBytes = std::nullopt;
  /// The default fills eight LMDB pages. A larger record gets a block to itself.
  std::size_t blockSize = (std::size_t{32} << 10) - 16;
  /// A checkpoint begins after this many bytes of blocks, or once this many heads are in memory.
  /// The two bound the journal's memory and the time that opening takes.
  std::uint64_t checkpointBytes = std::uint64_t{64} << 20;
  std::size_t checkpointHeads = std::size_t{128} << 10;
  /// Roughly how much background work one commit takes on, if its writes call for no more.
  std::size_t sliceBytes = std::size_t{256} << 10;
  /// Whether the space of deleted records is used again.
  bool reclaim = true;
  /// Less dead space than this is left alone, unless the store is full.
  std::uint64_t reclaimSlack = std::uint64_t{4} << 20;
  /// Changes nothing and takes no lock, so it works beside a writer in another process.
  bool readOnly = false;
  unsigned readerThreads = 2;
  /// For the journal's own files, and for those of its backups.
  JournalAccess access = JournalAccess::Private;

  std::uint64_t reserve() const;
  /// The limit and the reserve together.
  std::uint64_t capacity() const;
};

struct VerifyReport {
  struct Problem {
    /// The ActorKey of the actor affected; empty if the damage is not one actor's.
    std::string key;
    std::string message;
  };
  static constexpr std::size_t maxProblems = 10'000;

  std::uint64_t blocks = 0;
  std::uint64_t actors = 0;
  /// Events and ledger records that are not deleted.
  std::uint64_t records = 0;
  std::uint64_t snapshots = 0;
  /// The first `maxProblems`. Empty if the store is sound.
  std::vector<Problem> problems;
};

/// The calls that it adds to Journal block, so make them off any scheduler.
class BlockJournal : public Journal {
 public:
  /// Hears how much is done, out of about how much.
  using Progress = std::function<void(std::uint64_t done, std::uint64_t total)>;

  /// Lets a read-only journal see what was committed since it was opened or last refreshed, and
  /// wakes those who wait for events. False if there was nothing new.
  virtual Result<bool> refresh() = 0;

  /// Checks every checksum, chain and index in one consistent view. Damage is in the report.
  virtual Result<VerifyReport> verify(const Progress& progress) = 0;

  /// Writes a consistent, compact and synced LMDB journal into `directory`, which must be empty or
  /// missing.
  virtual Result<void> backup(const std::string& directory, const Progress& progress = {}) = 0;
};

/// These two block, and create the store if there is none and `options.readOnly` is not set.
/// `platform` and `logger` outlive the journal.
Result<std::unique_ptr<BlockJournal>> openBlockJournal(std::shared_ptr<KeyValueStore> store,
                                                       BlockLogOptions options, Platform& platform,
                                                       Logger& logger);
Result<std::unique_ptr<BlockJournal>> openLmdbJournal(const std::string& directory,
                                                      BlockLogOptions options, Platform& platform,
                                                      Logger& logger);

/// As `branchJournal`.
Result<Generation> branchLmdbJournal(const std::string& directory, Platform& platform);

/// The LMDB journal as an archive, and a sink that restores one (see archive.hpp).
Result<std::unique_ptr<ArchiveSource>> openLmdbSource(const std::string& directory);
Result<std::unique_ptr<ArchiveSink>> openLmdbRestorer(const std::string& directory,
                                                      const BlockLogOptions& options = {});

}  // namespace perdure::detail
