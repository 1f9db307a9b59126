#include "perdure/journal/embedded/lmdb/store.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <lmdb.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <optional>

#include "perdure/journal/embedded/lmdb/disk_claim.hpp"
#include "perdure/journal/embedded/lmdb/environment.hpp"
#include "perdure/journal/embedded/lmdb/log_file.hpp"
#include "perdure/journal/embedded/lmdb/pages.hpp"
#include "perdure/journal/embedded/lmdb/scrubber.hpp"

namespace perdure::detail::lmdb {
namespace {

class LmdbStore final : public KeyValueStore {
 public:
  /// `dataFile` is the name of the environment's file in the directory `name`.
  LmdbStore(std::string name, std::string_view dataFile, FileLocks lock,
            std::shared_ptr<Environment> environment, JournalAccess access = JournalAccess::Private)
      : name_(std::move(name)),
        access_(access),
        lock_(std::move(lock)),
        environment_(std::move(environment)),
        placement_(environment_->dataFile(), std::filesystem::path(name_) / dataFile),
        writes_(environment_->makeReusableWrite(placement_, [this] {
          if (disk_) disk_->noteFailure();
        })) {
    // Only the writer that holds the directory claims disk.
    if (!lock_.empty()) disk_.emplace(File(std::filesystem::path(name_) / dataFile, O_RDWR));
  }

  const std::string& name() const override { return name_; }
  FileIdentity identity() const override { return environment_->dataFile().identity(); }
  std::uint64_t notedEpoch() const override { return readEpochFile(name_); }
  void noteEpoch(std::uint64_t epoch) override { writeEpochFile(name_, epoch, access_); }
  std::unique_ptr<ReadTransaction> beginRead() override { return environment_->beginRead(); }
  WriteTransaction& beginWrite() override {
    writes_->abort();
    writes_->begin();
    if (disk_) {
      const auto [used, end] = environment_->extent();
      disk_->noteExtent(used, end);
    }
    return *writes_;
  }
  std::uint64_t usedBytes() override { return environment_->usedBytes(); }
  void checkStructure() override { environment_->checkPages(everyPage); }
  std::unique_ptr<Scrubber> makeScrubber() override {
    return makePageScrubber(environment_, name_);
  }
  void checkInPlace() const override { placement_.check(); }

  std::unique_ptr<LogFile> openLog(unsigned index, LogFile::Mode mode) override {
    return openLogFile(std::filesystem::path(placement_.path()).parent_path(), index, mode,
                       access_);
  }

  bool claimRoom(std::uint64_t bytes) override {
    const std::uint64_t end = environment_->extent().endOfPages;
    // LMDB does not use the last page of its map.
    const std::uint64_t map = environment_->mapSize() - largestPageSize;
    return disk_ && end <= map && bytes <= map - end && disk_->guarantee(end + bytes);
  }
  DiskRoom claimCapacity(std::uint64_t used) override {
    return disk_ ? disk_->claim(used) : DiskRoom::ForAnyWrite;
  }
  bool isDiskFull(std::uint64_t used) const override { return disk_ && disk_->isFull(used); }

 private:
  static constexpr std::uint64_t largestPageSize = 64 << 10;

  std::string name_;
  JournalAccess access_;
  FileLocks lock_;
  std::shared_ptr<Environment> environment_;
  Placement placement_;
  std::optional<DiskClaim> disk_;
  std::unique_ptr<Environment::ReusableWrite> writes_;
};

/// Even a deletion needs free pages, and not every free page fits every value; so the map is well
/// above what the store holds. It costs address space only.
std::uint64_t mapSizeFor(std::uint64_t capacity, std::uint64_t fileSize) {
  constexpr std::uint64_t grain = std::uint64_t{64} << 20;
  constexpr std::uint64_t largestCapacity = std::uint64_t{16} << 40;
  capacity = std::min(capacity, largestCapacity);
  return (std::max(3 * capacity, fileSize) / grain + 2) * grain;
}

std::filesystem::path directoryNamed(const std::string& name) {
  if (name.empty() || name.find('\0') != std::string::npos) {
    throw StoreFailure(ErrorCode::Invalid, "its path is empty or holds a zero byte");
  }
  return name;
}

std::shared_ptr<Environment> startUnfinished(const std::filesystem::path& directory,
                                             std::uint64_t capacity, JournalAccess access) {
  const std::filesystem::path path = directory / unfinishedFileName;
  std::error_code absent;
  std::filesystem::remove(path, absent);
  return std::make_shared<Environment>(path, MDB_NOSUBDIR | MDB_NOLOCK | MDB_NOSYNC,
                                       fileMode(access), mapSizeFor(capacity, 0));
}

/// Since a data file only ever appears whole, an empty one is known to have been truncated.
void finishUnfinished(const std::filesystem::path& directory, JournalAccess access) {
  const std::filesystem::path path = directory / unfinishedFileName;
  File(path, O_RDONLY).sync();
  if (findTraceOfStore(directory)) {
    // No crash may leave the new file beside the old one's log, or the directory without a trace.
    writeEpochFile(directory, 0, access);
    removeFile(directory / readersFileName);
    for (const std::string_view name : logFileNames) removeFile(directory / name);
    syncDirectory(directory);
  }
  if (std::rename(path.c_str(), (directory / dataFileName).c_str()) != 0) {
    throwFailure("put its file in place", errno);
  }
  // No crash may leave a trace of a store that never was, either.
  syncDirectory(directory);
}

/// Throws if `directory`, which has no data file, once had one.
void checkNoneIsLost(const std::filesystem::path& directory, ErrorCode code) {
  const std::optional<std::string> trace = findTraceOfStore(directory);
  if (!trace) return;
  throw StoreFailure(code, fmt::format("{} is missing, but {} shows that there was a journal: put "
                                       "the file back, restore a backup, or empty the directory to "
                                       "start a new one",
                                       dataFileName, *trace));
}

}  // namespace

Result<std::shared_ptr<KeyValueStore>> openForWriting(const std::string& directory,
                                                      std::uint64_t capacity,
                                                      JournalAccess access) {
  return attempt(directory, [&]() -> std::shared_ptr<KeyValueStore> {
    const std::filesystem::path path = directoryNamed(directory);
    makeDirectory(path, access);
    FileLocks lock = lockForWriting(path, access);
    if (!fileExists(path / dataFileName)) {
      checkNoneIsLost(path, ErrorCode::Corrupt);
      startUnfinished(path, 0, access);
      finishUnfinished(path, access);
    }
    lockDataFile(lock, path);
    // What a compaction that was killed has left.
    std::error_code absent;
    std::filesystem::remove(path / unfinishedFileName, absent);
    // Each time, since whoever created the file may have died before this.
    syncDirectory(path);
    const std::uint64_t size = File(path / dataFileName, O_RDONLY).size();
    return std::make_shared<LmdbStore>(directory, dataFileName, std::move(lock),
                                       Environment::share(path, mapSizeFor(capacity, size)),
                                       access);
  });
}

Result<std::shared_ptr<KeyValueStore>> openForReading(const std::string& directory,
                                                      Precedence precedence) {
  return attempt(directory, [&]() -> std::shared_ptr<KeyValueStore> {
    const std::filesystem::path path = directoryNamed(directory);
    if (!fileExists(path / dataFileName)) {
      checkNoneIsLost(path, ErrorCode::NotFound);
      throw StoreFailure(ErrorCode::NotFound, "there is no journal there: check the path");
    }
    return std::make_shared<LmdbStore>(directory, dataFileName, FileLocks(),
                                       Environment::share(path, 0, precedence));
  });
}

UnfinishedStore::UnfinishedStore(const std::string& directory, std::uint64_t capacity,
                                 JournalAccess access)
    : access_(access) {
  locked_.directory = directoryNamed(directory);
  locked_.created = makeDirectory(locked_.directory, access);
  locked_.lock = lockForWriting(locked_.directory, access);
  store_ = std::make_shared<LmdbStore>(directory, unfinishedFileName, FileLocks(),
                                       startUnfinished(locked_.directory, capacity, access));
}

void UnfinishedStore::finish() {
  store_.reset();
  finishUnfinished(locked_.directory, access_);
  writeEpochFile(locked_.directory, 0, access_);
  locked_.lock = {};
}

void UnfinishedStore::replace() {
  store_.reset();
  const std::filesystem::path from = locked_.directory / unfinishedFileName;
  const std::filesystem::path to = locked_.directory / dataFileName;
  const File file(from, O_RDONLY);
  struct stat old{};
  if (::stat(to.c_str(), &old) != 0 || ::fchown(file.descriptor(), old.st_uid, old.st_gid) != 0 ||
      ::fchmod(file.descriptor(), old.st_mode & 0777) != 0) {
    throwFailure("give its new file the permissions of the old", errno);
  }
  file.sync();
  const File alone = lockOutUsers(locked_.directory);
  if (std::rename(from.c_str(), to.c_str()) != 0) throwFailure("put its file in place", errno);
  syncDirectory(locked_.directory);
  locked_.lock = {};
}

UnfinishedStore::LockedDirectory::~LockedDirectory() {
  if (lock.empty()) return;
  std::error_code ignored;
  std::filesystem::remove(directory / unfinishedFileName, ignored);
  if (std::filesystem::exists(directory / dataFileName, ignored)) return;
  std::filesystem::remove(directory / writerFileName, ignored);
  if (created) std::filesystem::remove(directory, ignored);
}

}  // namespace perdure::detail::lmdb
