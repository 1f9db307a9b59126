#include "perdure/journal/detail/lmdb/files.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <lmdb.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "perdure/journal/detail/key_value.hpp"

namespace perdure::detail::lmdb {
namespace {

struct Diagnosis {
  ErrorCode code;
  std::string_view advice;
};

Diagnosis diagnose(int code) {
  switch (code) {
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
      return {ErrorCode::Full, "; free some disk space"};
    case MDB_MAP_FULL:
      return {ErrorCode::Full, "; raise the size limit, or end a reader that has stalled"};
    case EACCES:
    case EPERM:
    case EROFS:
      return {ErrorCode::Invalid, "; the directory and its files must be writable"};
    case ENOTDIR:
    case EISDIR:
    case EEXIST:
    case ENAMETOOLONG:
      return {ErrorCode::Invalid, "; a journal is a directory"};
    case ENOENT:
      return {ErrorCode::NotFound, ""};
    case ENOMEM:
      return {ErrorCode::Unavailable, "; lower the size limit, or raise ulimit -v"};
    case MDB_MAP_RESIZED:
      return {ErrorCode::Unavailable, "; its size limit was raised, so open it again"};
    case MDB_INVALID:
    case MDB_VERSION_MISMATCH:
      return {ErrorCode::Invalid,
              "; if another version of LMDB wrote it, convert it with that version's mdb_dump "
              "and this one's mdb_load"};
    case MDB_CORRUPTED:
    case MDB_PAGE_NOTFOUND:
    case MDB_KEYEXIST:
    case MDB_INCOMPATIBLE:
    case MDB_CURSOR_FULL:
      return {ErrorCode::Corrupt, "; the file is damaged, so restore a backup"};
    default:
      return {ErrorCode::Unavailable, ""};
  }
}

struct stat statusOf(int descriptor) {
  struct stat status{};
  if (::fstat(descriptor, &status) != 0) throwFailure("examine its file", errno);
  return status;
}

}  // namespace

void throwFailure(std::string_view action, int code) {
  const Diagnosis diagnosis = diagnose(code);
  throw StoreFailure(diagnosis.code,
                     fmt::format("cannot {}: {}{}", action, mdb_strerror(code), diagnosis.advice));
}

File::File(const std::filesystem::path& path, int flags)
    : descriptor_(::open(path.c_str(), flags | O_CLOEXEC, 0666)) {
  if (const int code = errno; descriptor_ < 0) throwFailure("open " + path.string(), code);
}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

std::uint64_t File::size() const {
  return static_cast<std::uint64_t>(statusOf(descriptor_).st_size);
}

std::pair<std::uint64_t, std::uint64_t> File::identity() const {
  const struct stat status = statusOf(descriptor_);
  return {status.st_dev, status.st_ino};
}

bool File::read(std::uint64_t offset, char* into, std::size_t size) const {
  const ssize_t count = ::pread(descriptor_, into, size, static_cast<off_t>(offset));
  if (count < 0) throwFailure("read its file", errno);
  return static_cast<std::size_t>(count) == size;
}

void File::sync() const {
  if (::fsync(descriptor_) != 0) throwFailure("sync it to the disk", errno);
}

bool fileExists(const std::filesystem::path& path) {
  std::error_code error;
  const bool exists = std::filesystem::exists(path, error);
  if (error) throwFailure("look for " + path.string(), error.value());
  return exists;
}

bool makeDirectory(const std::filesystem::path& directory) {
  if (fileExists(directory)) return false;
  const std::filesystem::path parent = directory.has_parent_path() ? directory.parent_path() : ".";
  makeDirectory(parent);
  if (::mkdir(directory.c_str(), 0777) != 0 && errno != EEXIST) {
    throwFailure("create its directory", errno);
  }
  syncDirectory(parent);
  return true;
}

void syncDirectory(const std::filesystem::path& directory) {
  File(directory, O_RDONLY | O_DIRECTORY).sync();
}

File lockForWriting(const std::filesystem::path& directory) {
  File file(directory / writerFileName, O_RDWR | O_CREAT);
  if (::flock(file.descriptor(), LOCK_EX | LOCK_NB) == 0) return file;
  if (errno != EWOULDBLOCK) throwFailure("lock it", errno);
  throw StoreFailure(ErrorCode::Unavailable,
                     "it is already open for writing: stop the program that has it, or choose "
                     "another directory");
}

}  // namespace perdure::detail::lmdb
