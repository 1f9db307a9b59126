#include "perdure/journal/embedded/lmdb/files.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <lmdb.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <map>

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

bool isAdminFile(std::string_view name) {
  constexpr std::string_view unfinished = ".tmp";
  if (name.ends_with(unfinished)) name.remove_suffix(unfinished.size());
  return std::ranges::count(adminFileNames, name) != 0;
}

std::map<std::uint64_t, std::filesystem::path> epochFilesIn(
    const std::filesystem::path& directory) {
  std::map<std::uint64_t, std::filesystem::path> files;
  std::error_code error;
  for (std::filesystem::directory_iterator each(directory, error), end; !error && each != end;
       each.increment(error)) {
    const std::string name = each->path().filename();
    if (!name.starts_with(epochFilePrefix)) continue;
    std::uint64_t epoch = 0;
    std::from_chars(name.data() + epochFilePrefix.size(), name.data() + name.size(), epoch);
    if (name == fmt::format("{}{}", epochFilePrefix, epoch)) files[epoch] = each->path();
  }
  if (error) throwFailure("list its directory", error.value());
  return files;
}

}  // namespace

void throwFailure(std::string_view action, int code) {
  const Diagnosis diagnosis = diagnose(code);
  throw StoreFailure(diagnosis.code,
                     fmt::format("cannot {}: {}{}", action, mdb_strerror(code), diagnosis.advice));
}

File::File(const std::filesystem::path& path, int flags, mode_t mode)
    : descriptor_(::open(path.c_str(), flags | O_CLOEXEC, mode)) {
  if (const int code = errno; descriptor_ < 0) throwFailure("open " + path.string(), code);
}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

std::uint64_t File::size() const {
  return static_cast<std::uint64_t>(statusOf(descriptor_).st_size);
}

std::pair<std::uint64_t, std::uint64_t> File::deviceAndInode() const {
  const struct stat status = statusOf(descriptor_);
  return {status.st_dev, status.st_ino};
}

FileIdentity File::identity() const {
  struct statx status{};
  if (::statx(descriptor_, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &status) != 0) {
    throwFailure("examine its file", errno);
  }
  if ((status.stx_mask & STATX_BTIME) == 0) return {status.stx_ino, 0};
  const auto seconds = static_cast<std::uint64_t>(status.stx_btime.tv_sec);
  return {status.stx_ino, seconds * 1'000'000'000 + status.stx_btime.tv_nsec};
}

mode_t File::mode() const { return statusOf(descriptor_).st_mode & 0666; }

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

void removeFile(const std::filesystem::path& path) {
  if (::unlink(path.c_str()) != 0 && errno != ENOENT) {
    throwFailure("remove a file of its directory", errno);
  }
}

bool makeDirectory(const std::filesystem::path& directory, JournalAccess access) {
  if (fileExists(directory)) return false;
  const std::filesystem::path parent = directory.has_parent_path() ? directory.parent_path() : ".";
  makeDirectory(parent, access);
  const mode_t mode = access == JournalAccess::Private ? 0700 : 0777;
  if (::mkdir(directory.c_str(), mode) != 0 && errno != EEXIST) {
    throwFailure("create its directory", errno);
  }
  syncDirectory(parent);
  return true;
}

void syncDirectory(const std::filesystem::path& directory) {
  File(directory, O_RDONLY | O_DIRECTORY).sync();
}

bool isVacant(const std::filesystem::path& directory) {
  if (!fileExists(directory)) return true;
  std::error_code error;
  for (std::filesystem::directory_iterator each(directory, error), end; !error && each != end;
       each.increment(error)) {
    const std::string name = each->path().filename();
    if (isAdminFile(name)) continue;
    if (name != "lost+found" && name != writerFileName && name != unfinishedFileName) return false;
  }
  if (error && error != std::errc::not_a_directory) {
    throwFailure("list its directory", error.value());
  }
  return !error;
}

std::optional<std::string> findTraceOfStore(const std::filesystem::path& directory) {
  for (const std::string_view name : {logFileNames[0], logFileNames[1], readersFileName}) {
    if (fileExists(directory / name)) return std::string(name);
  }
  std::error_code ignored;
  if (!std::filesystem::is_directory(directory, ignored)) return std::nullopt;
  const auto epochs = epochFilesIn(directory);
  if (epochs.empty()) return std::nullopt;
  return epochs.begin()->second.filename();
}

std::uint64_t readEpochFile(const std::filesystem::path& directory) {
  const auto files = epochFilesIn(directory);
  return files.empty() ? 0 : files.rbegin()->first;
}

void writeEpochFile(const std::filesystem::path& directory, std::uint64_t epoch,
                    JournalAccess access) {
  const std::filesystem::path wanted = directory / fmt::format("{}{}", epochFilePrefix, epoch);
  // A full disk may have no inode for a new file.
  const auto before = epochFilesIn(directory);
  if (before.empty() || std::rename(before.rbegin()->second.c_str(), wanted.c_str()) != 0) {
    const File created(wanted, O_RDONLY | O_CREAT, fileMode(access));
  }
  for (const auto& [other, path] : epochFilesIn(directory)) {
    if (other != epoch) removeFile(path);
  }
  syncDirectory(directory);
}

// By path, because closing any descriptor of the readers' file would release LMDB's locks on it.
bool makeFilesPrivate(const std::filesystem::path& directory) {
  bool changed = false;
  for (const std::string_view name :
       {dataFileName, readersFileName, writerFileName, logFileNames[0], logFileNames[1]}) {
    const std::filesystem::path path = directory / name;
    struct stat status{};
    if (::stat(path.c_str(), &status) != 0 || (status.st_mode & 077) == 0) continue;
    if (::chmod(path.c_str(), status.st_mode & 0700) != 0) {
      throw StoreFailure(
          ErrorCode::Invalid,
          fmt::format("other users have access to {}, and its mode cannot be changed: {}", name,
                      mdb_strerror(errno)));
    }
    changed = true;
  }
  return changed;
}

}  // namespace perdure::detail::lmdb
