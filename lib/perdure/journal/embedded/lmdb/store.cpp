#include "perdure/journal/embedded/lmdb/store.hpp"

#include <fcntl.h>
#include <lmdb.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

#include "perdure/journal/embedded/lmdb/environment.hpp"
#include "perdure/journal/embedded/lmdb/pages.hpp"

namespace perdure::detail::lmdb {
namespace {

class LmdbStore final : public KeyValueStore {
 public:
  LmdbStore(std::string name, File lock, std::shared_ptr<Environment> environment,
            JournalAccess access = JournalAccess::Private)
      : name_(std::move(name)),
        access_(access),
        lock_(std::move(lock)),
        environment_(std::move(environment)),
        writes_(environment_->makeReusableWrite()) {}

  const std::string& name() const override { return name_; }
  FileIdentity identity() const override { return environment_->dataFile().identity(); }
  std::uint64_t notedEpoch() const override { return readEpochFile(name_); }
  void noteEpoch(std::uint64_t epoch) override { writeEpochFile(name_, epoch, access_); }
  std::unique_ptr<ReadTransaction> beginRead() override { return environment_->beginRead(); }
  WriteTransaction& beginWrite() override {
    writes_->abort();
    writes_->begin();
    return *writes_;
  }
  std::uint64_t usedBytes() override { return environment_->usedBytes(); }
  void checkStructure() override { environment_->checkPages(everyPage); }

 private:
  std::string name_;
  JournalAccess access_;
  File lock_;
  std::shared_ptr<Environment> environment_;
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
void finishUnfinished(const std::filesystem::path& directory) {
  const std::filesystem::path path = directory / unfinishedFileName;
  File(path, O_RDONLY).sync();
  std::error_code absent;
  std::filesystem::remove(directory / readersFileName, absent);
  removeEpochFiles(directory);
  if (std::rename(path.c_str(), (directory / dataFileName).c_str()) != 0) {
    throwFailure("put its file in place", errno);
  }
}

}  // namespace

Result<std::shared_ptr<KeyValueStore>> openForWriting(const std::string& directory,
                                                      std::uint64_t capacity,
                                                      JournalAccess access) {
  return attempt(directory, [&]() -> std::shared_ptr<KeyValueStore> {
    const std::filesystem::path path = directoryNamed(directory);
    makeDirectory(path, access);
    File lock = lockForWriting(path, access);
    if (!fileExists(path / dataFileName)) {
      startUnfinished(path, 0, access);
      finishUnfinished(path);
    }
    // Each time, since whoever created the file may have died before this.
    syncDirectory(path);
    const std::uint64_t size = File(path / dataFileName, O_RDONLY).size();
    return std::make_shared<LmdbStore>(
        directory, std::move(lock), Environment::share(path, mapSizeFor(capacity, size)), access);
  });
}

Result<std::shared_ptr<KeyValueStore>> openForReading(const std::string& directory) {
  return attempt(directory, [&]() -> std::shared_ptr<KeyValueStore> {
    const std::filesystem::path path = directoryNamed(directory);
    if (!fileExists(path / dataFileName)) {
      throw StoreFailure(ErrorCode::NotFound, "there is no journal there: check the path");
    }
    return std::make_shared<LmdbStore>(directory, File(), Environment::share(path, 0));
  });
}

UnfinishedStore::UnfinishedStore(const std::string& directory, std::uint64_t capacity,
                                 JournalAccess access) {
  locked_.directory = directoryNamed(directory);
  locked_.created = makeDirectory(locked_.directory, access);
  locked_.lock = lockForWriting(locked_.directory, access);
  store_ = std::make_shared<LmdbStore>(directory, File(),
                                       startUnfinished(locked_.directory, capacity, access));
}

void UnfinishedStore::finish() {
  store_.reset();
  finishUnfinished(locked_.directory);
  syncDirectory(locked_.directory);
  locked_.lock = {};
}

UnfinishedStore::LockedDirectory::~LockedDirectory() {
  if (lock.descriptor() < 0) return;
  std::error_code ignored;
  std::filesystem::remove(directory / unfinishedFileName, ignored);
  if (std::filesystem::exists(directory / dataFileName, ignored)) return;
  std::filesystem::remove(directory / writerFileName, ignored);
  if (created) std::filesystem::remove(directory, ignored);
}

}  // namespace perdure::detail::lmdb
