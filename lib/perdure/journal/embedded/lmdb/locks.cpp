#include "perdure/journal/embedded/lmdb/locks.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <lmdb.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <mutex>
#include <set>

namespace perdure::detail::lmdb {
namespace {

/// What LMDB gives a table of 126 readers.
constexpr off_t readerTableSize = 8192;

/// A flock belongs to the open file, which a forked child shares. So that the child of a killed
/// process keeps no lock, it closes these files as it starts. The locks of fcntl are not inherited,
/// but the process loses them whenever any part of it closes the file, as after copying it.
struct LockedFiles {
  /// Never destroyed, since a journal may be closed, or a child forked, as the program exits.
  static LockedFiles& all() {
    static LockedFiles* const files = [] {
      ::pthread_atfork([] { all().mutex.lock(); }, [] { all().mutex.unlock(); },
                       [] {
                         for (File* file : all().files) *file = {};
                         all().mutex.unlock();
                       });
      return new LockedFiles;
    }();
    return *files;
  }

  std::mutex mutex;
  std::set<File*> files;
};

[[noreturn]] void refuseWriter(const std::filesystem::path& locked) {
  const bool read = FileLocks().tryAdd(FileLocks::Mode::Shared, locked, O_RDONLY);
  throw StoreFailure(ErrorCode::Unavailable,
                     read ? "it is being read by a program that cannot write to its directory: "
                            "wait for that program, or stop it"
                          : "it is already open for writing: stop the program that has it, or "
                            "choose another directory");
}

/// With a lock of the open file that is apart from its flock. Gives 0, or an errno.
int lockFirstByte(const File& file, short type) {
  struct flock range{};
  range.l_type = type;
  range.l_len = 1;
  return ::fcntl(file.descriptor(), F_OFD_SETLK, &range) == 0 ? 0 : errno;
}

}  // namespace

class FileLocks::Held {
 public:
  Held(const std::filesystem::path& path, int flags, mode_t permissions) {
    const std::scoped_lock lock(LockedFiles::all().mutex);
    file_ = File(path, flags, permissions);
    LockedFiles::all().files.insert(&file_);
  }
  Held(const Held&) = delete;
  Held& operator=(const Held&) = delete;
  ~Held() {
    const std::scoped_lock lock(LockedFiles::all().mutex);
    // Closing is not enough while a child that was made without fork() has the file open.
    if (owner_ == ::getpid()) ::flock(file_.descriptor(), LOCK_UN);
    LockedFiles::all().files.erase(&file_);
  }

  int descriptor() const { return file_.descriptor(); }

 private:
  File file_;
  pid_t owner_ = ::getpid();
};

FileLocks::FileLocks() = default;
FileLocks::FileLocks(FileLocks&& other) noexcept = default;
FileLocks& FileLocks::operator=(FileLocks&& other) noexcept = default;
FileLocks::~FileLocks() = default;

bool FileLocks::tryAdd(Mode mode, const std::filesystem::path& path, int flags,
                       mode_t permissions) {
  auto file = std::make_unique<Held>(path, flags, permissions);
  if (::flock(file->descriptor(), (mode == Mode::Shared ? LOCK_SH : LOCK_EX) | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) throwFailure("lock it", errno);
    return false;
  }
  held_.push_back(std::move(file));
  return true;
}

FileLocks lockForWriting(const std::filesystem::path& directory, JournalAccess access) {
  FileLocks locks;
  const std::filesystem::path path = directory / writerFileName;
  if (!locks.tryAdd(FileLocks::Mode::Exclusive, path, O_RDWR | O_CREAT, fileMode(access))) {
    refuseWriter(path);
  }
  return locks;
}

void lockDataFile(FileLocks& locks, const std::filesystem::path& directory) {
  const std::filesystem::path path = directory / dataFileName;
  if (!locks.tryAdd(FileLocks::Mode::Exclusive, path, O_RDWR)) refuseWriter(path);
}

FileLocks lockOutWriters(const std::filesystem::path& directory, int cause) {
  FileLocks locks;
  // A writer of format version 1 locks only its own file.
  const std::filesystem::path writer = directory / writerFileName;
  if ((::faccessat(AT_FDCWD, writer.c_str(), R_OK, AT_EACCESS) != 0 ||
       locks.tryAdd(FileLocks::Mode::Shared, writer, O_RDONLY)) &&
      locks.tryAdd(FileLocks::Mode::Shared, directory / dataFileName, O_RDONLY)) {
    return locks;
  }
  throw StoreFailure(
      ErrorCode::Unavailable,
      fmt::format("it is open for writing, and a reader beside a writer must be able to write to "
                  "{} ({}): read it as its owner and through a writable mount, or stop the writer",
                  readersFileName, mdb_strerror(cause)));
}

File openAsUser(const std::filesystem::path& directory) {
  const std::filesystem::path path = directory / dataFileName;
  File data(path, O_RDONLY);
  // Where there are no such locks, there is no compaction either.
  if (lockFirstByte(data, F_RDLCK) != EAGAIN &&
      data.deviceAndInode() == File(path, O_RDONLY).deviceAndInode()) {
    return data;
  }
  throw StoreFailure(ErrorCode::Unavailable, "its file is just being replaced: try again");
}

File lockOutUsers(const std::filesystem::path& directory) {
  File data(directory / dataFileName, O_RDWR);
  const int code = lockFirstByte(data, F_WRLCK);
  if (code == 0) return data;
  if (code != EAGAIN) throwFailure("lock it", code);
  throw StoreFailure(ErrorCode::Unavailable,
                     "another program has it open: stop that program, or wait for it");
}

int prepareReaderTable(const std::filesystem::path& directory, mode_t permissions) {
  const int table =
      ::open((directory / readersFileName).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, permissions);
  if (table < 0) return errno;
  struct stat status{};
  int code = ::fstat(table, &status) == 0 ? 0 : errno;
  const off_t size = status.st_size == 0 ? readerTableSize : status.st_size;
  if (code == 0 && status.st_blocks * 512 < size) {
    do {
      code = ::posix_fallocate(table, 0, size);
    } while (code == EINTR);
  }
  ::close(table);
  // Where nothing can be allocated ahead, the table is as good as it can be made.
  return code == EOPNOTSUPP || code == EINVAL ? 0 : code;
}

}  // namespace perdure::detail::lmdb
