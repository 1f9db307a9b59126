// The files of a journal's directory. Everything here throws StoreFailure.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "perdure/journal/embedded/key_value.hpp"
#include "perdure/journal/journal_access.hpp"

namespace perdure::detail::lmdb {

inline constexpr std::string_view dataFileName = "data.mdb";
/// LMDB's table of readers.
inline constexpr std::string_view readersFileName = "lock.mdb";
inline constexpr std::string_view writerFileName = "writer.lock";
inline constexpr std::array<std::string_view, 2> logFileNames{"log.0", "log.1"};
/// A store that is being created, restored or backed up.
inline constexpr std::string_view unfinishedFileName = "unfinished.mdb";
/// An empty file whose name is this and the epoch of the last writer, or 0 before the first. A copy
/// of the directory that is written over it replaces the contents of every file, but leaves a name
/// that it does not have.
inline constexpr std::string_view epochFilePrefix = "epoch.";

/// The admin server keeps these, each with a twin that ends in ".tmp" while it is written. They are
/// no part of a store, and no sign that there was one: an operator may put the tokens there first.
inline constexpr std::array<std::string_view, 3> adminFileNames{"admin.token", "admin-read.token",
                                                                "admin.url"};

/// With which to create a file. The umask applies.
inline mode_t fileMode(JournalAccess access) {
  return access == JournalAccess::Private ? 0600 : 0666;
}

/// `action` completes "cannot ...". `code` is an errno or one of LMDB's.
[[noreturn]] void throwFailure(std::string_view action, int code);

class File {
 public:
  File() = default;
  File(const std::filesystem::path& path, int flags, mode_t mode = 0600);
  File(File&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  File& operator=(File&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~File();

  int descriptor() const { return descriptor_; }
  std::uint64_t size() const;
  /// The same for every path that leads to this file.
  std::pair<std::uint64_t, std::uint64_t> deviceAndInode() const;
  /// Without the device, whose number can change at a reboot.
  FileIdentity identity() const;
  /// Its permissions to read and write.
  mode_t mode() const;
  /// False if the file ends first.
  bool read(std::uint64_t offset, char* into, std::size_t size) const;
  void sync() const;

 private:
  int descriptor_ = -1;
};

bool fileExists(const std::filesystem::path& path);
/// It need not exist.
void removeFile(const std::filesystem::path& path);
/// Creates what is missing of it, durably. True if that was anything.
bool makeDirectory(const std::filesystem::path& directory, JournalAccess access);
void syncDirectory(const std::filesystem::path& directory);
/// Whether `directory` is missing, or holds at most what a fresh volume does, the admin server's
/// files, and what an unfinished store leaves when its process is killed.
bool isVacant(const std::filesystem::path& directory);
/// The name of a file that only comes to be once `directory` has a data file, if there is one.
std::optional<std::string> findTraceOfStore(const std::filesystem::path& directory);

/// The highest epoch that a file in `directory` is named after; 0 if there is none.
std::uint64_t readEpochFile(const std::filesystem::path& directory);
/// Leaves `directory` with the file of this epoch and no other, durably.
void writeEpochFile(const std::filesystem::path& directory, std::uint64_t epoch,
                    JournalAccess access);

/// Takes all permissions on the journal's files from the group and from others. True if they had
/// any.
bool makeFilesPrivate(const std::filesystem::path& directory);

}  // namespace perdure::detail::lmdb
